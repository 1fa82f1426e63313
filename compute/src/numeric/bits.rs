//! Reads a narrow weight's elements in their stored bits, without widening each to a number.

use oneplan_layers::tensor::{Dtype, Stored};
use oneplan_layers::weight::{Quantized, Recipe, ViewAxis, Weight, walk};

/// The bits of each element in row-major order, if all are stored as finite 16-bit floats.
pub fn halves(weight: &Weight) -> Option<Vec<u16>> {
    const EXPONENT: u16 = 0x7c00;
    let halves = weight.is_stored_as_half().then(|| stored_bits(weight))??;
    let greatest = halves.iter().fold(0, |greatest, half| greatest.max(half & EXPONENT));
    (greatest != EXPONENT).then_some(halves)
}

/// Each code less the least that it may be, in row-major order.
pub fn unsigned_codes(Quantized { codes, range: [least, greatest], .. }: &Quantized) -> Vec<u16> {
    let fills_its_type = greatest - least + 1 == 1 << codes.dtype.bits().min(16);
    let Some(mut bits) = fills_its_type.then(|| stored_bits(codes)).flatten() else {
        return codes.ints().into_iter().map(|code| (code - least) as u16).collect();
    };
    // In two's complement, flipping the sign bit takes the least number away.
    bits.iter_mut().for_each(|code| *code ^= least.unsigned_abs() as u16);
    bits
}

/// The bits of each element, if the weight only rearranges a tensor of 4, 8 or 16 bits.
fn stored_bits(weight: &Weight) -> Option<Vec<u16>> {
    match &*weight.recipe {
        Recipe::Stored(stored) => {
            walk_bits(stored, 0, &[ViewAxis { size: stored.element_count(), stride: 1 }])
        }
        Recipe::View { source, offset, axes } => match &*source.recipe {
            Recipe::Stored(stored) => walk_bits(stored, *offset, axes),
            _ => stored_bits(source).map(|bits| walk(*offset, axes, &bits, |bits| bits)),
        },
        Recipe::Cast(x) if (x.dtype, weight.dtype) == (Dtype::F16, Dtype::F32) => stored_bits(x),
        _ => None,
    }
}

fn walk_bits(stored: &Stored, offset: usize, axes: &[ViewAxis]) -> Option<Vec<u16>> {
    let bytes = |bytes: &[u8]| walk(offset, axes, bytes, u16::from);
    match stored.dtype.bits() {
        4 => {
            let nibbles = stored.bytes.iter().map(|byte| [byte & 15, byte >> 4]);
            Some(bytes(Vec::from_iter(nibbles).as_flattened()))
        }
        8 => Some(bytes(&stored.bytes)),
        16 => Some(walk(offset, axes, stored.bytes.as_chunks().0, u16::from_le_bytes)),
        _ => None,
    }
}

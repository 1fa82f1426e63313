//! Reads a weight's elements in their stored bits, without widening each to a number.

use super::walk::walk;
use super::{Quantized, Recipe, ViewAxis, Weight};
use crate::tensor::{Dtype, Stored};

impl Weight {
    /// Whether it only rearranges a tensor of 16-bit floats.
    pub fn is_stored_as_half(&self) -> bool {
        match &*self.recipe {
            Recipe::Stored(stored) => stored.dtype == Dtype::F16,
            Recipe::View { source, .. } | Recipe::Cast(source) => source.is_stored_as_half(),
            Recipe::Gather { table, .. } => table.is_stored_as_half(),
            _ => false,
        }
    }

    /// The bits of each element, if all are stored as finite 16-bit floats.
    pub(crate) fn halves(&self) -> Option<Vec<u16>> {
        const EXPONENT: u16 = 0x7c00;
        let halves = self.is_stored_as_half().then(|| self.stored_bits())??;
        let greatest = halves.iter().fold(0, |greatest, half| greatest.max(half & EXPONENT));
        (greatest != EXPONENT).then_some(halves)
    }

    /// The bits of each element, if it only rearranges a tensor of 4, 8 or 16 bits.
    fn stored_bits(&self) -> Option<Vec<u16>> {
        match &*self.recipe {
            Recipe::Stored(stored) => {
                walk_bits(stored, 0, &[ViewAxis { size: stored.element_count(), stride: 1 }])
            }
            Recipe::View { source, offset, axes } => match &*source.recipe {
                Recipe::Stored(stored) => walk_bits(stored, *offset, axes),
                _ => source.stored_bits().map(|bits| walk(*offset, axes, &bits, |bits| bits)),
            },
            Recipe::Cast(x) if (x.dtype, self.dtype) == (Dtype::F16, Dtype::F32) => x.stored_bits(),
            _ => None,
        }
    }
}

impl Quantized {
    /// Each code less the least that it may be, in row-major order.
    pub(crate) fn unsigned_codes(&self) -> Vec<u16> {
        let [least, greatest] = self.range;
        let fills_its_type = greatest - least + 1 == 1 << self.codes.dtype.bits().min(16);
        let Some(mut codes) = fills_its_type.then(|| self.codes.stored_bits()).flatten() else {
            let codes = self.codes.ints();
            return codes.into_iter().map(|code| (code - least) as u16).collect();
        };
        // In two's complement, flipping the sign bit takes the least number away.
        codes.iter_mut().for_each(|code| *code ^= least.unsigned_abs() as u16);
        codes
    }
}

fn walk_bits(stored: &Stored, offset: usize, axes: &[ViewAxis]) -> Option<Vec<u16>> {
    match stored.dtype.bits() {
        4 => {
            let nibbles = Vec::from_iter(stored.bytes.iter().map(|byte| [byte & 15, byte >> 4]));
            Some(walk(offset, axes, nibbles.as_flattened(), u16::from))
        }
        8 => Some(walk(offset, axes, &stored.bytes, u16::from)),
        16 => Some(walk(offset, axes, stored.bytes.as_chunks().0, u16::from_le_bytes)),
        _ => None,
    }
}

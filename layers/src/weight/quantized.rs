//! Reads a recipe as small integers times scales, so that a kernel can keep it packed.

use itertools::Itertools;

use super::{Recipe, ViewAxis, Weight};
use crate::scalar::Binary;
use crate::tensor::{Dtype, Stored};

/// A matrix whose element `[k, n]` is `(codes[k, n] - zero[at]) * scale[at]`, where `at` is
/// `[k / block[0], n / block[1]]`. All three are still recipes over the model's own bytes.
#[derive(Clone, Debug)]
pub struct Quantized {
    /// Integers, in the shape of the matrix.
    pub codes: Weight,
    /// Bounds on the codes, at most 255 apart.
    pub range: [i64; 2],
    /// Floats, one for each block. The last block along either axis may be partial.
    pub scale: Weight,
    /// Floats in the shape of `scale`.
    pub zero: Option<Weight>,
    pub block: [usize; 2],
}

/// `(codes - zero) * factors`, all with an element for each of the weight's.
struct Product {
    codes: Weight,
    range: [i64; 2],
    zero: Option<Weight>,
    /// Each with `Mul` or `Div`.
    factors: Vec<(Binary, Weight)>,
}

impl Quantized {
    /// The bits that a packed code takes.
    pub fn bits(&self) -> usize {
        if self.range[1] - self.range[0] < 16 { 4 } else { 8 }
    }
}

impl Weight {
    /// This matrix as codes of at most 8 bits in blocks that share a scale, if it is stored so.
    pub fn quantized(&self) -> Option<Quantized> {
        let &[_, columns] = &self.shape[..] else { return None };
        if self.element_count() == 0 {
            return None;
        }
        let Product { zero, factors, .. } = Product::of(self)?;
        let parts = factors.iter().map(|(_, factor)| factor).chain(&zero);
        let period = parts.fold([0, 0], |period, part| changes(part, columns, period));
        let block =
            [0, 1].map(|axis| if period[axis] == 0 { self.shape[axis] } else { period[axis] });
        (block != [1, 1]).then(|| self.quantized_in(block))?
    }

    /// As [`Weight::quantized`], given the block that it found.
    pub fn quantized_in(&self, block: [usize; 2]) -> Option<Quantized> {
        let &[rows, columns] = &self.shape[..] else { return None };
        let Product { codes, range, zero, factors } = Product::of(self)?;
        let corners = [
            ViewAxis { size: rows.div_ceil(block[0]), stride: block[0] * columns },
            ViewAxis { size: columns.div_ceil(block[1]), stride: block[1] },
        ];
        let per_block = |part: &Self| part.view(0, &corners);
        let mut factors = factors.iter().map(|(op, factor)| (*op, per_block(factor))).peekable();
        let first = match factors.next_if(|(op, _)| *op == Binary::Mul) {
            Some((_, factor)) => factor,
            None => one().broadcast(&corners.map(|axis| axis.size)),
        };
        Some(Quantized {
            codes: codes.reshaped(self.shape.clone()),
            range,
            scale: factors.fold(first, |scale, (op, factor)| scale.combined(op, &factor)),
            zero: zero.as_ref().map(per_block),
            block,
        })
    }
}

impl Product {
    fn of(weight: &Weight) -> Option<Self> {
        if !weight.dtype.is_float() {
            let range = range(weight).filter(|[low, high]| high.abs_diff(*low) <= 255)?;
            return Some(Self { codes: weight.clone(), range, zero: None, factors: Vec::new() });
        }
        let scaled = |x, op, factor: &Weight| {
            let mut product = Self::of(x)?;
            product.factors.push((op, factor.clone()));
            Some(product)
        };
        match &*weight.recipe {
            Recipe::Cast(x) => Self::of(x),
            Recipe::View { source, offset, axes } => Some(Self::of(source)?.view(*offset, axes)),
            Recipe::Binary(Binary::Sub, x, zero) => {
                let bare = Self::of(x).filter(|x| x.zero.is_none() && x.factors.is_empty())?;
                Some(Self { zero: Some(zero.clone()), ..bare })
            }
            Recipe::Binary(Binary::Mul, a, b) => {
                scaled(a, Binary::Mul, b).or_else(|| scaled(b, Binary::Mul, a))
            }
            Recipe::Binary(Binary::Div, a, b) => scaled(a, Binary::Div, b),
            _ => None,
        }
    }

    fn view(self, offset: usize, axes: &[ViewAxis]) -> Self {
        let view = |part: Weight| part.view(offset, axes);
        Self {
            codes: view(self.codes),
            range: self.range,
            zero: self.zero.map(view),
            factors: self.factors.into_iter().map(|(op, factor)| (op, view(factor))).collect(),
        }
    }
}

fn one() -> Weight {
    let bytes = 1.0_f32.to_le_bytes().to_vec().into();
    Stored { name: "".into(), dtype: Dtype::F32, shape: Vec::new(), bytes, place: None }.into()
}

/// Bounds on an integer weight: its type's where it is stored narrow, and else its values'.
fn range(codes: &Weight) -> Option<[i64; 2]> {
    match (&*codes.recipe, codes.dtype) {
        (Recipe::View { source, .. }, _) => range(source),
        (Recipe::Stored(_), Dtype::I4) => Some([-8, 7]),
        (Recipe::Stored(_), Dtype::U4) => Some([0, 15]),
        (Recipe::Stored(_), Dtype::I8) => Some([-128, 127]),
        (Recipe::Stored(_), Dtype::U8) => Some([0, 255]),
        _ => codes.ints().into_iter().minmax().into_option().map(Into::into),
    }
}

/// Folds into `period` the greatest common divisors of the rows, and of the columns, at which a
/// matrix differs from the one before. Values decide, since no strides describe a partial block.
fn changes(matrix: &Weight, columns: usize, mut period: [usize; 2]) -> [usize; 2] {
    if matrix.stored().iter().all(|stored| stored.element_count() == 1) {
        return period;
    }
    let floats = matrix.floats();
    let mut above: &[u32] = &[];
    for (row, line) in bytemuck::cast_slice::<_, u32>(&floats).chunks(columns).enumerate() {
        if line != above {
            period[0] = gcd(period[0], row);
            let edges = (1..columns).filter(|&column| line[column] != line[column - 1]);
            period[1] = edges.fold(period[1], gcd);
        }
        above = line;
    }
    period
}

pub fn gcd(a: usize, b: usize) -> usize {
    if a == 0 { b } else { gcd(b % a, a) }
}

//! The ways to store one tensor.

use std::fmt;

use half::f16;
use ndarray::{Array2, ArrayView1, ArrayView2};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Encoding {
    /// Codes from -8 to 7, with a signed f16 scale for each `block` weights of a channel.
    Int4 {
        block: usize,
    },
    /// Codes from -127 to 127, with an f32 scale and perhaps a zero point for each channel.
    Int8,
    F16,
    F32,
}

/// A tensor in some encoding. Floats round to nearest, so they need no data of their own.
#[derive(Clone, Debug)]
pub enum Packed {
    Codes(Codes),
    F16,
    F32,
}

/// A matrix with a column for each channel, whose element `[k, n]` is
/// `(values[k, n] - zeros[n]) * scales[k / block, n]`.
#[derive(Clone, Debug)]
pub struct Codes {
    pub encoding: Encoding,
    pub values: Array2<i8>,
    pub scales: Array2<f32>,
    /// Only for int8, and only where they pay.
    pub zeros: Option<Vec<i8>>,
    /// A power of two, never 1, that the file's scales are multiples of.
    pub unit: f32,
}

impl Encoding {
    /// How many of a channel's `depth` weights share a scale.
    pub fn block(self, depth: usize) -> usize {
        match self {
            Self::Int4 { block } => block,
            _ => depth,
        }
    }

    /// Whether weights up to this magnitude keep the precision that the encoding stands for.
    pub fn holds(self, largest: f32) -> bool {
        /// Below this, the smaller weights of a tensor would be subnormal in f16.
        const FAINTEST: f32 = 1.0 / 1024.0;
        match self {
            Self::F32 => true,
            Self::F16 => largest == 0.0 || (FAINTEST..=f16::MAX.to_f32()).contains(&largest),
            Self::Int4 { .. } | Self::Int8 => largest < f32::MAX / 2.0,
        }
    }
}

impl Packed {
    /// The layout of a packed matrix, which fixes its size, with codes and scales still to be set.
    pub fn blank(encoding: Encoding, matrix: ArrayView2<f32>) -> Self {
        let (depth, channels) = matrix.dim();
        match encoding {
            Encoding::F32 => Self::F32,
            Encoding::F16 => Self::F16,
            Encoding::Int4 { .. } | Encoding::Int8 => Self::Codes(Codes {
                encoding,
                values: Array2::zeros((depth, channels)),
                scales: Array2::zeros((depth.div_ceil(encoding.block(depth)), channels)),
                zeros: (encoding == Encoding::Int8).then(|| zero_points(matrix)).flatten(),
                unit: 2.0,
            }),
        }
    }

    /// What a runtime reads in place of `original`.
    pub fn decoded(&self, original: ArrayView2<f32>) -> Array2<f32> {
        match self {
            Self::F32 => original.to_owned(),
            Self::F16 => original.mapv(|weight| f16::from_f32(weight).to_f32()),
            Self::Codes(Codes { encoding, values, scales, zeros, .. }) => {
                let (mut matrix, block) = (values.mapv(f32::from), encoding.block(values.nrows()));
                for (k, mut row) in matrix.outer_iter_mut().enumerate() {
                    row.iter_mut()
                        .zip(zeros.iter().flatten())
                        .for_each(|(x, &zero)| *x -= f32::from(zero));
                    row *= &scales.row(k / block);
                }
                matrix
            }
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int4 { block } => write!(f, "int4 in blocks of {block}"),
            Self::Int8 => write!(f, "int8"),
            Self::F16 => write!(f, "f16"),
            Self::F32 => write!(f, "f32"),
        }
    }
}

/// Centres each channel's codes on its weights, if some channel lies mostly to one side of zero.
/// An outlier does that, and would otherwise leave half of the codes unused.
fn zero_points(matrix: ArrayView2<f32>) -> Option<Vec<i8>> {
    /// One side reaches three times as far as the other.
    const LOPSIDED: u8 = 64;
    let zero = |channel: ArrayView1<f32>| {
        let (low, high) = channel.fold((0f32, 0f32), |(low, high), &x| (low.min(x), high.max(x)));
        ((low + high) / (low - high) * 127.0).round() as i8
    };
    let zeros: Vec<_> = matrix.columns().into_iter().map(zero).collect();
    zeros.iter().any(|zero| zero.unsigned_abs() >= LOPSIDED).then_some(zeros)
}

/// The largest magnitude among some numbers, or infinity if one is not a number.
pub fn largest<'a>(numbers: impl IntoIterator<Item = &'a f32>) -> f32 {
    let magnitude = |x: &f32| if x.is_nan() { f32::INFINITY } else { x.abs() };
    numbers.into_iter().map(magnitude).fold(0.0, f32::max)
}

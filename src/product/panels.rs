//! A matrix laid out once for many products.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::{fast, threads_for};

/// This many elements of the left operand stay in a 512 KB cache while the strips pass by.
const BAND_ELEMENTS: usize = 64 << 10;
/// A multiple of the rows in `gemm`'s register tiles.
const BAND_STEP: usize = 24;

/// The right operand of [`Arithmetic::Fast`](super::Arithmetic::Fast) products, in narrow strips.
/// Weights are too large for any cache, and strips stream from memory in the order of their use.
pub struct Panels {
    strips: Vec<Array2<f32>>,
    dim: (usize, usize),
}

impl Panels {
    pub fn new(matrix: ArrayView2<f32>) -> Self {
        let strip = |columns: ArrayView2<f32>| {
            let mut strip = Array2::zeros(columns.dim());
            strip.assign(&columns);
            strip
        };
        Self {
            strips: matrix.axis_chunks_iter(Axis(1), strip_width()).map(strip).collect(),
            dim: matrix.dim(),
        }
    }

    /// Rows and columns.
    pub fn dim(&self) -> (usize, usize) {
        self.dim
    }

    /// The product of `a` and this matrix, in row-major order.
    pub fn times(&self, a: ArrayView2<f32>) -> Array2<f32> {
        let mut product = Array2::zeros((a.nrows(), self.dim.1));
        let is_shared = threads_for(product.len(), a.ncols()) > 1;
        let height =
            (BAND_ELEMENTS / a.ncols().max(1)).max(2 * BAND_STEP).next_multiple_of(BAND_STEP);
        let bands = product.axis_chunks_iter_mut(Axis(0), height);
        for (rows, mut band) in a.axis_chunks_iter(Axis(0), height).zip(bands) {
            let tiles = self.strips.iter().zip(band.axis_chunks_iter_mut(Axis(1), strip_width()));
            let multiply = |(strip, tile): (&Array2<f32>, ArrayViewMut2<f32>)| {
                fast::multiply(rows, strip.view(), tile);
            };
            if is_shared {
                tiles.collect::<Vec<_>>().into_par_iter().for_each(multiply);
            } else {
                tiles.for_each(multiply);
            }
        }
        product
    }
}

/// The columns in `gemm`'s register tiles, so that it reads a strip straight through, uncopied.
fn strip_width() -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return 64;
    }
    16
}

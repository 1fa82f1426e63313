//! A matrix product whose every element is a plain left-to-right sum.
//!
//! Vectors run across columns, never along the sum, so their width cannot change a result.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, aview2, s};

use super::vectorised;

/// A tile of eight AVX2 registers, which leaves room for operands and unfused products.
const ROWS: usize = 4;
const COLUMNS: usize = 16;

pub(super) fn multiply(a: ArrayView2<f32>, b: ArrayView2<f32>, mut product: ArrayViewMut2<f32>) {
    let bands: Vec<_> = a.axis_chunks_iter(Axis(0), ROWS).map(|rows| panel(rows.t())).collect();
    let strips = product.axis_chunks_iter_mut(Axis(1), COLUMNS);
    for (columns, mut strip) in b.axis_chunks_iter(Axis(1), COLUMNS).zip(strips) {
        let columns = panel(columns);
        for (rows, mut target) in bands.iter().zip(strip.axis_chunks_iter_mut(Axis(0), ROWS)) {
            let sums = vectorised(
                #[inline(always)]
                || tile(rows, &columns),
            );
            let (height, width) = target.dim();
            target.assign(&aview2(&sums).slice(s![..height, ..width]));
        }
    }
}

/// The rows of a narrow matrix side by side in memory, padded with zeros to `N` columns.
fn panel<const N: usize>(matrix: ArrayView2<f32>) -> Vec<[f32; N]> {
    let mut panel = vec![[0.0; N]; matrix.nrows()];
    let mut padded = ArrayViewMut2::from(&mut panel[..]);
    padded.slice_mut(s![.., ..matrix.ncols()]).assign(&matrix);
    panel
}

#[inline(always)]
fn tile(rows: &[[f32; ROWS]], columns: &[[f32; COLUMNS]]) -> [[f32; COLUMNS]; ROWS] {
    let mut sums = [[0.0; COLUMNS]; ROWS];
    for (left, right) in rows.iter().zip(columns) {
        for (sums, left) in sums.iter_mut().zip(left) {
            for (sum, right) in sums.iter_mut().zip(right) {
                *sum += left * right;
            }
        }
    }
    sums
}

//! Products of whole matrices on all cores, for the interpreter and the quantizer.

mod fast;
mod panels;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use oneplan_compute::numeric::{Arithmetic, Floats, Matrix, Rows, Tile};
pub use panels::Panels;

/// The product of an `m` by `k` and a `k` by `n` matrix, in row-major order. Any strides will do.
pub fn matmul(a: ArrayView2<f32>, b: ArrayView2<f32>, arithmetic: Arithmetic) -> Array2<f32> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    matmul_into(a, b, product.view_mut(), arithmetic);
    product
}

/// As [`matmul`], overwriting `product`.
pub fn matmul_into(
    a: ArrayView2<f32>,
    b: ArrayView2<f32>,
    product: ArrayViewMut2<f32>,
    arithmetic: Arithmetic,
) {
    assert_eq!((a.ncols(), product.dim()), (b.nrows(), (a.nrows(), b.ncols())), "shapes agree");
    let threads = threads_for(product.len(), a.ncols());
    shared(a, b, product, arithmetic, threads);
}

/// How many threads a product is worth waking.
fn threads_for(elements: usize, terms: usize) -> usize {
    const LEAST_SHARE: usize = 1 << 21;
    let worthwhile = elements.saturating_mul(terms) / LEAST_SHARE;
    // A caller that is itself a worker of the pool is already keeping the other cores busy.
    if worthwhile < 2 || rayon::current_thread_index().is_some() {
        return 1;
    }
    worthwhile.min(rayon::current_num_threads())
}

/// Halves the product until each thread has a part.
fn shared(
    a: ArrayView2<f32>,
    b: ArrayView2<f32>,
    product: ArrayViewMut2<f32>,
    arithmetic: Arithmetic,
    threads: usize,
) {
    if threads < 2 {
        return match arithmetic {
            Arithmetic::Fast => fast::multiply(a, b, product),
            Arithmetic::Reproducible => reproducible(a, b, product),
        };
    }
    let axis = Axis(usize::from(product.ncols() > product.nrows()));
    let middle = product.len_of(axis) * (threads / 2) / threads;
    let (first, second) = product.split_at(axis, middle);
    let ((a1, a2), (b1, b2)) = match axis {
        Axis(0) => (a.split_at(axis, middle), (b, b)),
        _ => ((a, a), b.split_at(axis, middle)),
    };
    rayon::join(
        || shared(a1, b1, first, arithmetic, threads / 2),
        || shared(a2, b2, second, arithmetic, threads.div_ceil(2)),
    );
}

/// The layers' own product, whose every element is a sum in one fixed order.
fn reproducible(a: ArrayView2<f32>, b: ArrayView2<f32>, mut product: ArrayViewMut2<f32>) {
    /// So many rows of `a` stay in the cache while `b` passes by.
    const BAND: usize = 96;
    let ((height, width), depth) = (product.dim(), a.ncols());
    if product.is_empty() || depth == 0 {
        return product.fill(0.0);
    }
    let (a, b) = (a.as_standard_layout(), b.as_standard_layout());
    let [a, b] = [&a, &b].map(|x| Rows::dense(x.as_slice().expect("it is standard"), x.ncols()));
    let (b, mut sums) = (Matrix::of_floats(b, depth), vec![0.0; height * width]);
    for rows in Vec::from_iter(0..height).chunks(BAND) {
        let mut tile = Tile::new(&mut sums, width, rows, 0..width);
        b.multiply(a, None, Arithmetic::Reproducible, &mut tile, &mut Floats::default());
    }
    product.assign(&ArrayView2::from_shape((height, width), &sums).expect("rows are whole"));
}

//! The arithmetic that the CPU evaluators share.

mod fast;
mod panels;
mod reproducible;
pub mod rows;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
pub use panels::Panels;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// The quickest that this CPU offers. The last bits vary between machines.
    Fast,
    /// Rounds every product and adds them in order: the same bits on any CPU and in WebAssembly.
    Reproducible,
}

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
            Arithmetic::Reproducible => reproducible::multiply(a, b, product),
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

/// Runs `work` compiled for the widest vectors that this CPU has. Mark the closure and what it
/// calls `#[inline(always)]`. Results do not change: Rust neither fuses nor reorders float sums.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = pulp::x86::V3::try_new() {
        return avx2.vectorize(work);
    }
    work()
}

//! The matrix product of the `gemm` crate.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use oneplan_compute::numeric::RUN_TERMS;

/// By itself `gemm` adds up to 1,024 terms in a row, which loses too much for an oracle.
pub(super) fn multiply(a: ArrayView2<f32>, b: ArrayView2<f32>, mut product: ArrayViewMut2<f32>) {
    product.fill(0.0);
    for (a, b) in a.axis_chunks_iter(Axis(1), RUN_TERMS).zip(b.axis_chunks_iter(Axis(0), RUN_TERMS))
    {
        add_product(a, b, product.view_mut());
    }
}

fn add_product(a: ArrayView2<f32>, b: ArrayView2<f32>, mut product: ArrayViewMut2<f32>) {
    let ((m, n), k) = (product.dim(), a.ncols());
    assert_eq!((a.nrows(), b.dim()), (m, (k, n)), "shapes agree");
    let (down, across) = (product.strides()[0], product.strides()[1]);
    // SAFETY: each pointer goes with its own view's strides, the sizes are those of the views,
    // and `product` is borrowed exclusively, so it overlaps neither operand.
    unsafe {
        gemm::gemm(
            m,
            n,
            k,
            product.as_mut_ptr(),
            across,
            down,
            true,
            a.as_ptr(),
            a.strides()[1],
            a.strides()[0],
            b.as_ptr(),
            b.strides()[1],
            b.strides()[0],
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

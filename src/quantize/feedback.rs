//! What a matrix's inputs say about how to round it.
//!
//! For inputs `X`, an error `e` in one channel's weights costs `|X e|^2 = |R e|^2`, where the
//! triangular `R` is the Cholesky factor of the second moments `X'X`. Rounding from the last row
//! of `R` to the first lets each weight cancel the errors of all that were rounded before it.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::product;

/// Pivots whose updates are applied together, as one matrix product.
const PANEL: usize = 64;

/// Sums over the rows that a matrix is multiplied by.
pub struct Moments {
    rows: usize,
    /// `X'X`, for the inputs `X` in the quantized model.
    second: Array2<f32>,
    /// `X'(Y - X)`, for the inputs `Y` in the original model.
    drift: Option<Array2<f32>>,
}

pub struct Feedback {
    /// The row of the weights behind each row and column of `factor`.
    pub order: Vec<usize>,
    /// The upper triangular `R`.
    pub factor: Array2<f32>,
    drift: Option<Array2<f32>>,
}

impl Moments {
    pub fn new(depth: usize) -> Self {
        Self { rows: 0, second: Array2::zeros((depth, depth)), drift: None }
    }

    pub fn add(&mut self, inputs: ArrayView2<f32>, original: Option<ArrayView2<f32>>) {
        self.rows += inputs.nrows();
        self.second += &product(inputs.t(), inputs);
        if let Some(original) = original {
            let sum = self.drift.get_or_insert_with(|| Array2::zeros(self.second.dim()));
            *sum += &product(inputs.t(), (&original - &inputs).view());
        }
    }

    /// Factors the moments, after adding `damping` times their mean to the diagonal. That is
    /// the weight given to inputs unlike any that were seen. `None` if the inputs say nothing.
    pub fn feedback(self, damping: f32) -> Option<Feedback> {
        /// More damping when there are few rows for each unknown.
        const FOR_FEW_ROWS: f32 = 0.1;
        let Self { rows, mut second, drift } = self;
        let mean = second.diag().mean().filter(|mean| mean.is_normal())?;
        let damping = damping + FOR_FEW_ROWS * second.nrows() as f32 / rows as f32;
        second /= mean;
        second.diag_mut().mapv_inplace(|moment| moment + damping);
        let (order, factor) = pivoted_cholesky(second, damping);
        let drift = drift.map(|drift| drift / mean).filter(|drift| drift.sum().is_finite());
        Some(Feedback { order, factor, drift })
    }
}

impl Feedback {
    /// The weights that, from the quantized model's inputs, best give the original's outputs.
    pub fn corrected(&self, weights: ArrayView2<f32>) -> Array2<f32> {
        let mut corrected = weights.to_owned();
        let Some(drift) = &self.drift else { return corrected };
        let mut change = product(drift.view(), weights).select(Axis(0), &self.order);
        substitute(self.factor.t(), change.view_mut());
        substitute(self.factor.slice(s![..;-1, ..;-1]), change.slice_mut(s![..;-1, ..]));
        for (&row, change) in self.order.iter().zip(change.rows()) {
            corrected.row_mut(row).scaled_add(1.0, &change);
        }
        corrected
    }

    /// A matrix whose squares sum to the cost of these errors in the weights.
    pub fn weighed(&self, errors: ArrayView2<f32>) -> Array2<f32> {
        product(self.factor.view(), errors.select(Axis(0), &self.order).view())
    }
}

/// Solves `lower * y = x`, leaving `y` in `x`.
fn substitute(lower: ArrayView2<f32>, mut x: ndarray::ArrayViewMut2<f32>) {
    if x.nrows() == 1 {
        return x /= lower[[0, 0]];
    }
    let half = x.nrows() / 2;
    let (mut top, mut bottom) = x.split_at(Axis(0), half);
    substitute(lower.slice(s![..half, ..half]), top.view_mut());
    bottom -= &product(lower.slice(s![half.., ..half]), top.view());
    substitute(lower.slice(s![half.., half..]), bottom);
}

/// Takes the smallest pivot first. Its weight is rounded last, when nothing is left to cancel
/// its error, so it should be the one that matters least. No pivot is below `floor`.
fn pivoted_cholesky(mut rest: Array2<f32>, floor: f32) -> (Vec<usize>, Array2<f32>) {
    let depth = rest.nrows();
    let (mut order, mut factor) = (Vec::new(), Array2::<f32>::zeros((depth, depth)));
    let mut pivots = rest.diag().to_owned();
    for start in (0..depth).step_by(PANEL) {
        let end = depth.min(start + PANEL);
        for step in start..end {
            let pivot = (0..depth).min_by(|&a, &b| pivots[a].total_cmp(&pivots[b])).unwrap_or(0);
            let mut row: Array1<f32> = rest.row(pivot).to_owned();
            for earlier in factor.slice(s![start..step, ..]).rows() {
                row.scaled_add(-earlier[pivot], &earlier);
            }
            let root = pivots[pivot].max(floor).sqrt();
            row /= root;
            order.iter().for_each(|&done| row[done] = 0.0);
            row[pivot] = root;
            pivots.zip_mut_with(&row, |pivot, x| *pivot -= x * x);
            pivots[pivot] = f32::INFINITY;
            factor.row_mut(step).assign(&row);
            order.push(pivot);
        }
        let panel = factor.slice(s![start..end, ..]);
        rest -= &product(panel.t(), panel);
    }
    let ordered =
        Array2::from_shape_fn((depth, depth), |(row, column)| factor[[row, order[column]]]);
    (order, ordered)
}

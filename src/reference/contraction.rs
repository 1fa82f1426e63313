//! MatMul and Einsum.

use itertools::Itertools;
use ndarray::{ArrayViewD, ArrayViewMutD, Axis, Ix2};
use oneplan_compute::numeric::Arithmetic;
use oneplan_layers::tensor::{Array, Tensor};

use super::layout::{array, broadcast, broadcast_shape, copied, reshaped};
use super::operands::{Element, Operands, Outcome, require};
use crate::graph::Equation;
use crate::product::{Panels, matmul_into};

pub fn matmul(x: &mut Operands) -> Outcome {
    let (mut a, mut b) = (x.array::<f32>(0)?, x.array::<f32>(1)?);
    require!(a.ndim() > 0 && b.ndim() > 0, "a scalar has no matrix product");
    let (a_is_vector, b_is_vector) = (a.ndim() == 1, b.ndim() == 1);
    if a_is_vector {
        a = a.insert_axis(Axis(0));
    }
    if b_is_vector {
        b = b.insert_axis(Axis(1));
    }
    let mut product = product(a, b, x)?;
    let rank = product.ndim();
    for (is_vector, axis) in [(b_is_vector, rank - 1), (a_is_vector, rank - 2)] {
        if is_vector {
            product = product.remove_axis(Axis(axis));
        }
    }
    Ok(Tensor::Float(product))
}

/// MatMul whose second operand is a constant matrix.
pub fn matmul_by_panels(x: &mut Operands, panels: &Panels) -> Outcome {
    let (a, (k, n)) = (x.array::<f32>(0)?, panels.dim());
    let misfit = || format!("shapes {:?} and {:?} have no matrix product", a.shape(), [k, n]);
    let rows = a.shape().strip_suffix(&[k]).ok_or_else(misfit)?.to_vec();
    let shape = [&rows[..], &[n]].concat();
    x.room.check(&shape)?;
    let a = reshaped(a, &[rows.iter().product(), k]);
    let product = panels.times(a.view().into_dimensionality().expect("two axes"));
    Ok(Tensor::Float(reshaped(product.into_dyn().into_shared(), &shape)))
}

/// Multiplies the last two axes, and broadcasts the others.
fn product(a: Array<f32>, b: Array<f32>, x: &Operands) -> Outcome<Array<f32>> {
    let (&[ref a_batch @ .., m, k], &[ref b_batch @ .., inner, n]) = (a.shape(), b.shape()) else {
        unreachable!("both operands have two axes or more");
    };
    require!(k == inner, "shapes {:?} and {:?} have no matrix product", a.shape(), b.shape());
    let batch = broadcast_shape(a_batch, b_batch)?;
    let with = |rows, columns| [&batch[..], &[rows, columns]].concat();
    let (shape, count) = (with(m, n), x.room.check(&with(m, n))?);
    if b.ndim() == 2 && a.ndim() > 2 {
        let rows = batch.iter().product::<usize>() * m;
        return Ok(reshaped(product(reshaped(a, &[rows, k]), b, x)?, &shape));
    }
    let mut result = array(&shape, vec![0.0; count]);
    multiply(
        broadcast(&a, &with(m, k))?,
        broadcast(&b, &with(k, n))?,
        result.view_mut(),
        x.arithmetic,
    );
    Ok(result)
}

fn multiply(
    a: ArrayViewD<f32>,
    b: ArrayViewD<f32>,
    mut result: ArrayViewMutD<f32>,
    how: Arithmetic,
) {
    if let Ok(result) = result.view_mut().into_dimensionality::<Ix2>() {
        let (a, b) = (a.into_dimensionality(), b.into_dimensionality());
        return matmul_into(a.expect("equal ranks"), b.expect("equal ranks"), result, how);
    }
    for ((a, b), result) in a.outer_iter().zip(b.outer_iter()).zip(result.outer_iter_mut()) {
        multiply(a, b, result, how);
    }
}

/// An array whose axes have Einsum labels.
struct Labelled {
    array: Array<f32>,
    labels: Vec<u8>,
}

/// Contracts the operands from left to right, each pair as one batched matrix product.
pub fn einsum(x: &mut Operands, equation: &Equation) -> Outcome {
    const MOST_OPERANDS: usize = 16;
    let arrays = x.all()?.into_iter().map(f32::array).collect::<Outcome<Vec<_>>>()?;
    require!(arrays.len() <= MOST_OPERANDS, "it has more than {MOST_OPERANDS} operands");
    let (terms, wanted) =
        equation.labels(&arrays.iter().map(|array| array.ndim()).collect_vec())?;
    require!(terms.iter().all(|term| term.iter().all_unique()), "diagonals are not supported");

    let mut result: Option<Labelled> = None;
    for (position, array) in arrays.into_iter().enumerate() {
        let next = Labelled { array, labels: terms[position].clone() };
        let needed = [wanted.clone(), terms[position + 1..].concat()].concat();
        result = Some(match result {
            None => next,
            Some(result) => contracted(result, next, &needed, x)?,
        });
    }
    let result = result.expect("one operand or more").summed_but_for(&wanted);
    Ok(Tensor::Float(result.ordered(&wanted)))
}

fn contracted(a: Labelled, b: Labelled, needed: &[u8], x: &Operands) -> Outcome<Labelled> {
    let a = a.summed_but_for(&[needed, &b.labels].concat());
    let b = b.summed_but_for(&[needed, &a.labels].concat());
    let (shared, rows): (Vec<u8>, Vec<u8>) = a.labels.iter().partition(|l| b.labels.contains(l));
    let (batch, inner): (Vec<u8>, Vec<u8>) = shared.iter().partition(|l| needed.contains(l));
    let columns = b.labels.iter().copied().filter(|l| !shared.contains(l)).collect_vec();

    let common = |labels| broadcast_shape(&a.sizes(labels), &b.sizes(labels));
    let (batch_sizes, inner_sizes) = (common(&batch)?, common(&inner)?);
    let (row_sizes, column_sizes) = (a.sizes(&rows), b.sizes(&columns));
    let a = a.grouped([&batch, &rows, &inner], [&batch_sizes, &row_sizes, &inner_sizes], x)?;
    let b =
        b.grouped([&batch, &inner, &columns], [&batch_sizes, &inner_sizes, &column_sizes], x)?;
    let shape = [batch_sizes, row_sizes, column_sizes].concat();
    x.room.check(&shape)?;
    Ok(Labelled {
        array: reshaped(product(a, b, x)?, &shape),
        labels: [batch, rows, columns].concat(),
    })
}

impl Labelled {
    fn axes(&self, labels: &[u8]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn sizes(&self, labels: &[u8]) -> Vec<usize> {
        self.axes(labels).into_iter().map(|axis| self.array.shape()[axis]).collect()
    }

    fn ordered(self, labels: &[u8]) -> Array<f32> {
        let axes = self.axes(labels);
        self.array.permuted_axes(axes)
    }

    fn summed_but_for(mut self, kept: &[u8]) -> Self {
        while let Some(axis) = self.labels.iter().position(|label| !kept.contains(label)) {
            self.array = self.array.sum_axis(Axis(axis)).into_shared();
            self.labels.remove(axis);
        }
        self
    }

    /// One axis for each group of labels, broadcast to the group's sizes.
    fn grouped(
        self,
        groups: [&[u8]; 3],
        sizes: [&[usize]; 3],
        x: &Operands,
    ) -> Outcome<Array<f32>> {
        let (mut array, shape) = (self.ordered(&groups.concat()), sizes.concat());
        if array.shape() != shape {
            x.room.check(&shape)?;
            array = copied(broadcast(&array, &shape)?);
        }
        Ok(reshaped(array, &sizes.map(|sizes| sizes.iter().product())))
    }
}

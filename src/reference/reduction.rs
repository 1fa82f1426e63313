//! Operators that combine the elements along some axes.

use ndarray::Axis;
use oneplan_compute::numeric::{rows, vectorised};
use oneplan_layers::scalar::Binary;
use oneplan_layers::tensor::{Array, Dtype, Tensor};

use super::elementwise::updated;
use super::layout::{array, elements, elements_mut, row_major};
use super::operands::{self, Operands, Outcome, require};
use crate::graph::{self, Reduction};

pub fn reduce(
    x: &mut Operands,
    reduction: Reduction,
    keep_dims: bool,
    noop_if_empty: bool,
) -> Outcome {
    let data = x.take(0)?;
    let (sizes, rank) = (data.shape(), data.shape().len());
    let mut reduced = operands::axes(&x.optional_list(1)?.unwrap_or_default(), rank)?;
    if reduced.is_empty() && noop_if_empty {
        return Ok(data);
    } else if reduced.is_empty() {
        reduced = (0..rank).collect();
    }
    let size =
        |axis| if reduced.contains(&axis) { keep_dims.then_some(1) } else { Some(sizes[axis]) };
    let shape: Vec<_> = (0..rank).filter_map(size).collect();
    let count = x.room.check(&shape)?;
    let mut order: Vec<_> = (0..rank).collect();
    order.sort_by_key(|axis| reduced.contains(axis));

    Ok(match data {
        Tensor::Float(data) => {
            let values = by_row(data.permuted_axes(order), count, |row| of_floats(reduction, row));
            Tensor::Float(array(&shape, values))
        }
        Tensor::Int(data, dtype) => {
            require!(dtype != Dtype::U64, "reducing uint64 is not supported");
            let of_row = |row: &[i64]| dtype.wrap(of_ints(reduction, row, dtype));
            Tensor::Int(array(&shape, by_row(data.permuted_axes(order), count, of_row)), dtype)
        }
    })
}

/// Cuts the elements into `count` equal rows, which may be empty.
fn by_row<T: Copy>(data: Array<T>, count: usize, of_row: impl Fn(&[T]) -> T) -> Vec<T> {
    let data = row_major(data);
    let (values, width) = (elements(&data), data.len() / count.max(1));
    (0..count).map(|row| of_row(&values[row * width..][..width])).collect()
}

fn of_floats(reduction: Reduction, row: &[f32]) -> f32 {
    let folded = |op: Binary, start| row.iter().fold(start, |a, &b| op.float(a, b));
    match reduction {
        Reduction::Sum => rows::sum(row),
        Reduction::Mean => rows::mean(row),
        Reduction::Max => folded(Binary::Max, f32::NEG_INFINITY),
        Reduction::Min => folded(Binary::Min, f32::INFINITY),
        Reduction::Product => folded(Binary::Mul, 1.0),
    }
}

fn of_ints(reduction: Reduction, row: &[i64], dtype: Dtype) -> i64 {
    let values = row.iter().copied();
    let lowest = if dtype.is_signed_integer() { -1 << (dtype.bits() - 1) } else { 0 };
    match reduction {
        Reduction::Sum => values.fold(0, i64::wrapping_add),
        Reduction::Mean => values.fold(0, i64::wrapping_add) / row.len().max(1) as i64,
        Reduction::Max => values.max().unwrap_or(lowest),
        Reduction::Min => values.min().unwrap_or(!lowest),
        Reduction::Product => values.fold(1, i64::wrapping_mul),
    }
}

pub fn running_sum(x: &mut Operands, exclusive: bool, reverse: bool) -> Outcome {
    let data = x.take(0)?;
    let axis = Axis(graph::axis(x.scalar(1)?, data.shape().len())?);
    Ok(match data {
        Tensor::Float(data) => Tensor::Float(scanned(data, axis, exclusive, reverse, |a, b| a + b)),
        Tensor::Int(data, dtype) => {
            let add = |a: i64, b| dtype.wrap(a.wrapping_add(b));
            Tensor::Int(scanned(data, axis, exclusive, reverse, add), dtype)
        }
    })
}

fn scanned<T: Copy + Default>(
    mut data: Array<T>,
    axis: Axis,
    exclusive: bool,
    reverse: bool,
    add: impl Fn(T, T) -> T,
) -> Array<T> {
    for mut lane in data.lanes_mut(axis) {
        if reverse {
            lane.invert_axis(Axis(0));
        }
        lane.iter_mut().fold(T::default(), |before, value| {
            let after = add(before, *value);
            *value = if exclusive { before } else { after };
            after
        });
    }
    data
}

#[expect(clippy::redundant_closure, reason = "a function passed by name is not inlined")]
pub fn softmax(x: &mut Operands, axis: i64) -> Outcome {
    let mut data = x.array::<f32>(0)?;
    let axis = graph::axis(axis, data.ndim())?;
    let (width, last) = (data.len_of(Axis(axis)), data.ndim() - 1);
    data.swap_axes(axis, last);
    each_row(
        &mut data,
        width,
        #[inline(always)]
        |row| rows::softmax(row),
    );
    data.swap_axes(axis, last);
    Ok(Tensor::Float(data))
}

pub fn layer_norm(x: &mut Operands, axis: i64, epsilon: f32) -> Outcome {
    let mut data = x.array::<f32>(0)?;
    let width = data.shape()[graph::axis(axis, data.ndim())?..].iter().product();
    each_row(
        &mut data,
        width,
        #[inline(always)]
        |row| rows::standardise(row, epsilon),
    );
    data = updated(data, &x.array(1)?, |value, gain| value * gain)?;
    if x.is_given(2) {
        data = updated(data, &x.array(2)?, |value, bias| value + bias)?;
    }
    Ok(Tensor::Float(data))
}

fn each_row(data: &mut Array<f32>, width: usize, change: impl Fn(&mut [f32])) {
    let values = elements_mut(data);
    vectorised(
        #[inline(always)]
        || {
            for row in values.chunks_exact_mut(width.max(1)) {
                change(row);
            }
        },
    );
}

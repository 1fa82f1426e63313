//! Operators that pick, join or overwrite elements by position.

use ndarray::{Axis, Dimension};
use oneplan_layers::tensor::{Array, Tensor};

use super::layout::{array, elements, elements_mut, row_major};
use super::operands::{Element, Operands, Outcome, rearranged, require};
use crate::graph;

/// Runs of `width` consecutive elements of a row-major array, by their offsets.
struct Runs {
    offsets: Vec<usize>,
    width: usize,
    /// The shape that the runs fill.
    shape: Vec<usize>,
}

impl Runs {
    fn read(&self, data: Tensor) -> Tensor {
        rearranged!(data, |data| {
            let data = row_major(data);
            let source = elements(&data);
            let mut values = Vec::with_capacity(self.offsets.len() * self.width);
            for &offset in &self.offsets {
                values.extend_from_slice(&source[offset..][..self.width]);
            }
            array(&self.shape, values)
        })
    }

    fn write<T: Element>(&self, mut data: Array<T>, updates: Array<T>) -> Outcome<Array<T>> {
        let (found, expected) = (updates.shape(), &self.shape);
        require!(found == expected, "the updates have shape {found:?}, not {expected:?}");
        let (target, updates) = (elements_mut(&mut data), row_major(updates));
        for (&offset, run) in self.offsets.iter().zip(elements(&updates).chunks(self.width.max(1)))
        {
            target[offset..][..self.width].copy_from_slice(run);
        }
        Ok(data)
    }
}

/// Negative indices count from the end.
fn index(index: i64, length: usize) -> Outcome<usize> {
    let outside = |_| format!("index {index} is outside an axis of length {length}").into();
    graph::axis(index, length).map_err(outside)
}

pub fn concat(x: &mut Operands, axis: i64) -> Outcome {
    let mut parts = x.all()?;
    let mut shape = parts[0].shape().to_vec();
    let axis = graph::axis(axis, shape.len())?;
    for part in parts[1..].iter().map(Tensor::shape) {
        let agrees = |other| other == axis || part[other] == shape[other];
        let fits = part.len() == shape.len() && (0..part.len()).all(agrees);
        require!(fits, "shapes {:?} and {part:?} cannot be joined", parts[0].shape());
        shape[axis] = shape[axis].saturating_add(part[axis]);
    }
    x.room.check(&shape)?;
    Ok(rearranged!(parts.remove(0), |first| joined(first, parts, axis, &shape)?))
}

fn joined<T: Element>(
    first: Array<T>,
    rest: Vec<Tensor>,
    axis: usize,
    shape: &[usize],
) -> Outcome<Array<T>> {
    let mut parts = vec![row_major(first)];
    for part in rest {
        parts.push(row_major(T::array(part)?));
    }
    parts.retain(|part| !part.is_empty());
    let outer: usize = shape[..axis].iter().product();
    let mut values = Vec::with_capacity(shape.iter().product());
    for row in 0..outer {
        for part in &parts {
            let width = part.len() / outer;
            values.extend_from_slice(&elements(part)[row * width..][..width]);
        }
    }
    Ok(array(shape, values))
}

pub fn gather(x: &mut Operands, axis: i64) -> Outcome {
    let (data, indices) = (x.take(0)?, x.array::<i64>(1)?);
    let axis = graph::axis(axis, data.shape().len())?;
    let (before, length, after) =
        (&data.shape()[..axis], data.shape()[axis], &data.shape()[axis + 1..]);
    let picked = indices.iter().map(|&i| index(i, length)).collect::<Outcome<Vec<_>>>()?;
    if indices.ndim() == 0 {
        return Ok(rearranged!(data, |data| data.index_axis_move(Axis(axis), picked[0])));
    }
    let shape = [before, indices.shape(), after].concat();
    x.room.check(&shape)?;
    let width = after.iter().product();
    let rows = |outer: usize| picked.iter().map(move |row| (outer * length + row) * width);
    let offsets = (0..before.iter().product()).flat_map(rows).collect();
    Ok(Runs { offsets, width, shape }.read(data))
}

pub fn gather_elements(x: &mut Operands, axis: i64) -> Outcome {
    let data = x.take(0)?;
    Ok(single_elements(data.shape(), &x.array(1)?, axis)?.read(data))
}

pub fn scatter_elements(x: &mut Operands, axis: i64) -> Outcome {
    let data = x.take(0)?;
    let runs = single_elements(data.shape(), &x.array(1)?, axis)?;
    Ok(rearranged!(data, |data| runs.write(data, x.array(2)?)?))
}

/// Each index stands for its own position, with its value put in along `axis`.
fn single_elements(data: &[usize], indices: &Array<i64>, axis: i64) -> Outcome<Runs> {
    let (axis, shape) = (graph::axis(axis, data.len())?, indices.shape().to_vec());
    let within = |other| other == axis || shape[other] <= data[other];
    let fits = shape.len() == data.len() && (0..data.len()).all(within);
    require!(fits, "indices of shape {shape:?} do not fit data of shape {data:?}");
    let mut offsets = Vec::with_capacity(indices.len());
    for (mut position, &picked) in indices.indexed_iter() {
        position[axis] = index(picked, data[axis])?;
        offsets
            .push(position.slice().iter().zip(data).fold(0, |offset, (i, size)| offset * size + i));
    }
    Ok(Runs { offsets, width: 1, shape })
}

pub fn gather_nd(x: &mut Operands, batch_dims: usize) -> Outcome {
    let data = x.take(0)?;
    Ok(sub_tensors(data.shape(), x, batch_dims)?.read(data))
}

pub fn scatter_nd(x: &mut Operands) -> Outcome {
    let data = x.take(0)?;
    let runs = sub_tensors(data.shape(), x, 0)?;
    Ok(rearranged!(data, |data| runs.write(data, x.array(2)?)?))
}

/// Each row of indices is a position along the leading axes that follow the batch axes.
fn sub_tensors(data: &[usize], x: &mut Operands, batch_dims: usize) -> Outcome<Runs> {
    let indices = row_major(x.array::<i64>(1)?);
    let (&depth, leading) = indices.shape().split_last().unwrap_or((&0, &[]));
    let fits = depth > 0
        && batch_dims.saturating_add(depth) <= data.len()
        && leading.starts_with(&data[..batch_dims]);
    require!(fits, "indices of shape {:?} do not fit data of shape {data:?}", indices.shape());
    let (indexed, rest) = data[batch_dims..].split_at(depth);
    let shape = [leading, rest].concat();
    x.room.check(&shape)?;

    let (width, per_batch) =
        (rest.iter().product(), leading[batch_dims..].iter().product::<usize>());
    let mut offsets = Vec::new();
    for (row, position) in elements(&indices).chunks(depth).enumerate() {
        let mut offset = row / per_batch;
        for (&picked, &size) in position.iter().zip(indexed) {
            offset = offset * size + index(picked, size)?;
        }
        offsets.push(offset * width);
    }
    Ok(Runs { offsets, width, shape })
}

pub fn triangle(x: &mut Operands, upper: bool) -> Outcome {
    let data = x.take(0)?;
    let diagonal = if x.is_given(1) { x.scalar::<i64>(1)? } else { 0 };
    let &[.., rows, columns] = data.shape() else {
        return Err("it needs two axes or more".to_owned().into());
    };
    let is_cleared = |offset: usize| {
        let above = (offset % columns) as i64 - (offset / columns % rows) as i64;
        if upper { above < diagonal } else { above > diagonal }
    };
    Ok(rearranged!(data, |data| cleared(data, is_cleared)))
}

fn cleared<T: Element>(mut data: Array<T>, is_cleared: impl Fn(usize) -> bool) -> Array<T> {
    for (offset, value) in elements_mut(&mut data).iter_mut().enumerate() {
        if is_cleared(offset) {
            *value = T::default();
        }
    }
    data
}

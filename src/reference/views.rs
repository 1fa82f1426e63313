//! Operators that describe, reshape, cut or repeat a tensor.

use itertools::{Itertools, izip};
use ndarray::{Axis, Slice};
use oneplan_layers::tensor::{Array, Dtype, Tensor};

use super::layout::{broadcast, broadcast_shape, copied, reshaped};
use super::operands::{self, Operands, Outcome, rearranged, require};
use crate::graph::{self, Permutation, limits};

pub fn shape(data: &Tensor, start: i64, end: Option<i64>) -> Tensor {
    let (first, count) = graph::slice_range(start, end.unwrap_or(i64::MAX), 1, data.shape().len());
    let sizes = data.shape()[first..][..count].iter().map(|&size| size as i64);
    Tensor::ints(&[count], sizes.collect(), Dtype::I64)
}

pub fn range(x: &mut Operands) -> Outcome {
    let first = x.take(0)?;
    require!(first.element_count() == 1, "its start is not a single number");
    Ok(match first {
        Tensor::Float(start) => {
            let (start, limit, step) = (start.sum(), x.scalar::<f32>(1)?, x.scalar::<f32>(2)?);
            require!(step != 0.0, "its step is 0");
            let count = x.room.check(&[((limit - start) / step).ceil() as usize])?;
            Tensor::floats(&[count], (0..count).map(|i| start + i as f32 * step).collect())
        }
        Tensor::Int(start, dtype) => {
            let [start, limit, step] = [start.sum(), x.scalar(1)?, x.scalar(2)?].map(i128::from);
            require!(step != 0, "its step is 0");
            let count = ((limit - start + step - step.signum()) / step).max(0);
            let count = x.room.check(&[usize::try_from(count).unwrap_or(usize::MAX)])?;
            let values = (0..count).map(|i| (start + i as i128 * step) as i64);
            Tensor::ints(&[count], values.collect(), dtype)
        }
    })
}

pub fn reshape(x: &mut Operands, allow_zero: bool) -> Outcome {
    let (data, asked) = (x.take(0)?, x.list(1)?);
    let misfit = || format!("shape {:?} cannot be reshaped to {asked:?}", data.shape());
    let size = |(axis, &size): (usize, &i64)| match size {
        0 if !allow_zero => data.shape().get(axis).copied(),
        -1 => Some(1),
        _ => usize::try_from(size).ok(),
    };
    let mut shape: Vec<_> =
        asked.iter().enumerate().map(size).collect::<Option<_>>().ok_or_else(misfit)?;
    let count = data.element_count();
    let known =
        if count == 0 { x.room.check(&shape).ok() } else { limits::elements_within(&shape, count) };
    let known = known.ok_or_else(misfit)?;
    match asked.iter().positions(|&size| size == -1).collect_vec()[..] {
        [] if known == count => {}
        [open] if known > 0 && count % known == 0 => shape[open] = count / known,
        _ => return Err(misfit().into()),
    }
    Ok(rearranged!(data, |data| reshaped(data, &shape)))
}

pub fn flatten(data: Tensor, axis: i64) -> Outcome {
    let rank = data.shape().len();
    let axis = if axis == rank as i64 { rank } else { graph::axis(axis, rank)? };
    let (outer, inner) = data.shape().split_at(axis);
    let shape = [outer.iter().product(), inner.iter().product()];
    Ok(rearranged!(data, |data| reshaped(data, &shape)))
}

pub fn transpose(data: Tensor, permutation: &Permutation) -> Outcome {
    let misfit = || format!("the order {permutation:?} does not fit shape {:?}", data.shape());
    let axes = permutation.for_rank(data.shape().len()).ok_or_else(misfit)?;
    Ok(rearranged!(data, |data| data.permuted_axes(axes)))
}

pub fn squeeze(x: &mut Operands) -> Outcome {
    let data = x.take(0)?;
    let shape = data.shape();
    let axes = match x.optional_list(1)?.filter(|listed| !listed.is_empty()) {
        Some(listed) => operands::axes(&listed, shape.len())?,
        None => shape.iter().positions(|&size| size == 1).collect(),
    };
    require!(axes.iter().all(|&axis| shape[axis] == 1), "axes {axes:?} of {shape:?} are not all 1");
    let axes = axes.into_iter().sorted().map(Axis);
    Ok(rearranged!(data, |data| axes.rfold(data, Array::remove_axis)))
}

pub fn unsqueeze(x: &mut Operands) -> Outcome {
    let (data, listed) = (x.take(0)?, x.list(1)?);
    let rank = data.shape().len() + listed.len();
    require!(rank <= limits::RANK, "a result has more than {} axes", limits::RANK);
    let axes = operands::axes(&listed, rank)?.into_iter().sorted().map(Axis);
    Ok(rearranged!(data, |data| axes.fold(data, Array::insert_axis)))
}

pub fn expand(x: &mut Operands) -> Outcome {
    let data = x.take(0)?;
    let shape = broadcast_shape(data.shape(), &operands::sizes(&x.list(1)?)?)?;
    if shape == data.shape() {
        return Ok(data);
    }
    x.room.check(&shape)?;
    Ok(rearranged!(data, |data| copied(broadcast(&data, &shape)?)))
}

pub fn tile(x: &mut Operands) -> Outcome {
    let (data, repeats) = (x.take(0)?, operands::sizes(&x.list(1)?)?);
    let sizes = data.shape().to_vec();
    require!(repeats.len() == sizes.len(), "repeats {repeats:?} do not fit shape {sizes:?}");
    let shape = sizes.iter().zip(&repeats).map(|(size, &n)| size.saturating_mul(n)).collect_vec();
    x.room.check(&shape)?;
    // Each axis gains one before it, along which it is broadcast.
    let spaced = sizes.iter().flat_map(|&size| [1, size]).collect_vec();
    let repeated = repeats.iter().interleave(&sizes).copied().collect_vec();
    Ok(rearranged!(data, |data| {
        reshaped(copied(broadcast(&reshaped(data, &spaced), &repeated)?), &shape)
    }))
}

pub fn slice(x: &mut Operands) -> Outcome {
    let (mut data, starts, ends) = (x.take(0)?, x.list(1)?, x.list(2)?);
    let axes = x.optional_list(3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let axes = operands::axes(&axes, data.shape().len())?;
    let steps = x.optional_list(4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let lengths = [starts.len(), ends.len(), axes.len(), steps.len()];
    require!(lengths.iter().all_equal(), "its starts, ends, axes and steps differ in number");
    require!(!steps.contains(&0), "a step is 0");

    for (start, end, axis, step) in izip!(starts, ends, axes, steps) {
        let (first, count) = graph::slice_range(start, end, step, data.shape()[axis]);
        let step = if count > 1 { step as isize } else { 1 };
        let (first, last) = (first as isize, first as isize + (count as isize - 1) * step);
        let (low, high) = if step > 0 { (first, last) } else { (last, first) };
        let range = Slice::new(low, Some(high + 1), step);
        data = rearranged!(data, |data| data.slice_axis_move(Axis(axis), range));
    }
    Ok(data)
}

pub fn split(x: &mut Operands, axis: i64, pieces: usize) -> Outcome<Vec<Tensor>> {
    let data = x.take(0)?;
    let axis = graph::axis(axis, data.shape().len())?;
    let length = data.shape()[axis];
    let sizes = match x.is_given(1) {
        true => operands::sizes(&x.array::<i64>(1)?)?,
        false => graph::split_sizes(length, pieces),
    };
    let total = sizes.iter().fold(0_usize, |total, &size| total.saturating_add(size));
    require!((sizes.len(), total) == (pieces, length), "its sizes do not cut {length} in {pieces}");
    let mut end = 0;
    let piece = |size| {
        end += size;
        rearranged!(data.clone(), |data| data.slice_axis_move(Axis(axis), (end - size..end).into()))
    };
    Ok(sizes.into_iter().map(piece).collect())
}

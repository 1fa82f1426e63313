//! Operators that treat each element alone.

use std::cell::Cell;

use ndarray::{Axis, Zip};
use oneplan_compute::numeric::{rows, vectorised};
use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::{Array, Dtype, Tensor};

use super::layout::{
    array, broadcast, broadcast_shape, copied, elements_mut, for_each_plane, reshaped,
};
use super::operands::{Element, Operands, Outcome, Room, rearranged, require};
use crate::graph;

#[expect(clippy::redundant_closure, reason = "a function passed by name is not inlined")]
pub fn unary(op: Unary, x: Tensor) -> Tensor {
    match (op, x) {
        (Unary::IsNaN, Tensor::Float(x)) => {
            Tensor::Int(converted(&x, |x| x.is_nan().into()), Dtype::Bool)
        }
        (Unary::IsNaN, Tensor::Int(x, _)) => Tensor::Int(mapped(x, |_| 0), Dtype::Bool),
        (_, Tensor::Int(x, dtype)) => Tensor::Int(mapped(x, |x| dtype.wrap(op.int(x))), dtype),
        // The common ones get loops of their own, which vectorise.
        (Unary::Relu, Tensor::Float(x)) => Tensor::Float(mapped(x, |x| Unary::Relu.float(x))),
        (Unary::Erf, Tensor::Float(x)) => Tensor::Float(mapped(
            x,
            #[inline(always)]
            |x| rows::erf(x),
        )),
        (_, Tensor::Float(x)) => Tensor::Float(mapped(x, |x| op.float(x))),
    }
}

pub fn cast(x: Tensor, to: Dtype) -> Tensor {
    match x {
        Tensor::Float(_) if to.is_float() => x,
        Tensor::Float(x) if to == Dtype::Bool => {
            Tensor::Int(converted(&x, |x| (x != 0.0).into()), to)
        }
        Tensor::Float(x) => Tensor::Int(converted(&x, |x| to.wrap(x as i64)), to),
        Tensor::Int(x, Dtype::U64) if to.is_float() => {
            Tensor::Float(converted(&x, |x| x as u64 as f32))
        }
        Tensor::Int(x, _) if to.is_float() => Tensor::Float(converted(&x, |x| x as f32)),
        Tensor::Int(x, _) => Tensor::Int(mapped(x, |x| to.wrap(x)), to),
    }
}

pub fn binary(op: Binary, a: Tensor, b: Tensor, room: Room) -> Outcome {
    match (a, b) {
        (Tensor::Float(a), b) if op == Binary::Pow => {
            power(a, f32::array(cast(b, Dtype::F32))?, room)
        }
        (Tensor::Int(a, dtype), Tensor::Float(b)) if op == Binary::Pow => {
            Ok(cast(power(converted(&a, |a| a as f32), b, room)?, dtype))
        }
        (Tensor::Float(a), b) => float_binary(op, a, f32::array(b)?, room),
        (Tensor::Int(a, dtype), b) => int_binary(op, a, i64::array(b)?, dtype, room),
    }
}

fn float_binary(op: Binary, a: Array<f32>, b: Array<f32>, room: Room) -> Outcome {
    let result = Tensor::Float(match op {
        Binary::Add => zipped(a, b, room, |a, b| Binary::Add.float(a, b)),
        Binary::Sub => zipped(a, b, room, |a, b| Binary::Sub.float(a, b)),
        Binary::Mul => zipped(a, b, room, |a, b| Binary::Mul.float(a, b)),
        Binary::Div => zipped(a, b, room, |a, b| Binary::Div.float(a, b)),
        _ => zipped(a, b, room, |a, b| op.float(a, b)),
    }?);
    Ok(if op.is_comparison() { cast(result, Dtype::Bool) } else { result })
}

fn power(base: Array<f32>, exponent: Array<f32>, room: Room) -> Outcome {
    match exponent.as_slice() {
        Some([2.0]) => zipped(base, exponent, room, |x, _| x * x).map(Tensor::Float),
        Some([3.0]) => zipped(base, exponent, room, |x, _| x * x * x).map(Tensor::Float),
        _ => float_binary(Binary::Pow, base, exponent, room),
    }
}

fn int_binary(op: Binary, a: Array<i64>, b: Array<i64>, dtype: Dtype, room: Room) -> Outcome {
    let is_signless = matches!(op, Binary::Add | Binary::Sub | Binary::Mul | Binary::Equal)
        || matches!(op, Binary::BitwiseAnd | Binary::BitwiseOr | Binary::BitwiseXor)
        || matches!(op, Binary::ShiftLeft | Binary::ShiftRight);
    let fits = || a.iter().chain(&b).all(|&value| value >= 0);
    require!(dtype != Dtype::U64 || is_signless || fits(), "uint64 values end at 2^63 here");

    let dtype = if op.is_comparison() { Dtype::Bool } else { dtype };
    let defined = Cell::new(true);
    let result = zipped(a, b, room, |a, b| {
        let result = op.int(a, b);
        defined.set(defined.get() && result.is_some());
        dtype.wrap(result.unwrap_or(0))
    })?;
    require!(defined.get(), "an integer is divided by zero");
    Ok(Tensor::Int(result, dtype))
}

pub fn select(x: &mut Operands) -> Outcome {
    let condition = x.array::<i64>(0)?;
    Ok(rearranged!(x.take(1)?, |then| selected(&condition, &then, x.array(2)?, x.room)?))
}

fn selected<T: Copy>(
    condition: &Array<i64>,
    then: &Array<T>,
    otherwise: Array<T>,
    room: Room,
) -> Outcome<Array<T>> {
    let shape =
        broadcast_shape(condition.shape(), &broadcast_shape(then.shape(), otherwise.shape())?)?;
    room.check(&shape)?;
    let mut result = widened(otherwise, &shape)?;
    Zip::from(&mut result)
        .and(broadcast(condition, &shape)?)
        .and(broadcast(then, &shape)?)
        .for_each(|result, &condition, &then| {
            *result = if condition != 0 { then } else { *result }
        });
    Ok(result)
}

pub fn dequantize(x: &mut Operands, axis: i64, block: usize) -> Outcome {
    let codes = cast(Tensor::Int(x.array(0)?, Dtype::I64), Dtype::F32);
    let shape = codes.shape().to_vec();
    let spread = |grid| spread(f32::array(cast(grid, Dtype::F32))?, &shape, axis, block);
    let centred = match x.optional(2) {
        Some(zero) => binary(Binary::Sub, codes, spread(zero)?, x.room)?,
        None => codes,
    };
    binary(Binary::Mul, centred, spread(x.take(1)?)?, x.room)
}

/// Scales or zero points, in a shape that broadcasts over the codes.
fn spread(grid: Array<f32>, codes: &[usize], axis: i64, block: usize) -> Outcome {
    if grid.len() == 1 && grid.ndim() <= 1 {
        return Ok(Tensor::Float(reshaped(grid, &[])));
    }
    let axis = graph::axis(axis, codes.len())?;
    let length = codes[axis];
    let mut expected = if block == 0 { vec![length] } else { codes.to_vec() };
    if block > 0 {
        expected[axis] = length.div_ceil(block);
    }
    let found = grid.shape();
    require!(found == expected, "scales or zero points have shape {found:?}, not {expected:?}");
    Ok(Tensor::Float(if block == 0 {
        expected.resize(codes.len() - axis, 1);
        reshaped(grid, &expected)
    } else {
        expected.insert(axis + 1, block.min(length));
        let repeated = copied(broadcast(&grid.insert_axis(Axis(axis + 1)), &expected)?);
        let repeats = expected.remove(axis + 1);
        expected[axis] *= repeats;
        reshaped(repeated, &expected).slice_axis_move(Axis(axis), (..length).into())
    }))
}

fn mapped<T: Copy>(mut x: Array<T>, f: impl Fn(T) -> T) -> Array<T> {
    let values = elements_mut(&mut x);
    vectorised(
        #[inline(always)]
        || {
            for value in values {
                *value = f(*value);
            }
        },
    );
    x
}

fn converted<T: Copy, U>(x: &Array<T>, f: impl Fn(T) -> U) -> Array<U> {
    match x.as_slice() {
        Some(values) => array(x.shape(), values.iter().map(|&value| f(value)).collect()),
        None => converted(&copied(x.view()), f),
    }
}

fn widened<T: Copy>(x: Array<T>, shape: &[usize]) -> Outcome<Array<T>> {
    Ok(if x.shape() == shape { x } else { copied(broadcast(&x, shape)?) })
}

/// Applies `f` to two operands that broadcast, overwriting one of them if nothing else holds it.
fn zipped<T: Copy>(
    a: Array<T>,
    b: Array<T>,
    room: Room,
    f: impl Fn(T, T) -> T,
) -> Outcome<Array<T>> {
    let shape = broadcast_shape(a.shape(), b.shape())?;
    room.check(&shape)?;
    let merit = |x: &Array<T>| (x.shape() == shape, x.is_unique() && x.is_standard_layout());
    if merit(&b) > merit(&a) {
        updated(widened(b, &shape)?, &a, |b, a| f(a, b))
    } else {
        updated(widened(a, &shape)?, &b, f)
    }
}

/// Combines each element of `target` with that of `other`, which must broadcast to its shape.
pub fn updated<T: Copy>(
    mut target: Array<T>,
    other: &Array<T>,
    f: impl Fn(T, T) -> T,
) -> Outcome<Array<T>> {
    let other = broadcast(other, target.shape())?;
    let mut rest = elements_mut(&mut target);
    for_each_plane(other, |plane| {
        let targets = rest.split_off_mut(..plane.len()).expect("equal shapes");
        vectorised(
            #[inline(always)]
            || {
                for (targets, row) in targets.chunks_exact_mut(plane.ncols()).zip(plane.rows()) {
                    if let Some(row) = row.as_slice() {
                        targets.iter_mut().zip(row).for_each(|(a, &b)| *a = f(*a, b));
                    } else if let (0, b) = (row.strides()[0], row[0]) {
                        targets.iter_mut().for_each(|a| *a = f(*a, b));
                    } else {
                        targets.iter_mut().zip(row).for_each(|(a, &b)| *a = f(*a, b));
                    }
                }
            },
        );
    });
    Ok(target)
}

//! The standard operators that are spelled out in simpler ones.

use std::f32::consts::{FRAC_2_PI, SQRT_2};

use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::Stored;

use super::invocation::Invocation;
use super::site::unsupported;
use super::standard::reduce;
use crate::error::{Code, Quoted};
use crate::graph::{Op, Reduction, ValueId, limits};
use crate::{Error, Result};

pub fn lower(c: &Invocation) -> Result<Option<ValueId>> {
    let x = || c.input(0);
    Ok(Some(match c.op() {
        "Min" => folded(c, Binary::Min)?,
        "Max" => folded(c, Binary::Max)?,
        "Sum" => folded(c, Binary::Add)?,
        "Mean" => c.div(folded(c, Binary::Add)?, c.number(c.site.inputs.len() as f32)),
        "Clip" => clip(c)?,
        "ConstantOfShape" => constant_of_shape(c)?,
        "Dropout" => dropout(c)?,
        "Gelu" => match c.text("approximate").as_deref() {
            None | Some("none") => gelu(c, x()?),
            Some("tanh") => gelu_tanh(c, x()?),
            Some(other) => return Err(c.bad_value("approximate", Quoted(other))),
        },
        "Gemm" => gemm(c)?,
        "LpNormalization" => lp_normalization(c)?,
        "ReduceL1" => reduce(c, Reduction::Sum, c.unary(Unary::Abs, x()?))?,
        "ReduceL2" => c.unary(Unary::Sqrt, reduce(c, Reduction::Sum, c.mul(x()?, x()?))?),
        "ReduceSumSquare" => reduce(c, Reduction::Sum, c.mul(x()?, x()?))?,
        "Size" => c.length(c.reshape(x()?, &[-1]), 0),
        "Softmax" => softmax(c)?,
        "Swish" => swish(c, x()?, c.float("alpha").unwrap_or(1.0)),
        _ => return Ok(None),
    }))
}

fn folded(c: &Invocation, op: Binary) -> Result<ValueId> {
    let inputs = c.variadic()?;
    c.draft.borrow().reserve(inputs.len())?;
    Ok(inputs[1..].iter().fold(inputs[0], |result, &input| c.binary(op, result, input)))
}

fn clip(c: &Invocation) -> Result<ValueId> {
    let bounded = |x, op, name, position| {
        let bound = match c.version {
            ..11 => c.float(name).map(|bound| c.number(bound)),
            _ => c.optional(position),
        };
        bound.map_or(x, |bound| c.binary(op, x, bound))
    };
    let raised = bounded(c.input(0)?, Binary::Max, "min", 1);
    Ok(bounded(raised, Binary::Min, "max", 2))
}

fn constant_of_shape(c: &Invocation) -> Result<ValueId> {
    let value = match c.tensor("value")? {
        None => c.number(0.0),
        Some(one) if one.element_count() == 1 => c.constant(Stored { shape: Vec::new(), ..one }),
        Some(_) => return Err(unsupported("its value is not a single number").into()),
    };
    Ok(c.apply(Op::Expand, &[value, c.input(0)?]))
}

/// Outside training nothing is dropped, so the ratio and the seed have no effect.
fn dropout(c: &Invocation) -> Result<ValueId> {
    let _ = (c.float("ratio"), c.optional(1), c.int("seed"));
    let is_off = |mode| c.stored(mode).is_some_and(|mode| mode.bytes[..] == [0]);
    if !c.optional(2).is_none_or(is_off) {
        let remedy = "call model.eval() before exporting";
        return Err(Error::refused(
            Code::UnsupportedOperator,
            "dropout may be in training mode",
            remedy,
        ));
    }
    c.input(0)
}

pub fn gelu(c: &Invocation, x: ValueId) -> ValueId {
    gated(c, x, c.unary(Unary::Erf, c.div(x, c.number(SQRT_2))))
}

pub fn gelu_tanh(c: &Invocation, x: ValueId) -> ValueId {
    let cubic = c.add(x, c.scaled(c.binary(Binary::Pow, x, c.number(3.0)), 0.044715));
    gated(c, x, c.unary(Unary::Tanh, c.scaled(cubic, FRAC_2_PI.sqrt())))
}

/// `x * (gate + 1) * 0.5`
fn gated(c: &Invocation, x: ValueId, gate: ValueId) -> ValueId {
    c.scaled(c.mul(x, c.add(gate, c.number(1.0))), 0.5)
}

pub fn swish(c: &Invocation, x: ValueId, alpha: f32) -> ValueId {
    c.mul(x, c.unary(Unary::Sigmoid, c.scaled(x, alpha)))
}

pub fn gemm(c: &Invocation) -> Result<ValueId> {
    let operand = |position, flag| -> Result<ValueId> {
        let x = c.input(position)?;
        Ok(if c.flag(flag, false)? { c.transpose(x, &[1, 0]) } else { x })
    };
    let [alpha, beta] = ["alpha", "beta"].map(|name| c.float(name).unwrap_or(1.0));
    let product = c.scaled(c.matmul(operand(0, "transA")?, operand(1, "transB")?), alpha);
    let bias = c.optional(2).filter(|_| beta != 0.0);
    Ok(c.biased(product, bias.map(|bias| c.scaled(bias, beta))))
}

/// A vector of zeros stays as it is.
fn lp_normalization(c: &Invocation) -> Result<ValueId> {
    let x = c.input(0)?;
    let sum = |terms| c.reduce(Reduction::Sum, terms, &[c.axis(-1)], true);
    let norm = match c.choice("p", 2, &[1, 2])? {
        1 => sum(c.unary(Unary::Abs, x)),
        _ => c.unary(Unary::Sqrt, sum(c.mul(x, x))),
    };
    Ok(c.div(x, c.binary(Binary::Max, norm, c.number(f32::MIN_POSITIVE))))
}

/// Before opset 13, the axis and all that follow it are normalised together.
fn softmax(c: &Invocation) -> Result<ValueId> {
    let x = c.input(0)?;
    let axis = c.axis(if c.version < 13 { 1 } else { -1 });
    if c.version >= 13 || axis == -1 {
        return Ok(c.apply(Op::Softmax { axis }, &[x]));
    }
    let shape = c.shape(x);
    let rows = match usize::try_from(axis) {
        // This leaves `x` as it is in the usual case, where the axis is the last.
        Ok(kept @ ..limits::RANK) => c.reshape(x, &[vec![0; kept], vec![-1]].concat()),
        _ => c.apply(Op::Flatten { axis }, &[x]),
    };
    Ok(c.reshape_to(c.apply(Op::Softmax { axis: -1 }, &[rows]), shape))
}

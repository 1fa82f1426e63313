//! The operators of the standard domain.

use itertools::Itertools;
use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::{Dtype, Tensor};

use super::invocation::Invocation;
use super::site::{Outputs, unsupported};
use super::{attention, compound, rounded, sequence};
use crate::Result;
use crate::error::Quoted;
use crate::graph::{Equation, Op, Permutation, Reduction, ValueId, limits};
use crate::read::constants;

pub fn lower(c: &Invocation) -> Outputs {
    if let Some(outputs) = rounded::lower(c)? {
        return Ok(Some(outputs));
    }
    if let Some((op, inputs)) = plain(c)? {
        return Ok(Some(vec![c.apply(op, &c.inputs(inputs)?)]));
    }
    let x = || c.input(0);
    Ok(Some(vec![match c.op() {
        "Constant" => constant(c)?,
        "Concat" => {
            let axis = c.int("axis").ok_or_else(|| c.missing("attribute axis"))?;
            c.apply(Op::Concat { axis }, &c.variadic()?)
        }
        "Einsum" => einsum(c)?,
        "DequantizeLinear" => dequantize(c)?,
        "LayerNormalization" => layer_norm(c)?,
        "ReduceSum" => reduce(c, Reduction::Sum, x()?)?,
        "ReduceMean" => reduce(c, Reduction::Mean, x()?)?,
        "ReduceMax" => reduce(c, Reduction::Max, x()?)?,
        "ReduceMin" => reduce(c, Reduction::Min, x()?)?,
        "ReduceProd" => reduce(c, Reduction::Product, x()?)?,
        "Slice" => slice(c)?,
        "Split" => return split(c).map(Some),
        "SplitToSequence" => sequence::split(c)?,
        "SequenceAt" => sequence::at(c)?,
        "Squeeze" => c.apply_optional(Op::Squeeze, &[Some(x()?), c.list("axes", 1, 13)]),
        "Unsqueeze" => {
            let axes = c.list("axes", 1, 13).ok_or_else(|| c.missing("axes"))?;
            c.apply(Op::Unsqueeze, &[x()?, axes])
        }
        "Trilu" => {
            let upper = c.flag("upper", true)?;
            c.apply_optional(Op::Trilu { upper }, &[Some(x()?), c.optional(1)])
        }
        "Attention" => attention::standard(c)?,
        _ => return Ok(compound::lower(c)?.map(|output| vec![output])),
    }]))
}

/// The operators that are one [`Op`] with a fixed number of inputs.
fn plain(c: &Invocation) -> Result<Option<(Op, usize)>> {
    Ok(Some(match c.op() {
        "Mod" if c.flag("fmod", false)? => (Op::Binary(Binary::Remainder), 2),
        "BitShift" if c.dtype(c.input(0)?).is_signed_integer() => {
            return Err(unsupported("BitShift of signed integers is not supported").into());
        }
        "BitShift" => match c.text("direction").as_deref() {
            Some("LEFT") => (Op::Binary(Binary::ShiftLeft), 2),
            Some("RIGHT") => (Op::Binary(Binary::ShiftRight), 2),
            other => return Err(c.bad_value("direction", Quoted(other.unwrap_or_default()))),
        },
        "Where" => (Op::Where, 3),
        "Cast" => (Op::Cast(cast_target(c)?), 1),
        "CastLike" => {
            castable(c, c.dtype(c.input(1)?))?;
            (Op::CastLike, 2)
        }
        "MatMul" => (Op::MatMul, 2),
        "CumSum" => {
            let (exclusive, reverse) = (c.flag("exclusive", false)?, c.flag("reverse", false)?);
            (Op::CumSum { exclusive, reverse }, 2)
        }
        "Shape" => (Op::Shape { start: c.int("start").unwrap_or(0), end: c.int("end") }, 1),
        "Range" => {
            c.expect("stash_type", 1)?;
            (Op::Range, 3)
        }
        "Identity" => (Op::Identity, 1),
        "Reshape" => (Op::Reshape { allow_zero: c.flag("allowzero", false)? }, 2),
        "Flatten" => (Op::Flatten { axis: c.axis(1) }, 1),
        "Transpose" => (Op::Transpose(permutation(c)?), 1),
        "Expand" => (Op::Expand, 2),
        "Tile" => (Op::Tile, 2),
        "Gather" => (Op::Gather { axis: c.axis(0) }, 2),
        "GatherElements" => (Op::GatherElements { axis: c.axis(0) }, 2),
        "GatherND" => (Op::GatherND { batch_dims: c.size("batch_dims")?.unwrap_or(0) }, 2),
        "ScatterElements" => (overwriting(c, Op::ScatterElements { axis: c.axis(0) })?, 3),
        "ScatterND" => (overwriting(c, Op::ScatterND)?, 3),
        name => {
            let unary = unary(name).map(|op| (Op::Unary(op), 1));
            return Ok(unary.or(binary(name).map(|op| (Op::Binary(op), 2))));
        }
    }))
}

pub fn unary(name: &str) -> Option<Unary> {
    Some(match name {
        "Abs" => Unary::Abs,
        "Ceil" => Unary::Ceil,
        "Erf" => Unary::Erf,
        "Exp" => Unary::Exp,
        "Floor" => Unary::Floor,
        "IsNaN" => Unary::IsNaN,
        "Log" => Unary::Log,
        "Neg" => Unary::Neg,
        "Not" => Unary::Not,
        "Reciprocal" => Unary::Reciprocal,
        "Relu" => Unary::Relu,
        "Round" => Unary::Round,
        "Sigmoid" => Unary::Sigmoid,
        "Softplus" => Unary::Softplus,
        "Sqrt" => Unary::Sqrt,
        "Tanh" => Unary::Tanh,
        _ => return None,
    })
}

fn binary(name: &str) -> Option<Binary> {
    Some(match name {
        "Add" => Binary::Add,
        "Sub" => Binary::Sub,
        "Mul" => Binary::Mul,
        "Div" => Binary::Div,
        "Mod" => Binary::Mod,
        "Pow" => Binary::Pow,
        "Equal" => Binary::Equal,
        "Less" => Binary::Less,
        "LessOrEqual" => Binary::LessOrEqual,
        "Greater" => Binary::Greater,
        "GreaterOrEqual" => Binary::GreaterOrEqual,
        "And" => Binary::And,
        "Or" => Binary::Or,
        "Xor" => Binary::Xor,
        "BitwiseAnd" => Binary::BitwiseAnd,
        "BitwiseOr" => Binary::BitwiseOr,
        "BitwiseXor" => Binary::BitwiseXor,
        _ => return None,
    })
}

pub fn cast_target(c: &Invocation) -> Result<Dtype> {
    castable(c, constants::dtype(c.int("to").ok_or_else(|| c.missing("attribute to"))?)?)
}

fn castable(c: &Invocation, target: Dtype) -> Result<Dtype> {
    // These apply only to 8-bit floats, which are refused wherever they appear.
    let _ = (c.int("saturate"), c.text("round_mode"));
    if target.bits() < 8 {
        return Err(unsupported("a cast to fewer than 8 bits is not supported").into());
    }
    Ok(target)
}

fn permutation(c: &Invocation) -> Result<Permutation> {
    let Some(axes) = c.ints("perm") else { return Ok(Permutation::Reverse) };
    let listed = axes.iter().map(|&axis| usize::try_from(axis).ok()).collect::<Option<Vec<_>>>();
    let listed = listed.filter(|listed| listed.len() <= limits::RANK);
    Ok(Permutation::Listed(listed.ok_or_else(|| unsupported("its perm is not a permutation"))?))
}

fn overwriting(c: &Invocation, scatter: Op) -> Result<Op> {
    match c.text("reduction").as_deref() {
        None | Some("none") => Ok(scatter),
        Some(reduction) => Err(c.bad_value("reduction", Quoted(reduction))),
    }
}

fn constant(c: &Invocation) -> Result<ValueId> {
    let floats = |values: &[f32]| Tensor::floats(&[values.len()], values.to_vec()).to_stored();
    // Only one is read, so that a second is refused.
    let value = (c.tensor("value")?.map(|stored| c.constant(stored)))
        .or_else(|| c.float("value_float").map(|value| c.number(value)))
        .or_else(|| c.floats("value_floats").map(|values| c.constant(floats(values))))
        .or_else(|| c.int("value_int").map(|value| c.integer(value, Dtype::I64)))
        .or_else(|| c.ints("value_ints").map(|values| c.vector(values)));
    Ok(value.ok_or_else(|| unsupported("the constant is not a dense tensor of numbers"))?)
}

fn einsum(c: &Invocation) -> Result<ValueId> {
    let equation = c.text("equation").ok_or_else(|| c.missing("attribute equation"))?;
    Ok(c.apply(Op::Einsum(Equation(equation)), &c.variadic()?))
}

fn dequantize(c: &Invocation) -> Result<ValueId> {
    let op = Op::DequantizeLinear { axis: c.axis(1), block: c.size("block_size")?.unwrap_or(0) };
    let y = c.apply_optional(op, &[Some(c.input(0)?), Some(c.input(1)?), c.optional(2)]);
    Ok(match c.choice("output_dtype", 0, &[0, 1, 10, 16])? {
        0 => y,
        code => c.cast(y, constants::dtype(code)?),
    })
}

/// ONNX Runtime's optimiser writes this operator at any opset, with the same meaning.
fn layer_norm(c: &Invocation) -> Result<ValueId> {
    c.expect("stash_type", 1)?;
    let epsilon = c.float("epsilon").unwrap_or(1e-5);
    let op = Op::LayerNormalization { axis: c.axis(-1), epsilon };
    Ok(c.apply_optional(op, &[Some(c.input(0)?), Some(c.input(1)?), c.optional(2)]))
}

/// Reduces `x` over the axes that the node names.
pub fn reduce(c: &Invocation, reduction: Reduction, x: ValueId) -> Result<ValueId> {
    let moved = if c.op() == "ReduceSum" { 13 } else { 18 };
    let keep_dims = c.flag("keepdims", true)?;
    let noop_with_empty_axes = c.version >= moved && c.flag("noop_with_empty_axes", false)?;
    let op = Op::Reduce { reduction, keep_dims, noop_with_empty_axes };
    Ok(c.apply_optional(op, &[Some(x), c.list("axes", 1, moved)]))
}

fn slice(c: &Invocation) -> Result<ValueId> {
    let required = |name, position| c.list(name, position, 10).ok_or_else(|| c.missing(name));
    let needed = [c.input(0)?, required("starts", 1)?, required("ends", 2)?].map(Some);
    let inputs = needed.into_iter().chain([c.list("axes", 3, 10), c.optional(4)]);
    Ok(c.apply_optional(Op::Slice, &inputs.collect_vec()))
}

fn split(c: &Invocation) -> Result<Vec<ValueId>> {
    let pieces = c.site.node.outputs.len();
    let sizes = c.list("split", 1, 13);
    if c.version >= 18 && sizes.is_none() {
        c.expect("num_outputs", pieces as i64)?;
    }
    Ok(c.node(Op::Split { axis: c.axis(0) }, &[Some(c.input(0)?), sizes], pieces))
}

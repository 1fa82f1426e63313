//! The weight-only reading of a dynamically quantized model: its integer weights are kept, and its
//! activations are not rounded.
//!
//! DynamicQuantizeLinear splits an activation into codes, a scale and a zero point. Reading the
//! codes as the activation and the scale as 1 is sound only where the three meet again, in
//! `Cast(MatMulInteger(codes, w, zero, w_zero)) * (scale * w_scale)`. So each value on the way is an
//! obstacle that carries a stand-in, and only the last product is an ordinary value.

use std::sync::Arc;

use oneplan_layers::scalar::Binary;
use oneplan_layers::tensor::Dtype;

use super::invocation::Invocation;
use super::site::Outputs;
use super::standard::cast_target;
use crate::error::Code;
use crate::graph::ValueId;
use crate::read::obstacle::Obstacle;
use crate::read::stand_ins::{Part, Rounded};
use crate::{Refusal, Result};

const NOTE: &str = "the model is dynamically quantized: oneplan uses its integer weights but does \
                    not round activations, so answers differ slightly from ONNX Runtime's, which does";

/// Lowers the node if it is a step of the idiom.
pub fn lower(c: &Invocation) -> Outputs {
    let operand = |position| c.site.inputs.get(position).and_then(|&value| find(c, value?));
    Ok(Some(match (c.op(), operand(0), operand(1)) {
        ("DynamicQuantizeLinear", ..) => {
            let activation = c.input(0)?;
            let parts =
                [(Part::Codes, activation), (Part::Scale, c.number(1.0)), (Part::Zero, activation)];
            parts
                .map(|(part, stand_in)| pending(c, Rounded { part, activation, stand_in }))
                .to_vec()
        }
        ("MatMulInteger", ..) => {
            let activation = unrounded(c, 0, 2)?;
            let stand_in = product(c, activation, c.input(1)?, c.optional(3));
            vec![pending(c, Rounded { part: Part::Product, activation, stand_in })]
        }
        ("Cast", Some(Rounded { part: Part::Product, .. }), _) if cast_target(c)?.is_float() => {
            c.inputs(1)?
        }
        ("Mul", Some(_), _) | ("Mul", _, Some(_)) => vec![multiply(c, c.input(0)?, c.input(1)?)],
        _ => return Ok(None),
    }))
}

/// `activation * (codes - zero)`, a matrix product without the weight's scale.
pub fn product(
    c: &Invocation,
    activation: ValueId,
    codes: ValueId,
    zero: Option<ValueId>,
) -> ValueId {
    let codes = c.cast(codes, Dtype::F32);
    let centred = zero.map_or(codes, |zero| c.binary(Binary::Sub, codes, c.cast(zero, Dtype::F32)));
    let product = c.matmul(activation, centred);
    c.draft.borrow_mut().note(product, NOTE);
    product
}

/// The activation whose codes and zero point are at these input positions.
pub fn unrounded(c: &Invocation, codes: usize, zero: usize) -> Result<ValueId> {
    let activation = activation(c, codes, Part::Codes)?;
    let agrees = self::activation(c, zero, Part::Zero)? == activation;
    Ok(agrees.then_some(activation).ok_or_else(stray)?)
}

/// What is left of the scale at this input position once the activation's own is taken as 1.
pub fn remaining_scale(c: &Invocation, position: usize, activation: ValueId) -> Result<ValueId> {
    let scale = find(c, c.input(position)?);
    let scale = scale.filter(|scale| scale.part == Part::Scale && scale.activation == activation);
    Ok(scale.ok_or_else(stray)?.stand_in)
}

fn activation(c: &Invocation, position: usize, part: Part) -> Result<ValueId> {
    let found = c.optional(position).and_then(|value| find(c, value));
    Ok(found.filter(|found| found.part == part).ok_or_else(stray)?.activation)
}

fn multiply(c: &Invocation, a: ValueId, b: ValueId) -> ValueId {
    let is_factor = |value: &Rounded| matches!(value.part, Part::Scale | Part::Product);
    match (find(c, a).filter(is_factor), find(c, b).filter(is_factor)) {
        (Some(a), Some(b)) if a.part != b.part && a.activation == b.activation => {
            c.mul(a.stand_in, b.stand_in)
        }
        (Some(a), None) => pending(c, Rounded { stand_in: c.mul(a.stand_in, b), ..a }),
        (None, Some(b)) => pending(c, Rounded { stand_in: c.mul(a, b.stand_in), ..b }),
        // The operands are obstacles, so this is refused if it is live.
        _ => c.mul(a, b),
    }
}

fn find(c: &Invocation, value: ValueId) -> Option<Rounded> {
    c.draft.borrow().rounded.get(&value).copied()
}

fn pending(c: &Invocation, rounded: Rounded) -> ValueId {
    let mut draft = c.draft.borrow_mut();
    let obstacle = Obstacle::Detail(Arc::new(stray()));
    let value = draft.node(Err(obstacle), vec![Some(rounded.stand_in)], 1, c.site.origin)[0];
    draft.rounded.insert(value, rounded);
    value
}

fn stray() -> Refusal {
    Refusal::new(
        Code::UnsupportedOperator,
        "quantized activations are supported only as quantize_dynamic uses them: in a matrix \
         product with stored weights, whose result is multiplied by the activation's scale",
        "start from the float model, and shrink it with `oneplan quantize`",
    )
}

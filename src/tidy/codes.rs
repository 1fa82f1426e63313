//! Quantized weights. Wherever a model applies the scale, it ends up in the weight's own recipe.

use oneplan_layers::scalar::Binary;
use oneplan_layers::tensor::Dtype;
use oneplan_layers::weight::{ViewAxis, Weight};

use super::algebra::Operation;
use super::constants::is_short;
use super::tidier::{Arguments, Tidier};
use super::trouble::{Tidied, Trouble};
use super::value::{Computed, Unscaled, Value};
use crate::graph::{self, Op};

impl Tidier<'_> {
    /// `(codes - zero) * scale`, with the scale and the zero point repeated over their blocks.
    pub fn dequantize(&mut self, arguments: &Arguments, axis: i64, block: usize) -> Tidied<Value> {
        let codes = arguments.get(0)?;
        let mut result = self.cast(codes.clone(), Dtype::F32)?;
        for (binary, operand) in
            [(Binary::Sub, arguments.optional(2)), (Binary::Mul, Some(arguments.get(1)?))]
        {
            let Some(operand) = operand else { continue };
            let computed = || Trouble::unsupported("dequantizes with a computed scale");
            let operand = operand.as_constant().ok_or_else(computed)?.cast(Dtype::F32);
            let operand = match (operand.element_count(), codes.as_constant()) {
                (1, _) => operand.reshaped(vec![]),
                (_, Some(codes)) => spread(&operand, &codes.shape, axis, block)?,
                _ => return Err(Trouble::unsupported("dequantizes activations")),
            };
            result =
                self.elementwise(&Op::Binary(binary), vec![result, Value::Constant(operand)])?;
        }
        Ok(result)
    }

    /// Moves a cast, a zero point or a scale from the result of using codes onto the codes.
    pub fn scaled(&mut self, op: &Op, operands: &[Value]) -> Tidied<Option<Value>> {
        let (unscaled, other) = match (op, operands) {
            (Op::Cast(to), [Value::Unscaled(unscaled)]) if to.is_float() => (unscaled, None),
            (Op::Binary(Binary::Sub), [Value::Unscaled(unscaled), Value::Constant(zero)])
                if unscaled.is_lookup() =>
            {
                (unscaled, Some(zero))
            }
            (
                Op::Binary(Binary::Mul),
                [Value::Unscaled(unscaled), Value::Constant(scale)]
                | [Value::Constant(scale), Value::Unscaled(unscaled)],
            ) => (unscaled, Some(scale)),
            _ => return Ok(None),
        };
        let per_column = |other: &Weight| {
            matches!(other.shape[..], [] | [1]) || other.shape == unscaled.codes.shape[1..]
        };
        if !other.is_none_or(per_column) {
            return Ok(None);
        }
        let operands = Vec::from_iter([&unscaled.codes].into_iter().chain(other));
        let codes = self.elementwise_constant(op, &operands)?;
        let is_done = *op == Op::Binary(Binary::Mul) || !is_short(&codes);
        let value = Value::Unscaled(Unscaled { operand: unscaled.operand.clone(), codes });
        Ok(Some(if is_done { Value::Computed(self.computed(value)?) } else { value }))
    }

    /// Applies an operator with a scalar to the whole of a weight, when a dynamic size reads a part.
    pub fn elementwise_prefix(&mut self, op: &Op, operands: &[Value]) -> Tidied<Option<Value>> {
        let [Value::Computed(Computed { view, .. }), scalars @ ..] = operands else {
            return Ok(None);
        };
        let is_weight = matches!(self.algebra[view.term].operation, Operation::Weight(_));
        let Some(whole) = is_weight.then(|| self.algebra.as_weight(&view.distinct())).flatten()
        else {
            return Ok(None);
        };
        let scalars =
            scalars.iter().map(|value| value.as_constant().filter(|w| w.shape.is_empty()));
        let Some(weights) = [Some(&whole)].into_iter().chain(scalars).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        let weight = self.elementwise_constant(op, &weights)?;
        let part = self.algebra.weight(&weight, &view.distinct().layout.shape());
        let result = Value::computed(part.expanded(&view.layout.shape()), weight.dtype);
        Ok(is_short(&weight).then_some(result))
    }
}

/// Whether a constant is a matrix of integer codes that nothing has scaled yet.
pub fn is_unscaled(weight: &Weight) -> bool {
    weight.shape.len() == 2 && weight.stored().iter().all(|stored| !stored.dtype.is_float())
}

/// Shapes the scales or zero points of `DequantizeLinear` so that they broadcast to its codes.
fn spread(values: &Weight, shape: &[usize], axis: i64, block: usize) -> Tidied<Weight> {
    let axis = graph::axis(axis, shape.len())?;
    let misfit = || Trouble::from("its scales do not fit the shape of its codes");
    if block == 0 {
        let mut along = vec![1; shape.len()];
        along[axis] = shape[axis];
        return (values.shape == [shape[axis]]).then(|| values.reshaped(along)).ok_or_else(misfit);
    }
    let mut padded = shape.to_vec();
    padded[axis] = shape[axis].div_ceil(block);
    if values.shape != padded {
        return Err(misfit());
    }
    let block = block.min(shape[axis]);
    padded[axis] *= block;
    let mut steps = values.axes();
    steps.insert(axis + 1, ViewAxis { size: block, stride: 0 });
    let repeated = values.view(0, &steps).reshaped(padded);
    let mut steps = repeated.axes();
    steps[axis].size = shape[axis];
    Ok(repeated.view(0, &steps))
}

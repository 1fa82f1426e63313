//! Constant subgraphs: weights stay recipes over the file's bytes, and the rest is folded.

use itertools::Itertools;

use super::algebra::{Operation, View};
use super::lower::{Arguments, Lowering};
use super::trouble::{Lowered, Trouble};
use super::value::{Computed, Unscaled, Value, fixed};
use crate::graph::{self, Op};
use crate::reference;
use crate::scalar::Binary;
use crate::tensor::{Dtype, Tensor};
use crate::weight::{Recipe, Step, Weight};

/// Shapes and scalars are this small, and are folded at once.
const PLUMBING_ELEMENTS: usize = 8;
/// A longer recipe is folded, which bounds the depth of everything that follows one.
const MOST_RECIPE_STEPS: usize = 64;
/// A constant above this size is taken for a weight without a look at its numbers.
const MOST_MASK_ELEMENTS: usize = 1 << 20;
/// No trained weight is this low, and every mask value in use is.
const MASKING: f64 = -1e4;

/// How many elements may be computed while tidying: room for any real model, but not for a bomb.
pub fn folding_budget(file_bytes: usize) -> usize {
    (1 << 23) + 4 * file_bytes
}

impl Lowering<'_> {
    /// Restates a node of constants without computing it, where that is possible and worthwhile.
    pub fn as_recipes(
        &mut self,
        op: &Op,
        arguments: &Arguments,
        count: usize,
    ) -> Option<Vec<Value>> {
        let mut weights = arguments.0.iter().flatten().filter_map(Value::as_constant);
        let is_plumbing = weights.all(|weight| weight.element_count() <= PLUMBING_ELEMENTS);
        let only_moves = matches!(op, Op::Identity | Op::Expand | Op::Tile);
        if is_plumbing && !only_moves {
            return None;
        }
        let is_short = |value: &Value| {
            value.as_constant().is_some_and(|weight| recipe_steps(weight) <= MOST_RECIPE_STEPS)
        };
        self.restated(op, arguments, count).ok().filter(|results| results.iter().all(is_short))
    }

    pub fn folded(&mut self, op: &Op, arguments: &Arguments, count: usize) -> Lowered<Vec<Value>> {
        let mut inputs = Vec::new();
        for argument in &arguments.0 {
            let weight = argument.as_ref().and_then(Value::as_constant);
            inputs.push(weight.map(|weight| self.evaluated(weight)).transpose()?);
        }
        let mut results = Vec::new();
        for tensor in reference::evaluate(op, &inputs, count)? {
            self.spend(tensor.shape().iter().product())?;
            results.push(Value::Constant(tensor.to_stored().into()));
        }
        Ok(results)
    }

    pub fn evaluated(&mut self, weight: &Weight) -> Lowered<Tensor> {
        self.spend(weight.element_count())?;
        Ok(weight.evaluate())
    }

    fn spend(&mut self, elements: usize) -> Lowered<()> {
        let left = self.folding_budget.checked_sub(elements);
        self.folding_budget = left.ok_or_else(too_much_folding)?;
        Ok(())
    }

    /// The elements of a constant that is small enough to be a mask, if `f64` holds them exactly.
    pub fn numbers(&mut self, weight: &Weight) -> Lowered<Option<Vec<f64>>> {
        if weight.element_count() > MOST_MASK_ELEMENTS {
            return Ok(None);
        }
        Ok(exact_numbers(&self.evaluated(weight)?))
    }

    /// Brings a constant into the algebra: as a number, as a mask to add, or else as a weight.
    pub fn lifted(&mut self, weight: &Weight) -> Lowered<View> {
        let numbers = self.numbers(weight)?.unwrap_or_default();
        let is_mask = numbers.contains(&0.0) && numbers.iter().any(|&number| number <= MASKING);
        let table = match is_mask || numbers.iter().all_equal() {
            true => self.constant_table(&numbers, &weight.shape)?,
            false => None,
        };
        Ok(table
            .unwrap_or_else(|| self.algebra.weight(weight, &super::value::sized(&weight.shape))))
    }

    pub fn elementwise_constant(&mut self, op: &Op, operands: &[&Weight]) -> Lowered<Weight> {
        let shapes = operands.iter().map(|weight| super::value::sized(&weight.shape));
        let shape = fixed(&self.common_shape(shapes)?).expect("constants have fixed shapes");
        let operand = |index: usize| operands[index].broadcast(&shape);
        if operand(0).element_count() > self.folding_budget {
            return Err(too_much_folding());
        }
        let dtype = super::arithmetic::result_type(op, operands.iter().map(|weight| weight.dtype))?;
        let recipe = match *op {
            Op::Cast(to) => return Ok(operands[0].cast(to)),
            Op::Unary(unary) => Recipe::Unary(unary, operand(0)),
            Op::Binary(binary) => {
                let divides = matches!(binary, Binary::Div | Binary::Mod | Binary::Remainder);
                if divides && !dtype.is_float() && self.has_zero(operands[1])? {
                    return Err("it divides an integer by zero".into());
                }
                Recipe::Binary(binary, operand(0), operand(1).cast(operands[0].dtype))
            }
            _ => Recipe::Where(operand(0), operand(1), operand(2)),
        };
        Ok(Weight::new(shape, dtype, recipe))
    }

    /// Applies an operator with a scalar to the whole of a weight, when a dynamic size reads a part.
    pub fn elementwise_prefix(&mut self, op: &Op, operands: &[Value]) -> Lowered<Option<Value>> {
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
        Ok((recipe_steps(&weight) <= MOST_RECIPE_STEPS).then_some(result))
    }

    fn has_zero(&mut self, weight: &Weight) -> Lowered<bool> {
        Ok(matches!(self.evaluated(weight)?, Tensor::Int(all, _) if all.iter().any(|&n| n == 0)))
    }

    /// `(codes - zero) * scale`, with the scale and the zero point repeated over their blocks.
    pub fn dequantize(&mut self, arguments: &Arguments, axis: i64, block: usize) -> Lowered<Value> {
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
    pub fn scaled(&mut self, op: &Op, operands: &[Value]) -> Lowered<Option<Value>> {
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
        if other.is_some_and(|other| other.shape.len() > 1)
            || unscaled.codes.shape[1] == 1 && other.is_some_and(|other| other.element_count() > 1)
        {
            return Ok(None);
        }
        let operands = Vec::from_iter([&unscaled.codes].into_iter().chain(other));
        let codes = self.elementwise_constant(op, &operands)?;
        let is_done = *op == Op::Binary(Binary::Mul) || recipe_steps(&codes) > MOST_RECIPE_STEPS;
        let value = Value::Unscaled(Unscaled { operand: unscaled.operand.clone(), codes });
        Ok(Some(if is_done { Value::Computed(self.computed(value)?) } else { value }))
    }
}

/// Whether a constant is a matrix of integer codes that nothing has scaled yet.
pub fn is_unscaled(weight: &Weight) -> bool {
    weight.shape.len() == 2 && weight.stored().iter().all(|stored| !stored.dtype.is_float())
}

pub fn exact_numbers(tensor: &Tensor) -> Option<Vec<f64>> {
    match tensor {
        Tensor::Float(all) => Some(all.iter().map(|&x| x.into()).collect()),
        Tensor::Int(all, _) => {
            all.iter().map(|&n| (n.unsigned_abs() < 1 << 53).then_some(n as f64)).collect()
        }
    }
}

/// Shapes the scales or zero points of `DequantizeLinear` so that they broadcast to its codes.
fn spread(values: &Weight, shape: &[usize], axis: i64, block: usize) -> Lowered<Weight> {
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
    let mut steps = values.steps();
    steps.insert(axis + 1, Step { size: block, stride: 0 });
    let repeated = values.view(0, &steps).reshaped(padded);
    let mut steps = repeated.steps();
    steps[axis].size = shape[axis];
    Ok(repeated.view(0, &steps))
}

fn recipe_steps(weight: &Weight) -> usize {
    let operands = match &*weight.recipe {
        Recipe::Stored(_) => vec![],
        Recipe::View { source: a, .. } | Recipe::Cast(a) | Recipe::Unary(_, a) => vec![a],
        Recipe::Binary(_, a, b) | Recipe::Gather { table: a, indices: b } => vec![a, b],
        Recipe::Where(a, b, c) => vec![a, b, c],
    };
    1 + operands.into_iter().map(recipe_steps).sum::<usize>()
}

fn too_much_folding() -> Trouble {
    Trouble::new(
        "it computes constants that are far larger than the model's file",
        "store the weights themselves in the file; docs/limits.md has the limit",
    )
}

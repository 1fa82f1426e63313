//! Constant subgraphs: weights stay recipes over the file's bytes, and the rest is folded.

use oneplan_layers::scalar::Binary;
use oneplan_layers::tensor::Tensor;
use oneplan_layers::weight::{Recipe, Weight};

use super::algebra::View;
use super::constant_mask::{Arrangement, ConstantMask};
use super::tidier::{Arguments, Tidier};
use super::trouble::{Tidied, Trouble};
use super::value::{Value, fixed};
use crate::error::Code;
use crate::graph::Op;
use crate::reference;

/// Shapes and scalars are this small, and are folded at once.
const PLUMBING_ELEMENTS: usize = 8;
/// A longer recipe is folded, which bounds the depth of everything that follows one.
const MOST_RECIPE_STEPS: usize = 64;
/// Zero and then numbers this low along an axis are a mask. A bias could be anything higher.
const HIDING: f64 = -1e4;

/// How many elements may be computed while tidying: room for any real model, but not for a bomb.
pub fn folding_budget(file_bytes: usize) -> usize {
    (1 << 23) + 4 * file_bytes
}

impl Tidier<'_> {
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
        let is_recipe = |value: &Value| value.as_constant().is_some_and(is_short);
        self.restated(op, arguments, count).ok().filter(|results| results.iter().all(is_recipe))
    }

    pub fn folded(&mut self, op: &Op, arguments: &Arguments, count: usize) -> Tidied<Vec<Value>> {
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

    pub fn evaluated(&mut self, weight: &Weight) -> Tidied<Tensor> {
        self.spend(weight.element_count())?;
        Ok(weight.evaluate())
    }

    pub fn spend(&mut self, elements: usize) -> Tidied<()> {
        let left = self.folding_budget.checked_sub(elements);
        self.folding_budget = left.ok_or_else(too_much_folding)?;
        Ok(())
    }

    /// A constant as a mask, if it is one.
    pub fn constant_mask(&mut self, weight: &Weight) -> Tidied<Option<ConstantMask>> {
        let identity = weight.identity();
        if let Some((_, known)) = self.constant_masks.get(&identity) {
            return Ok(*known);
        }
        let mask =
            ConstantMask::of(weight, &mut self.scanning_budget).ok_or_else(too_much_folding)?;
        self.constant_masks.insert(identity, (weight.clone(), mask));
        Ok(mask)
    }

    /// Brings a constant into the algebra: as a number, as a mask to add, or else as a weight.
    pub fn lifted(&mut self, weight: &Weight) -> Tidied<View> {
        let is_no_weight = |mask: &ConstantMask| match (mask.arrangement, mask.numbers) {
            (Arrangement::Uniform, _) => true,
            (Arrangement::Causal, [a, b]) => a.max(b) == 0.0,
            (Arrangement::Start(_), [a, b]) => a.max(b) == 0.0 && a.min(b) <= HIDING,
        };
        let shape = super::value::sized(&weight.shape);
        match self.constant_mask(weight)?.filter(is_no_weight) {
            Some(mask) => self.constant_table(mask, &shape),
            None => Ok(self.algebra.weight(weight, &shape)),
        }
    }

    pub fn elementwise_constant(&mut self, op: &Op, operands: &[&Weight]) -> Tidied<Weight> {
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

    fn has_zero(&mut self, weight: &Weight) -> Tidied<bool> {
        Ok(matches!(self.evaluated(weight)?, Tensor::Int(all, _) if all.iter().any(|&n| n == 0)))
    }
}

/// Whether a recipe is short enough to be kept as one.
pub fn is_short(weight: &Weight) -> bool {
    recipe_steps(weight) <= MOST_RECIPE_STEPS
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
        Code::TooLarge,
        "it computes constants that are far larger than the model's file",
        "store the weights themselves in the file; docs/limits.md has the limit",
    )
}

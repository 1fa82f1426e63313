//! Restates a weight's recipe as straight-line code for one element.
//!
//! A part that a GPU could not follow exactly, such as a logarithm or an integer beyond 32 bits,
//! is evaluated here instead and goes into the side file.

use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::{Dtype, Stored, Tensor};
use oneplan_layers::weight::{Recipe, ViewAxis, Weight};

use super::memory::Staging;
use crate::schedule::kernel::{Argument, RecipeOp, RecipeValue};

/// The most instructions in a kernel. Past them, what is left is evaluated here.
const MOST_INSTRUCTIONS: usize = 96;

/// The last instruction gives the element of a matrix.
pub fn follow(matrix: &Weight, staging: &mut Staging) -> Vec<RecipeOp> {
    let mut code = Code { instructions: Vec::new(), staging };
    // Plain, sliced and transposed matrices all come out in one shape, and so share a kernel.
    match matrix.as_slice() {
        Some((source, offset, axes)) => code.viewed(source, offset, &axes, 0),
        None => code.element(matrix, 0),
    };
    code.instructions
}

struct Code<'a> {
    instructions: Vec<RecipeOp>,
    staging: &'a mut Staging,
}

impl Code<'_> {
    fn push(&mut self, instruction: RecipeOp) -> RecipeValue {
        self.instructions.push(instruction);
        self.instructions.len()
    }

    fn element(&mut self, weight: &Weight, index: RecipeValue) -> RecipeValue {
        if self.instructions.len() > MOST_INSTRUCTIONS || !is_exact(weight) {
            return self.read(&weight.evaluate().to_stored(), 0, index);
        }
        let mut compute = |operator: String, operands: &[&Weight]| {
            let of = operands.iter().map(|operand| self.element(operand, index)).collect();
            let is_float = operands.iter().any(|operand| operand.dtype.is_float());
            self.push(RecipeOp::Compute { operator, of, is_float })
        };
        let of = match &*weight.recipe {
            Recipe::Unary(op, x) => compute(format!("{op:?}"), &[x]),
            Recipe::Binary(op, a, b) => compute(format!("{op:?}"), &[a, b]),
            Recipe::Where(condition, a, b) => compute("Where".into(), &[condition, a, b]),
            Recipe::Cast(x) => self.element(x, index),
            Recipe::Stored(stored) => return self.read(stored, 0, index),
            Recipe::View { source, offset, axes } => {
                return self.viewed(source, *offset, axes, index);
            }
            Recipe::Gather { table, indices } => {
                let index = self.element(indices, index);
                return self.element(table, index);
            }
        };
        self.push(RecipeOp::Cast { of, to: weight.dtype.into() })
    }

    fn viewed(
        &mut self,
        source: &Weight,
        offset: usize,
        axes: &[ViewAxis],
        index: RecipeValue,
    ) -> RecipeValue {
        let digits = axes.iter().map(|axis| [axis.size.into(), axis.stride.into()]).collect();
        match &*source.recipe {
            // Folding the offset into the address saves the plan a number.
            Recipe::Stored(stored) if stored.dtype.bits() >= 8 && is_exact(source) => {
                let index = self.push(RecipeOp::Locate { index, offset: 0.into(), digits });
                self.read(stored, offset * stored.dtype.bits() / 8, index)
            }
            _ => {
                let index = self.push(RecipeOp::Locate { index, offset: offset.into(), digits });
                self.element(source, index)
            }
        }
    }

    fn read(&mut self, stored: &Stored, skipped_bytes: usize, index: RecipeValue) -> RecipeValue {
        if stored.element_count() == 1 {
            let bits = match stored.decode() {
                Tensor::Float(floats) => floats.sum().to_bits(),
                Tensor::Int(ints, _) => ints.sum() as u32,
            };
            return self.push(RecipeOp::Constant {
                bits: Argument::Number(bits),
                to: stored.dtype.into(),
            });
        }
        if stored.dtype == Dtype::F64 {
            return self.read(&stored.decode().to_stored(), skipped_bytes / 2, index);
        }
        let region = self.staging.find(stored);
        let (pages, byte) =
            (region.pages().map(Argument::Page).collect(), region.offset + skipped_bytes);
        self.push(RecipeOp::Read { index, pages, byte: byte.into(), stored: stored.dtype.into() })
    }
}

/// Whether a GPU gets the recipe's last operation right, given exact operands.
fn is_exact(weight: &Weight) -> bool {
    use Unary::{Abs, Ceil, Floor, Neg, Not, Relu, Round};
    let operands_fit = |operands: &[&Weight]| operands.iter().all(|x| fits_32_bits(x));
    match &*weight.recipe {
        Recipe::Unary(op, x) => {
            matches!(op, Abs | Ceil | Floor | Neg | Not | Relu | Round) && operands_fit(&[x])
        }
        Recipe::Binary(op, a, b) => *op != Binary::Pow && operands_fit(&[a, b]),
        Recipe::Where(_, a, b) => operands_fit(&[a, b]),
        Recipe::Cast(x) => operands_fit(&[x]),
        Recipe::Stored(_) | Recipe::View { .. } | Recipe::Gather { .. } => true,
    }
}

fn fits_32_bits(weight: &Weight) -> bool {
    match &*weight.recipe {
        _ if !matches!(weight.dtype, Dtype::U32 | Dtype::I64 | Dtype::U64) => true,
        Recipe::View { source, .. } | Recipe::Gather { table: source, .. } => fits_32_bits(source),
        Recipe::Cast(x)
            if x.dtype.bits() < 32 && weight.dtype == Dtype::I64 && !x.dtype.is_float() =>
        {
            true
        }
        _ => match weight.evaluate() {
            Tensor::Int(ints, _) => ints.iter().all(|&int| i32::try_from(int).is_ok()),
            Tensor::Float(_) => true,
        },
    }
}

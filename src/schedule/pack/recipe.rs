//! Restates a weight's recipe as straight-line code for one element.
//!
//! A part that a GPU could not follow exactly, such as a logarithm or an integer beyond 32 bits,
//! is evaluated here instead and goes into the side file.

use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::{Dtype, Stored, Tensor};
use oneplan_layers::weight::{Recipe, ViewAxis, Weight};
use serde::Serialize;

use super::load::as_slice;
use super::memory::Staging;
use crate::schedule::kernel::Slot;

/// The most instructions in a kernel. Past them, what is left is evaluated here.
const MOST_INSTRUCTIONS: usize = 96;

/// The number of an earlier instruction, counted from 1. Number 0 is the element's index.
type Register = usize;

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Instruction {
    /// The index into a view's source. Each digit is its size and its stride.
    Locate {
        index: Register,
        offset: Slot,
        digits: Vec<[Slot; 2]>,
    },
    Read {
        index: Register,
        pages: Vec<Slot>,
        byte: Slot,
        stored: Type,
    },
    Constant {
        bits: Slot,
        to: Type,
    },
    Cast {
        of: Register,
        to: Type,
    },
    /// An operator on floats or on integers. Its result goes through a cast.
    Compute {
        operator: String,
        of: Vec<Register>,
        is_float: bool,
    },
}

/// Floats compute as `f32`, and integers as `i32`.
#[derive(Debug, Serialize)]
pub struct Type {
    name: String,
    bits: usize,
    is_float: bool,
    is_signed: bool,
}

impl From<Dtype> for Type {
    fn from(dtype: Dtype) -> Self {
        let (is_float, is_signed) = (dtype.is_float(), dtype.is_signed_integer());
        Self { name: format!("{dtype:?}"), bits: dtype.bits(), is_float, is_signed }
    }
}

/// The last instruction gives the element of a matrix.
pub fn follow(matrix: &Weight, staging: &mut Staging) -> Vec<Instruction> {
    let mut code = Code { instructions: Vec::new(), staging };
    // Plain, sliced and transposed matrices all come out in one shape, and so share a kernel.
    match as_slice(matrix) {
        Some((source, offset, axes)) => code.viewed(source, offset, &axes, 0),
        None => code.element(matrix, 0),
    };
    code.instructions
}

struct Code<'a> {
    instructions: Vec<Instruction>,
    staging: &'a mut Staging,
}

impl Code<'_> {
    fn push(&mut self, instruction: Instruction) -> Register {
        self.instructions.push(instruction);
        self.instructions.len()
    }

    fn element(&mut self, weight: &Weight, index: Register) -> Register {
        if self.instructions.len() > MOST_INSTRUCTIONS || !is_exact(weight) {
            return self.read(&weight.evaluate().to_stored(), 0, index);
        }
        let mut compute = |operator: String, operands: &[&Weight]| {
            let of = operands.iter().map(|operand| self.element(operand, index)).collect();
            let is_float = operands.iter().any(|operand| operand.dtype.is_float());
            self.push(Instruction::Compute { operator, of, is_float })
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
        self.push(Instruction::Cast { of, to: weight.dtype.into() })
    }

    fn viewed(
        &mut self,
        source: &Weight,
        offset: usize,
        axes: &[ViewAxis],
        index: Register,
    ) -> Register {
        let digits = axes.iter().map(|axis| [axis.size.into(), axis.stride.into()]).collect();
        match &*source.recipe {
            // Folding the offset into the address saves the plan a number.
            Recipe::Stored(stored) if stored.dtype.bits() >= 8 && is_exact(source) => {
                let index = self.push(Instruction::Locate { index, offset: 0.into(), digits });
                self.read(stored, offset * stored.dtype.bits() / 8, index)
            }
            _ => {
                let index = self.push(Instruction::Locate { index, offset: offset.into(), digits });
                self.element(source, index)
            }
        }
    }

    fn read(&mut self, stored: &Stored, skipped_bytes: usize, index: Register) -> Register {
        if stored.element_count() == 1 {
            let bits = match stored.decode() {
                Tensor::Float(floats) => floats.sum().to_bits(),
                Tensor::Int(ints, _) => ints.sum() as u32,
            };
            return self
                .push(Instruction::Constant { bits: Slot::Number(bits), to: stored.dtype.into() });
        }
        if stored.dtype == Dtype::F64 {
            return self.read(&stored.decode().to_stored(), skipped_bytes / 2, index);
        }
        let region = self.staging.find(stored);
        let (pages, byte) =
            (region.pages().map(Slot::Page).collect(), region.offset + skipped_bytes);
        self.push(Instruction::Read {
            index,
            pages,
            byte: byte.into(),
            stored: stored.dtype.into(),
        })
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

//! Weights as recipes over stored tensors, so that they stay in the model's own file.
//!
//! A recipe says how to compute any one element from its row-major index. The compiler can follow
//! it on the CPU, and a kernel can follow it on the GPU when the plan loads.

mod evaluate;
mod quantized;
mod substitute;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;

pub use quantized::Quantized;
pub(crate) use quantized::gcd;

use crate::scalar::{Binary, Unary};
use crate::tensor::{Dtype, Stored};

/// A constant tensor. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Weight {
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    pub recipe: Arc<Recipe>,
}

/// The operands of an element-wise recipe all have as many elements as its result.
#[derive(Debug)]
pub enum Recipe {
    Stored(Stored),
    /// Element `i` is element `offset + sum(digit * stride)` of `source`, where the digits spell
    /// `i` in the mixed radix of `steps`, most significant first.
    View {
        source: Weight,
        offset: usize,
        steps: Vec<Step>,
    },
    /// Converts to the weight's own type.
    Cast(Weight),
    Unary(Unary, Weight),
    Binary(Binary, Weight, Weight),
    /// Condition, then, otherwise.
    Where(Weight, Weight, Weight),
    /// Element `i` is element `indices[i]` of `table`. Every index is in range.
    Gather {
        table: Weight,
        indices: Weight,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub size: usize,
    pub stride: usize,
}

impl From<Stored> for Weight {
    fn from(stored: Stored) -> Self {
        Self::new(stored.shape.clone(), stored.dtype, Recipe::Stored(stored))
    }
}

impl Weight {
    pub fn new(shape: Vec<usize>, dtype: Dtype, recipe: Recipe) -> Self {
        Self { shape, dtype, recipe: Arc::new(recipe) }
    }

    pub fn element_count(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// The same elements in the same order, under another shape.
    pub fn reshaped(&self, shape: Vec<usize>) -> Self {
        Self { shape, ..self.clone() }
    }

    /// A strided view with one axis per step. A view of a view becomes one view where it can.
    pub fn view(&self, offset: usize, steps: &[Step]) -> Self {
        let shape = steps.iter().map(|step| step.size).collect();
        let steps = merged(steps);
        if offset == 0 && steps == merged(&[Step { size: self.element_count(), stride: 1 }]) {
            return self.reshaped(shape);
        }
        if let Recipe::View { source, offset: base, steps: inner } = &*self.recipe
            && let Some((offset, steps)) = composed(inner, offset, &steps)
        {
            return source.view(base + offset, &steps).reshaped(shape);
        }
        Self::new(shape, self.dtype, Recipe::View { source: self.clone(), offset, steps })
    }

    /// Whether both are matrices of floats, and the rows of one are the columns of the other.
    pub fn is_transpose_of(&self, other: &Self) -> bool {
        let steps: Vec<_> = other.steps().into_iter().rev().collect();
        let turned = other.view(0, &steps);
        self.shape.len() == 2 && self.shape == turned.shape && self.floats() == turned.floats()
    }

    /// The steps that walk this weight as it is.
    pub fn steps(&self) -> Vec<Step> {
        let step =
            |axis| Step { size: self.shape[axis], stride: self.shape[axis + 1..].iter().product() };
        (0..self.shape.len()).map(step).collect()
    }

    /// Repeats the weight along new leading axes and axes of length 1, as NumPy does.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let mut steps: Vec<_> = shape.iter().map(|&size| Step { size, stride: 0 }).collect();
        for (step, own) in steps.iter_mut().rev().zip(self.steps().into_iter().rev()) {
            if own.size == step.size {
                *step = own;
            }
        }
        self.view(0, &steps)
    }

    /// Applies an arithmetic operator to this weight and another that broadcasts to its shape.
    pub fn combined(&self, op: Binary, other: &Self) -> Self {
        let recipe = Recipe::Binary(op, self.clone(), other.broadcast(&self.shape));
        Self::new(self.shape.clone(), self.dtype, recipe)
    }

    pub fn cast(&self, dtype: Dtype) -> Self {
        if dtype == self.dtype {
            return self.clone();
        }
        Self::new(self.shape.clone(), dtype, Recipe::Cast(self.clone()))
    }
}

/// The same walk in the fewest steps.
fn merged(steps: &[Step]) -> Vec<Step> {
    let mut merged: Vec<Step> = Vec::new();
    for &step in steps.iter().filter(|step| step.size != 1) {
        match merged.last_mut() {
            Some(last) if last.stride == step.size * step.stride => {
                *last = Step { size: last.size * step.size, stride: step.stride };
            }
            _ => merged.push(step),
        }
    }
    merged
}

/// Restates a walk over the view `inner` as a walk over that view's source. This is possible
/// when the walk never carries from one of the view's digits into the next.
fn composed(inner: &[Step], offset: usize, outer: &[Step]) -> Option<(usize, Vec<Step>)> {
    let unit = |digit: usize| inner[digit + 1..].iter().map(|step| step.size).product::<usize>();
    let start = |digit: usize| offset.checked_div(unit(digit))?.checked_rem(inner[digit].size);
    let mut reach = (0..inner.len()).map(start).collect::<Option<Vec<_>>>()?;
    let offset = reach.iter().zip(inner).map(|(digit, step)| digit * step.stride).sum();

    let mut steps = Vec::new();
    let mut pending = outer.to_vec();
    while let Some(Step { size, stride }) = pending.pop() {
        if stride == 0 || size == 0 {
            steps.push(Step { size, stride });
            continue;
        }
        let digit = (0..inner.len()).find(|&digit| unit(digit) <= stride)?;
        let hop = stride.is_multiple_of(unit(digit)).then(|| stride / unit(digit))?;
        let room = inner[digit].size / hop;
        let splits = room > 1 && size > room && size.is_multiple_of(room);
        let taken = if splits { room } else { size };
        if splits {
            pending.push(Step { size: size / room, stride: stride * room });
        }
        reach[digit] += (taken - 1) * hop;
        steps.push(Step { size: taken, stride: hop * inner[digit].stride });
    }
    steps.reverse();
    reach.iter().zip(inner).all(|(&digit, step)| digit < step.size).then_some((offset, steps))
}

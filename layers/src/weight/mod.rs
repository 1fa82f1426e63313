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

pub use quantized::{Quantized, gcd};
pub use walk::walk;

use crate::scalar::{Binary, Unary};
use crate::tensor::{Dtype, Stored};

/// A constant tensor. Cloning is cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Weight {
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    pub recipe: Arc<Recipe>,
}

/// The operands of an element-wise recipe all have as many elements as its result.
#[derive(Debug, PartialEq)]
pub enum Recipe {
    Stored(Stored),
    /// Element `i` is element `offset + sum(digit * stride)` of `source`, where the digits spell
    /// `i` in the mixed radix of `axes`, most significant first.
    View {
        source: Weight,
        offset: usize,
        axes: Vec<ViewAxis>,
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
pub struct ViewAxis {
    pub size: usize,
    pub stride: usize,
}

impl Recipe {
    pub fn operands(&self) -> Vec<&Weight> {
        match self {
            Self::Stored(_) => Vec::new(),
            Self::View { source: x, .. } | Self::Cast(x) | Self::Unary(_, x) => vec![x],
            Self::Binary(_, a, b) | Self::Gather { table: a, indices: b } => vec![a, b],
            Self::Where(condition, then, otherwise) => vec![condition, then, otherwise],
        }
    }
}

impl From<Stored> for Weight {
    fn from(stored: Stored) -> Self {
        Self::new(stored.shape.clone(), stored.dtype, Recipe::Stored(stored))
    }
}

/// A recipe's address and a shape, which tell a weight from others for as long as it lives.
pub type Identity = (*const Recipe, Vec<usize>);

impl Weight {
    pub fn new(shape: Vec<usize>, dtype: Dtype, recipe: Recipe) -> Self {
        Self { shape, dtype, recipe: Arc::new(recipe) }
    }

    pub fn element_count(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// The stored tensors that the recipe reads, once for each time that it names them.
    pub fn stored(&self) -> Vec<&Stored> {
        match &*self.recipe {
            Recipe::Stored(stored) => vec![stored],
            recipe => recipe.operands().into_iter().flat_map(Self::stored).collect(),
        }
    }

    /// The same elements in the same order, under another shape.
    pub fn reshaped(&self, shape: Vec<usize>) -> Self {
        Self { shape, ..self.clone() }
    }

    /// A strided view along these axes. A view of a view becomes one view where it can.
    pub fn view(&self, offset: usize, axes: &[ViewAxis]) -> Self {
        let shape = axes.iter().map(|axis| axis.size).collect();
        let axes = merged(axes);
        if offset == 0 && axes == merged(&[ViewAxis { size: self.element_count(), stride: 1 }]) {
            return self.reshaped(shape);
        }
        if let Recipe::View { source, offset: base, axes: inner } = &*self.recipe
            && let Some((offset, axes)) = composed(inner, offset, &axes)
        {
            return source.view(base + offset, &axes).reshaped(shape);
        }
        Self::new(shape, self.dtype, Recipe::View { source: self.clone(), offset, axes })
    }

    /// A matrix as a source, an offset, and the two axes that walk it.
    pub fn as_slice(&self) -> Option<(&Self, usize, [ViewAxis; 2])> {
        let &[rows, columns] = &self.shape[..] else { return None };
        let slice = |source, offset, down, stride| {
            Some((
                source,
                offset,
                [ViewAxis { size: rows, stride: down }, ViewAxis { size: columns, stride }],
            ))
        };
        let Recipe::View { source, offset, axes } = &*self.recipe else {
            return slice(self, 0, columns, 1);
        };
        match axes[..] {
            [only] => slice(source, *offset, columns * only.stride, only.stride),
            [down, across] if across.size == columns => {
                slice(source, *offset, down.stride, across.stride)
            }
            _ => None,
        }
    }

    /// Whether both are matrices of floats, and the rows of one are the columns of the other.
    pub fn is_transpose_of(&self, other: &Self) -> bool {
        let axes: Vec<_> = other.axes().into_iter().rev().collect();
        let turned = other.view(0, &axes);
        self.shape.len() == 2 && self.shape == turned.shape && self.floats() == turned.floats()
    }

    /// Whether it only rearranges a tensor of 16-bit floats.
    pub fn is_stored_as_half(&self) -> bool {
        match &*self.recipe {
            Recipe::Stored(stored) => stored.dtype == Dtype::F16,
            Recipe::View { source, .. } | Recipe::Cast(source) => source.is_stored_as_half(),
            Recipe::Gather { table, .. } => table.is_stored_as_half(),
            _ => false,
        }
    }

    pub fn identity(&self) -> Identity {
        (Arc::as_ptr(&self.recipe), self.shape.clone())
    }

    /// The axes that walk this weight as it is.
    pub fn axes(&self) -> Vec<ViewAxis> {
        let axis =
            |at| ViewAxis { size: self.shape[at], stride: self.shape[at + 1..].iter().product() };
        (0..self.shape.len()).map(axis).collect()
    }

    /// Repeats the weight along new leading axes and axes of length 1, as NumPy does.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let mut axes: Vec<_> = shape.iter().map(|&size| ViewAxis { size, stride: 0 }).collect();
        for (axis, own) in axes.iter_mut().rev().zip(self.axes().into_iter().rev()) {
            if own.size == axis.size {
                *axis = own;
            }
        }
        self.view(0, &axes)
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

/// The same walk in the fewest axes.
fn merged(axes: &[ViewAxis]) -> Vec<ViewAxis> {
    let mut merged: Vec<ViewAxis> = Vec::new();
    for &axis in axes.iter().filter(|axis| axis.size != 1) {
        match merged.last_mut() {
            Some(last) if last.stride == axis.size * axis.stride => {
                *last = ViewAxis { size: last.size * axis.size, stride: axis.stride };
            }
            _ => merged.push(axis),
        }
    }
    merged
}

/// Restates a walk over the view `inner` as a walk over that view's source. This is possible
/// when the walk never carries from one of the view's digits into the next.
fn composed(
    inner: &[ViewAxis],
    offset: usize,
    outer: &[ViewAxis],
) -> Option<(usize, Vec<ViewAxis>)> {
    let unit = |digit: usize| inner[digit + 1..].iter().map(|axis| axis.size).product::<usize>();
    let start = |digit: usize| offset.checked_div(unit(digit))?.checked_rem(inner[digit].size);
    let mut reach = (0..inner.len()).map(start).collect::<Option<Vec<_>>>()?;
    let offset = reach.iter().zip(inner).map(|(digit, axis)| digit * axis.stride).sum();

    let mut axes = Vec::new();
    let mut pending = outer.to_vec();
    while let Some(ViewAxis { size, stride }) = pending.pop() {
        if stride == 0 || size == 0 {
            axes.push(ViewAxis { size, stride });
            continue;
        }
        let digit = (0..inner.len()).find(|&digit| unit(digit) <= stride)?;
        let hop = stride.is_multiple_of(unit(digit)).then(|| stride / unit(digit))?;
        let room = inner[digit].size / hop;
        let splits = room > 1 && size > room && size.is_multiple_of(room);
        let taken = if splits { room } else { size };
        if splits {
            pending.push(ViewAxis { size: size / room, stride: stride * room });
        }
        reach[digit] += (taken - 1) * hop;
        axes.push(ViewAxis { size: taken, stride: hop * inner[digit].stride });
    }
    axes.reverse();
    reach.iter().zip(inner).all(|(&digit, axis)| digit < axis.size).then_some((offset, axes))
}

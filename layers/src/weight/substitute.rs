//! Restates a recipe over other tensors.

use std::convert::Infallible;

use super::{Recipe, Weight};
use crate::tensor::Stored;

impl Weight {
    /// This weight as it would be if the stored tensor `name` held the elements of `other`.
    pub fn substituted(&self, name: &str, other: &Self) -> Self {
        self.with_stored(&|stored| {
            let is_it = *stored.name == *name && stored.element_count() == other.element_count();
            if is_it { other.clone() } else { stored.clone().into() }
        })
    }

    /// This weight with each stored tensor replaced by a weight of as many elements.
    pub fn with_stored(&self, replace: &dyn Fn(&Stored) -> Self) -> Self {
        let Ok(weight) = self.try_with_stored::<Infallible>(&|stored| Ok(replace(stored)));
        weight
    }

    pub fn try_with_stored<E>(
        &self,
        replace: &dyn Fn(&Stored) -> Result<Self, E>,
    ) -> Result<Self, E> {
        let of = |operand: &Self| operand.try_with_stored(replace);
        let recipe = match &*self.recipe {
            Recipe::Stored(stored) => return Ok(replace(stored)?.reshaped(self.shape.clone())),
            Recipe::View { source, offset, axes } => {
                return Ok(of(source)?.view(*offset, axes).reshaped(self.shape.clone()));
            }
            Recipe::Cast(x) => Recipe::Cast(of(x)?),
            Recipe::Unary(op, x) => Recipe::Unary(*op, of(x)?),
            Recipe::Binary(op, a, b) => Recipe::Binary(*op, of(a)?, of(b)?),
            Recipe::Where(condition, a, b) => Recipe::Where(of(condition)?, of(a)?, of(b)?),
            Recipe::Gather { table, indices } => {
                Recipe::Gather { table: of(table)?, indices: of(indices)? }
            }
        };
        Ok(Self::new(self.shape.clone(), self.dtype, recipe))
    }
}

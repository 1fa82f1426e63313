//! Restates a recipe over another tensor.

use super::{Recipe, Weight};

impl Weight {
    /// This weight as it would be if the stored tensor `name` held the elements of `other`.
    pub fn substituted(&self, name: &str, other: &Self) -> Self {
        let of = |operand: &Self| operand.substituted(name, other);
        let recipe = match &*self.recipe {
            Recipe::Stored(stored) => {
                let is_it =
                    *stored.name == *name && stored.element_count() == other.element_count();
                return if is_it { other.reshaped(self.shape.clone()) } else { self.clone() };
            }
            Recipe::View { source, offset, axes } => {
                return of(source).view(*offset, axes).reshaped(self.shape.clone());
            }
            Recipe::Cast(x) => Recipe::Cast(of(x)),
            Recipe::Unary(op, x) => Recipe::Unary(*op, of(x)),
            Recipe::Binary(op, a, b) => Recipe::Binary(*op, of(a), of(b)),
            Recipe::Where(condition, a, b) => Recipe::Where(of(condition), of(a), of(b)),
            Recipe::Gather { table, indices } => {
                Recipe::Gather { table: of(table), indices: of(indices) }
            }
        };
        Self::new(self.shape.clone(), self.dtype, recipe)
    }
}

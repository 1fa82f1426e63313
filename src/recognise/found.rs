//! A match, whole or begun.

use std::collections::BTreeMap;

use oneplan_layers::size::Size;

use super::pattern::{Expr, Pattern};
use super::product::Coefficient;
use super::slots::Binding;
use crate::tidy::TermId;

/// What a pattern's names stand for at one place in a model.
#[derive(Clone, Debug)]
pub struct Match<'p> {
    pub pattern: &'p Pattern,
    pub form: &'p Expr,
    pub slots: BTreeMap<&'p str, Binding>,
    pub axes: BTreeMap<&'p str, Size>,
    /// The terms that the pattern accounts for.
    pub covered: Vec<TermId>,
    /// How many operators and slots of the pattern have been found.
    pub progress: usize,
    /// The numbers of the innermost product, as far as it has been matched.
    pub coefficient: Coefficient<'p>,
}

impl Match<'_> {
    /// The terms that it takes for the results of other layers.
    pub fn tensors(&self) -> impl Iterator<Item = TermId> {
        self.slots.values().filter_map(|binding| match binding {
            Binding::Tensor { term, .. } => Some(*term),
            _ => None,
        })
    }
}

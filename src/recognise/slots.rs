//! What a pattern's slots accept. This is where axes are checked by identity, never by size.

use std::sync::Arc;

use oneplan_layers::InputId;
use oneplan_layers::size::Size;
use oneplan_layers::weight::Weight;

use super::mask::{MaskTable, RowTest};
use super::pattern::{Class, Pattern, Slot};
use super::product::MOST_NUMBER;
use crate::tidy::{Algebra, AxisKind, Layout, Operation, TermId, View, extent, merged};

/// The name of each dimension of the views being matched. An inner sum may reuse a name.
#[derive(Clone)]
pub struct Scope<'p>(pub Vec<&'p str>);

#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    Tensor { term: TermId, is_shared: bool },
    Weight(SameWeight),
    Mask(MaskTable),
    Input(InputId),
    Number(f32),
    Other(TermId),
}

impl Binding {
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Tensor { is_shared: true, .. })
    }
}

/// Compares by identity: a view that is built twice counts as two weights.
#[derive(Clone, Debug)]
pub struct SameWeight(pub Weight);

impl PartialEq for SameWeight {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.recipe, &other.0.recipe) && self.0.shape == other.0.shape
    }
}

pub enum Misfit {
    Kind,
    Axes,
}

impl Scope<'_> {
    /// The view with just these dimensions, in this order, if it repeats along all the others.
    pub fn select<'a>(&self, view: &View, axes: impl IntoIterator<Item = &'a str>) -> Option<View> {
        let dim = |axis| self.0.iter().rposition(|name| *name == axis);
        let dims = axes.into_iter().map(dim).collect::<Option<Vec<_>>>()?;
        let ignores_others = (0..self.0.len()).all(|d| dims.contains(&d) || view.layout.repeats(d));
        ignores_others.then(|| View { term: view.term, layout: view.layout.permuted(&dims) })
    }
}

pub fn bind(
    algebra: &Algebra,
    slot: &Slot,
    view: &View,
    scope: &Scope,
    pattern: &Pattern,
) -> Result<Binding, Misfit> {
    let selected = || scope.select(view, slot.axes.iter().map(String::as_str)).ok_or(Misfit::Axes);
    let (operation, number) = (&algebra[view.term].operation, algebra.as_number(view.term));
    match (slot.class, operation) {
        (Some(Class::Number), _) => number.map(|n| Binding::Number(n as f32)).ok_or(Misfit::Kind),
        // As a weight, a number that no product may gather would still end up inside one.
        (Some(Class::Weight), _) if number.is_some_and(|n| n.abs() > MOST_NUMBER) => {
            Err(Misfit::Kind)
        }
        (Some(Class::Weight), _)
            if number.is_some() || matches!(operation, Operation::Weight(_)) =>
        {
            let weight = algebra.as_weight(&selected()?).ok_or(Misfit::Axes)?;
            weight
                .dtype
                .is_float()
                .then_some(Binding::Weight(SameWeight(weight)))
                .ok_or(Misfit::Kind)
        }
        (Some(Class::Input), Operation::Input(input)) => {
            algebra.is_whole(&selected()?).then_some(Binding::Input(*input)).ok_or(Misfit::Axes)
        }
        (Some(Class::Mask), Operation::Table(entries)) if number.is_none() => {
            let tests =
                algebra.operands(&selected()?).into_iter().map(|test| row_test(algebra, &test));
            let tests = tests.collect::<Option<_>>().ok_or(Misfit::Axes)?;
            Ok(Binding::Mask(MaskTable {
                tests,
                entries: entries.iter().map(|n| n.0 as f32).collect(),
            }))
        }
        (Some(Class::Tensor), _) if is_layer_result(operation) => {
            let view = selected()?;
            let rows = slot.axes.partition_point(|axis| pattern.rows.contains(axis));
            let features = extent(&view.layout.dims[rows..].concat());
            let is_shared =
                sharing(algebra, &view).filter(|_| features == width(algebra, view.term));
            Ok(Binding::Tensor { term: view.term, is_shared: is_shared.ok_or(Misfit::Axes)? })
        }
        (Some(Class::Other), _) if !matches!(operation, Operation::Table(_)) => {
            Ok(Binding::Other(view.term))
        }
        _ => Err(Misfit::Kind),
    }
}

pub fn width(algebra: &Algebra, term: TermId) -> Size {
    let features = algebra[term].axes.iter().filter(|axis| axis.kind == AxisKind::Feature);
    features.map(|axis| &axis.size).product()
}

pub fn is_layer_result(operation: &Operation) -> bool {
    use Operation::{Extent, Input, Table, Weight};
    !matches!(operation, Input(_) | Weight(_) | Table(_) | Extent(_))
}

/// Whether a view reads its term in order once (`false`), or again and again (`true`).
fn sharing(algebra: &Algebra, view: &View) -> Option<bool> {
    let mut rest = view.clone();
    let first = rest.layout.dims.first_mut()?;
    let is_shared = first.first().is_some_and(|digit| digit.place.is_none());
    if is_shared {
        first.remove(0);
    }
    algebra.is_whole(&rest).then_some(is_shared)
}

/// Restates a test in terms of the index of a row. In a mask of groups, queries and keys, that is
/// the key's row, and only the order of positions may depend on the query.
fn row_test(algebra: &Algebra, view: &View) -> Option<RowTest> {
    if view.layout.dims.len() == 3 {
        let scope = Scope(vec!["group", "query", "key"]);
        if algebra[view.term].operation != Operation::NotAfter {
            return row_test(algebra, &scope.select(view, ["group", "key"])?);
        }
        let is_along = |(position, axis)| {
            scope.select(position, [axis]).is_some_and(|along| algebra.is_whole(&along))
        };
        return algebra
            .operands(view)
            .iter()
            .zip(["key", "query"])
            .all(is_along)
            .then_some(RowTest::Causal);
    }
    if let Operation::Passes(input, test) = algebra[view.term].operation {
        return Some(RowTest::Passes { input, test, is_shared: sharing(algebra, view)? });
    }
    (algebra[view.term].operation == Operation::Starts).then_some(())?;
    let mut digits = merged(view.layout.digits());
    digits.drain(..digits.iter().position(|digit| digit.place.is_some())?);
    let period = extent(&digits);
    let run = View { term: view.term, layout: Layout { dims: vec![digits] } };
    algebra.is_whole(&run).then_some(RowTest::Starts { period })
}

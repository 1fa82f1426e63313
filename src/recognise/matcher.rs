//! The one matcher. It walks a pattern and the algebra together, with a dimension per named axis.
//!
//! It knows that sums, products and maxima commute, that products associate, and that a number
//! moves freely through a product or a summation. Everything else must be the same.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use oneplan_layers::Function;

use super::found::Match;
use super::miss::{Miss, Misses, describe};
use super::pattern::{Class, Expr, Pattern, Runner, Slot, operation_of};
use super::product::factorings;
use super::slots::{Binding, Misfit, Scope, bind};
use crate::tidy::{Algebra, AxisKind, Layout, Operation, TermId, View, extent};

pub struct Matcher<'a, 'p> {
    algebra: &'a Algebra,
    misses: Misses<'a, 'p>,
}

/// More axes than any layer's result has. Each one more multiplies the ways to try a pattern.
const MOST_AXES: usize = 8;

/// The match that accounts for the most, and the attempt that came nearest without matching.
///
/// Among equals the pattern with fewer feature axes wins, and the library has no other ties. Within
/// a pattern, a match that shares nothing wins: seven queries of one context, not seven cases that
/// share a context.
pub fn best_match<'p>(
    algebra: &Algebra,
    patterns: impl IntoIterator<Item = &'p Pattern>,
    term: TermId,
) -> (Option<Match<'p>>, Option<Miss<'p>>) {
    if algebra[term].axes.len() > MOST_AXES {
        return (None, None);
    }
    let mut matcher = Matcher { algebra, misses: Misses { algebra, closest: None } };
    let mut matches = Vec::new();
    for pattern in patterns {
        for layout in divisions(algebra, pattern, term) {
            let names = Vec::from_iter(pattern.axes.iter().map(String::as_str));
            let axes = BTreeMap::from_iter(names.iter().copied().zip(layout.shape()));
            let view = View { term, layout };
            for form in &pattern.forms {
                let (slots, covered, coefficient) = Default::default();
                let axes = axes.clone();
                let start = Match { pattern, form, slots, axes, covered, progress: 0, coefficient };
                matches.extend(matcher.expr(form, &view, &Scope(names.clone()), start));
            }
        }
    }
    // A pattern that is all coefficient matches any term, as 1 times itself.
    matches.retain(|found| !found.covered.is_empty());
    let shares = |found: &Match| found.slots.values().any(Binding::is_shared);
    let rank =
        |found: &Match| (Reverse(found.progress), found.pattern.features.len(), shares(found));
    (matches.into_iter().min_by_key(rank), matcher.misses.closest)
}

/// Every way to share out a term's axes, in order, among the axes of a pattern's result.
fn divisions(algebra: &Algebra, pattern: &Pattern, term: TermId) -> Vec<Layout> {
    let digits = algebra.whole(term).layout.dims.concat();
    let is_row = |axis: usize| algebra[term].axes[axis].kind != AxisKind::Feature;
    let owners = (0..pattern.axes.len()).combinations_with_replacement(digits.len());
    let fits = |owners: &Vec<usize>| {
        let owner_is_row = owners.iter().map(|&owner| pattern.rows.contains(&pattern.axes[owner]));
        owner_is_row.eq((0..digits.len()).map(is_row))
    };
    let layout = |owners: Vec<usize>| {
        let mut dims = vec![Vec::new(); pattern.axes.len()];
        owners.into_iter().zip(&digits).for_each(|(owner, digit)| dims[owner].push(digit.clone()));
        Layout { dims }
    };
    owners.filter(fits).map(layout).collect()
}

impl<'p> Matcher<'_, 'p> {
    /// Every way to extend a match so that `expr` equals `view`.
    fn expr(
        &mut self,
        expr: &'p Expr,
        view: &View,
        scope: &Scope<'p>,
        so_far: Match<'p>,
    ) -> Vec<Match<'p>> {
        match expr {
            Expr::Slot(slot) => Vec::from_iter(self.slot(slot, view, scope, so_far)),
            Expr::Literal(number) if self.is_number(view, *number) => {
                vec![so_far]
            }
            Expr::Literal(number) => {
                Vec::from_iter(self.misses.other_number(*number, view, &so_far))
            }
            _ if expr.is_number() => self.scaled_product(expr, view, scope, so_far),
            Expr::Apply(Function::Mul, _) | Expr::Along(Runner::Sum | Runner::Mean, ..) => {
                self.scaled_product(expr, view, scope, so_far)
            }
            Expr::Apply(function, operands) => {
                let Some(so_far) = self.enter(&operation_of(*function), view, so_far) else {
                    return vec![];
                };
                let (exprs, views) = (operands.iter().collect(), self.algebra.operands(view));
                match function.commutes() {
                    true => self.any_order(exprs, &views, scope, so_far, Self::expr),
                    false => self.in_order(
                        &exprs,
                        &views.iter().collect_vec(),
                        scope,
                        so_far,
                        Self::expr,
                    ),
                }
            }
            Expr::Along(runner, axis, operands) => {
                let Some((views, scope, so_far)) =
                    self.enter_along(*runner, axis, view, scope, so_far)
                else {
                    return vec![];
                };
                let (exprs, views) = (operands.iter().collect_vec(), views.iter().collect_vec());
                self.in_order(&exprs, &views, &scope, so_far, Self::expr)
            }
        }
    }

    /// A model holds its numbers in `f32`.
    fn is_number(&self, view: &View, number: f64) -> bool {
        self.algebra.as_number(view.term).is_some_and(|own| own as f32 == number as f32)
    }

    fn slot(
        &mut self,
        slot: &'p Slot,
        view: &View,
        scope: &Scope,
        so_far: Match<'p>,
    ) -> Option<Match<'p>> {
        match bind(self.algebra, slot, view, scope, so_far.pattern) {
            Ok(binding) => self.assign(slot, binding, so_far),
            Err(Misfit::Kind) => self.misses.expected(&slot.described(), view, &so_far),
            Err(Misfit::Axes) => self.misses.differs(&so_far, || {
                format!("{} has other axes in the model, or in another order", slot.described())
            }),
        }
    }

    fn assign(
        &mut self,
        slot: &'p Slot,
        binding: Binding,
        mut so_far: Match<'p>,
    ) -> Option<Match<'p>> {
        if *so_far.slots.entry(&slot.name).or_insert_with(|| binding.clone()) != binding {
            return self
                .misses
                .differs(&so_far, || format!("{slot} is not the same in all its uses"));
        }
        so_far.progress += usize::from(slot.class != Some(Class::Number));
        Some(so_far)
    }

    /// Matches a whole product, and then settles its numbers.
    fn scaled_product(
        &mut self,
        expr: &'p Expr,
        view: &View,
        scope: &Scope<'p>,
        mut so_far: Match<'p>,
    ) -> Vec<Match<'p>> {
        let outer = std::mem::take(&mut so_far.coefficient);
        let mut settled = Vec::new();
        for mut found in self.product(expr, view, scope, so_far) {
            settled.extend(
                match std::mem::replace(&mut found.coefficient, outer.clone()).settle() {
                    Ok(None) => Some(found),
                    Ok(Some((slot, number))) => self.assign(slot, Binding::Number(number), found),
                    Err(difference) => self.misses.differs(&found, || difference),
                },
            );
        }
        settled
    }

    fn product(
        &mut self,
        expr: &'p Expr,
        view: &View,
        scope: &Scope<'p>,
        mut so_far: Match<'p>,
    ) -> Vec<Match<'p>> {
        let mut factors = expr.factors();
        factors.retain(|factor| !so_far.coefficient.expect(factor));
        let factorings = factorings(self.algebra, view, factors.len());
        if factorings.is_empty() {
            let wanted = format!("a product of {} tensors", factors.len());
            return Vec::from_iter(self.misses.expected(&wanted, view, &so_far));
        }
        let mut matches = Vec::new();
        for factoring in factorings {
            let mut so_far = so_far.clone();
            so_far.coefficient.find(&factoring);
            so_far.covered.extend(&factoring.covered);
            so_far.progress += factors.len().saturating_sub(1);
            matches.extend(self.any_order(
                factors.clone(),
                &factoring.factors,
                scope,
                so_far,
                Self::factor,
            ));
        }
        matches
    }

    /// Like [`Self::expr`], but the numbers under a summation join those outside it.
    fn factor(
        &mut self,
        expr: &'p Expr,
        view: &View,
        scope: &Scope<'p>,
        so_far: Match<'p>,
    ) -> Vec<Match<'p>> {
        let Expr::Along(runner @ (Runner::Sum | Runner::Mean), axis, body) = expr else {
            return self.expr(expr, view, scope, so_far);
        };
        let Some((views, scope, mut so_far)) = self.enter_along(*runner, axis, view, scope, so_far)
        else {
            return vec![];
        };
        if *runner == Runner::Mean {
            so_far.coefficient.expect_divisor(&so_far.axes[axis.as_str()]);
        }
        self.product(&body[0], &views[0], &scope, so_far)
    }

    /// Steps into a term that must have this operation.
    fn enter(
        &mut self,
        operation: &Operation,
        view: &View,
        mut so_far: Match<'p>,
    ) -> Option<Match<'p>> {
        if self.algebra[view.term].operation != *operation {
            return self.misses.expected(&describe(operation), view, &so_far);
        }
        so_far.covered.push(view.term);
        so_far.progress += 1;
        Some(so_far)
    }

    /// Steps into a term that must run along this axis. Gives its operands and their scope.
    fn enter_along(
        &mut self,
        runner: Runner,
        axis: &'p str,
        view: &View,
        scope: &Scope<'p>,
        so_far: Match<'p>,
    ) -> Option<(Vec<View>, Scope<'p>, Match<'p>)> {
        let mut so_far = self.enter(&runner.operation(), view, so_far)?;
        let (mut operands, mut scope) = (self.algebra.operands(view), scope.clone());
        let is_right_axis = if runner.operation().consumes_a_dim() {
            scope.0.push(axis);
            let size = extent(operands[0].layout.dims.last()?);
            *so_far.axes.entry(axis).or_insert(size.clone()) == size
        } else {
            scope
                .select(&operands.pop()?, [axis])
                .is_some_and(|along| self.algebra.is_whole(&along))
        };
        if !is_right_axis {
            let difference = || format!("`{}({axis})` runs along another axis", runner.name());
            return self.misses.differs(&so_far, difference);
        }
        Some((operands, scope, so_far))
    }

    fn any_order(
        &mut self,
        mut exprs: Vec<&'p Expr>,
        views: &[View],
        scope: &Scope<'p>,
        so_far: Match<'p>,
        match_one: MatchOne<'p, Self>,
    ) -> Vec<Match<'p>> {
        // Slots are quick to rule an order out, so the closest miss is found in the right order.
        exprs.sort_by_key(|expr| !expr.operands().is_empty());
        let orders = views.iter().permutations(views.len()).dedup();
        orders
            .flat_map(|views| self.in_order(&exprs, &views, scope, so_far.clone(), match_one))
            .collect()
    }

    fn in_order(
        &mut self,
        exprs: &[&'p Expr],
        views: &[&View],
        scope: &Scope<'p>,
        so_far: Match<'p>,
        match_one: MatchOne<'p, Self>,
    ) -> Vec<Match<'p>> {
        exprs.iter().zip(views).fold(vec![so_far], |matches, (expr, view)| {
            matches
                .into_iter()
                .flat_map(|so_far| match_one(self, expr, view, scope, so_far))
                .collect()
        })
    }
}

/// A way to match one operand.
type MatchOne<'p, M> = fn(&mut M, &'p Expr, &View, &Scope<'p>, Match<'p>) -> Vec<Match<'p>>;

//! Finds patterns that could match the same term equally well.
//!
//! It leaves coefficients and most axes out of account, so it may see a tie that no model has.

use std::collections::BTreeSet;

use itertools::{Itertools, iproduct};

use super::check::Pattern;
use super::expr::{Class, Expr};

/// Two patterns of which neither outranks the other, or one pattern twice if its forms tie.
pub fn first_tie(patterns: &[Pattern]) -> Option<[&Pattern; 2]> {
    let forms = patterns.iter().flat_map(|pattern| iproduct!([pattern], &pattern.forms));
    let rank = |(pattern, form): (&Pattern, &Expr)| (form.size(), pattern.features.len());
    let mut pairs = forms.collect_vec().into_iter().tuple_combinations();
    let (a, b) = pairs.find(|&(a, b)| {
        let axes = if a.0.axes == b.0.axes { &a.0.axes[..] } else { &[] };
        rank(a) == rank(b) && Comparison { axes }.overlap(a.1, b.1)
    })?;
    Some([a.0, b.0])
}

struct Comparison<'p> {
    /// The axes of the result, if both patterns call them the same.
    axes: &'p [String],
}

type Test<'p> = fn(&Comparison<'p>, &Expr, &Expr) -> bool;

impl<'p> Comparison<'p> {
    /// Whether some term could match both. To the matcher, anything is a product.
    fn overlap(&self, a: &Expr, b: &Expr) -> bool {
        if let (Expr::Literal(a), Expr::Literal(b)) = (a, b) {
            return *a as f32 == *b as f32;
        }
        let mut factors = [a.tensor_factors(), b.tensor_factors()];
        factors.sort_by_key(Vec::len);
        let [few, many] = &factors;
        let has_tensor = |all: &[&Expr]| all.iter().any(|it| class(it) == Some(Class::Tensor));
        match (&few[..], &many[..]) {
            // A weight may be one number.
            ([], [only]) => class(only) == Some(Class::Weight),
            // A tensor can stand for several factors of the other product.
            _ if few.len() < many.len() => has_tensor(few),
            _ if few.len() > 2 && has_tensor(few) && has_tensor(many) => true,
            _ => self.in_any_order(few, many, Self::factors_overlap),
        }
    }

    fn factors_overlap(&self, a: &Expr, b: &Expr) -> bool {
        let (left, right) = (a.operands().iter().collect_vec(), b.operands().iter().collect_vec());
        let in_order = || left.iter().zip(&right).all(|(a, b)| self.overlap(a, b));
        match ([class(a), class(b)], a, b) {
            ([Some(Class::Other), other] | [other, Some(Class::Other)], ..) => {
                other != Some(Class::Mask)
            }
            ([Some(Class::Tensor), None] | [None, Some(Class::Tensor)], ..) => {
                self.varies_along(a) == self.varies_along(b)
            }
            ([Some(a), Some(b)], ..) => a == b,
            (_, Expr::Apply(f, _), Expr::Apply(g, _)) if f == g && f.commutes() => {
                self.in_any_order(&left, &right, Self::overlap)
            }
            (_, Expr::Apply(f, _), Expr::Apply(g, _)) => f == g && in_order(),
            (_, Expr::Along(f, ..), Expr::Along(g, ..)) => {
                f.operation() == g.operation() && in_order()
            }
            _ => false,
        }
    }

    /// Those of the result's axes that an expression has.
    fn varies_along(&self, expr: &Expr) -> BTreeSet<&'p String> {
        let own = |axis: &&String| matches!(expr, Expr::Slot(slot) if slot.axes.contains(axis));
        let mut axes = BTreeSet::from_iter(self.axes.iter().filter(own));
        axes.extend(expr.operands().iter().flat_map(|operand| self.varies_along(operand)));
        if let Expr::Along(runner, axis, _) = expr
            && runner.operation().consumes_a_dim()
        {
            axes.remove(axis);
        }
        axes
    }

    /// Pairs the first of `a` with each of `b` in turn, so that a bad pair ends the search early.
    fn in_any_order(&self, a: &[&Expr], b: &[&Expr], test: Test<'p>) -> bool {
        let Some((first, rest)) = a.split_first() else { return true };
        let others = |at: usize| [&b[..at], &b[at + 1..]].concat();
        (0..b.len())
            .any(|at| test(self, first, b[at]) && self.in_any_order(rest, &others(at), test))
    }
}

fn class(expr: &Expr) -> Option<Class> {
    if let Expr::Slot(slot) = expr { slot.class } else { None }
}

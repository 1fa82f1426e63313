//! Explains why no pattern matches.

use super::matcher::{Match, best_match};
use super::pattern::Pattern;
use super::slots::is_layer_result;
use crate::Refusal;
use crate::tidy::{Algebra, Operation, TermId, USE_KNOWN_LAYERS, View};

/// The closeness of an attempt that found one operator of its pattern and nothing else.
const BARELY_STARTED: usize = 2;

/// Where an attempt to match a pattern stopped.
#[derive(Debug)]
pub struct Miss<'p> {
    pub pattern: &'p Pattern,
    /// The last term that the pattern accounted for.
    pub term: TermId,
    /// The term that stood where the pattern has another kind of thing, if that is what happened.
    pub stranger: Option<TermId>,
    /// Two for each part of the pattern that was found, and one for a part that nearly was.
    pub closeness: usize,
    pub difference: String,
}

/// The failures of all attempts at one term. Each method fails, and remembers why if need be.
pub struct Misses<'a, 'p> {
    pub algebra: &'a Algebra,
    pub closest: Option<Miss<'p>>,
}

impl<'p> Misses<'_, 'p> {
    pub fn other_number<T>(&mut self, wanted: f64, view: &View, so_far: &Match<'p>) -> Option<T> {
        let Some(found) = self.algebra.as_number(view.term) else {
            return self.expected(&wanted.to_string(), view, so_far);
        };
        self.differs(so_far, || format!("the pattern has {wanted} where the model has {found}"))
    }

    /// Fails because the model has another kind of thing here than the pattern.
    pub fn expected<T>(&mut self, wanted: &str, view: &View, so_far: &Match<'p>) -> Option<T> {
        let found = describe(&self.algebra[view.term].operation);
        let difference = || format!("the pattern has {wanted} where the model has {found}");
        self.remember(Some(view.term), so_far, difference)
    }

    /// Fails because the model has the right kind of thing, with other axes or numbers.
    pub fn differs<T>(
        &mut self,
        so_far: &Match<'p>,
        difference: impl FnOnce() -> String,
    ) -> Option<T> {
        self.remember(None, so_far, difference)
    }

    /// Keeps the reason for a failure if no attempt has come as far.
    fn remember<T>(
        &mut self,
        stranger: Option<TermId>,
        so_far: &Match<'p>,
        difference: impl FnOnce() -> String,
    ) -> Option<T> {
        let (pattern, &term) = (so_far.pattern, so_far.covered.last()?);
        let closeness = 2 * so_far.progress + usize::from(stranger.is_none());
        if self.closest.as_ref().is_none_or(|closest| closeness > closest.closeness) {
            let difference = difference();
            self.closest = Some(Miss { pattern, term, stranger, closeness, difference });
        }
        None
    }
}

pub fn differs_from(pattern: &Pattern, difference: String) -> Refusal {
    let name = &pattern.name;
    let remedy = format!(
        "change the model to match patterns/{name}.pattern, add a pattern (docs/patterns.md), \
         or run this model with ONNX Runtime"
    );
    Refusal { closest_pattern: Some(name.clone()), ..Refusal::new(difference, remedy) }
}

/// Why no pattern matches a term, and the term to blame for it.
pub fn explain(
    algebra: &Algebra,
    patterns: &[Pattern],
    term: TermId,
    closest: Option<Miss>,
) -> (Refusal, TermId) {
    let is_result = |term: TermId| is_layer_result(&algebra[term].operation);
    let layer = |term| best_match(algebra, patterns, term).ok().map(|found| found.pattern);
    let mut operands = algebra.operands(&algebra.whole(term)).into_iter().map(|view| view.term);
    let before = operands.find(|&operand| is_result(operand)).and_then(layer);
    let found = describe(&algebra[term].operation);
    match (closest, before) {
        (Some(miss), _) if miss.closeness > BARELY_STARTED || before.is_none() => {
            // A weight or a sound layer is not at fault for standing where it does; its user is.
            let culprit = miss.stranger.filter(|&term| is_result(term) && layer(term).is_none());
            (differs_from(miss.pattern, miss.difference), culprit.unwrap_or(miss.term))
        }
        (_, Some(pattern)) => {
            let difference =
                format!("the model then applies {found} to it, in a way that no pattern does");
            (differs_from(pattern, difference), term)
        }
        _ => (Refusal::new(format!("no pattern ends in {found}"), USE_KNOWN_LAYERS), term),
    }
}

pub fn describe(operation: &Operation) -> String {
    match operation {
        Operation::Table(entries) if entries.len() == 1 => {
            return format!("{}", entries[0].0 as f32);
        }
        Operation::Apply(function) => return format!("{function:?}"),
        Operation::Other(description) => description,
        Operation::Input(_) => "an input",
        Operation::Listed(..) => "arithmetic on ids",
        Operation::Weight(_) => "a weight",
        Operation::Extent(_) | Operation::Position => "a size or position",
        Operation::Starts | Operation::Passes(..) | Operation::NotAfter | Operation::Table(_) => {
            "a mask"
        }
        Operation::Add => "an addition",
        Operation::Mul => "a multiplication",
        Operation::Max => "a maximum",
        Operation::Select => "a choice between two values",
        Operation::Sum => "a sum along an axis",
        Operation::Greatest => "a maximum along an axis",
        Operation::Pick => "a look-up",
        Operation::Softmax => "a softmax",
        Operation::RunningSum => "a running sum",
    }
    .to_owned()
}

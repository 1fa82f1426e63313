//! How near the attempts that fail come to a match.

use super::found::Match;
use super::pattern::Pattern;
use crate::tidy::{Algebra, Operation, TermId, View};

/// The closeness of an attempt that found one operator, and then the right kind of operand.
const BARELY_STARTED: usize = 3;
/// A closeness that is enough for any pattern, however large.
const WELL_STARTED: usize = 9;

/// Where an attempt to match a pattern stopped.
#[derive(Debug)]
pub struct Miss<'p> {
    pub pattern: &'p Pattern,
    /// That of the form that was tried.
    pub size: usize,
    /// The terms that the pattern accounted for, and the last of them.
    pub covered: Vec<TermId>,
    pub term: TermId,
    /// The term that stood where the pattern has another kind of thing, if that is what happened.
    pub stranger: Option<TermId>,
    /// Two for each part of the pattern that was found, and one for a part that nearly was.
    pub closeness: usize,
    /// Whether it found over half of the pattern, or a good deal of a large one.
    pub is_strong: bool,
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

    /// Keeps the reason for a failure if it is a near miss, and no attempt has come as far.
    fn remember<T>(
        &mut self,
        stranger: Option<TermId>,
        so_far: &Match<'p>,
        difference: impl FnOnce() -> String,
    ) -> Option<T> {
        let (pattern, &term) = (so_far.pattern, so_far.covered.last()?);
        let closeness = 2 * so_far.progress + usize::from(stranger.is_none());
        let size = so_far.form.size();
        let is_strong = closeness >= WELL_STARTED.min(size + 2);
        let is_near = is_strong || (stranger.is_none() && closeness >= BARELY_STARTED.max(size));
        // Of two that came as far, the larger pattern has more to say about the model.
        let is_nearest = |closest: &Miss| (closeness, size) > (closest.closeness, closest.size);
        if is_near && self.closest.as_ref().is_none_or(is_nearest) {
            let (difference, covered) = (difference(), so_far.covered.clone());
            self.closest = Some(Miss {
                pattern,
                size,
                covered,
                term,
                stranger,
                closeness,
                is_strong,
                difference,
            });
        }
        None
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

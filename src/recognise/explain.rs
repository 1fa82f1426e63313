//! Explains why a model has no cover.
//!
//! The survey works back from the outputs as covering does, but goes on past each term that has no
//! match. A term that is a part of some pattern, such as the scores of an attention, is not at
//! fault. The earliest other one is, unless it lies inside a larger pattern that nearly matched.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::library::Library;
use super::matcher::best_match;
use super::miss::{Miss, describe};
use super::pattern::{Outcome, Pattern};
use super::slots::is_layer_result;
use crate::error::{Code, Refusal};
use crate::tidy::{Algebra, Operation, TermId, USE_KNOWN_LAYERS};

/// Bounds the time that a refusal takes. A model within the limits needs far fewer.
const MOST_SURVEYED: usize = 1 << 15;
/// The size of a pattern of one operator and two operands.
const ONE_OPERATOR: usize = 3;

struct Survey<'a> {
    algebra: &'a Algebra,
    terms: BTreeMap<TermId, Surveyed<'a>>,
}

struct Surveyed<'p> {
    /// The layer that it is, or else the feature that it needs, or else the part that it is.
    pattern: Option<&'p Pattern>,
    miss: Option<Miss<'p>>,
    reads: Vec<TermId>,
}

pub fn differs_from(pattern: &Pattern, difference: String) -> Refusal {
    let name = &pattern.name;
    let remedy = format!(
        "change the model to match patterns/{name}.pattern, add a pattern (docs/patterns.md), \
         or run this model with ONNX Runtime"
    );
    let refusal = Refusal::new(Code::UnsupportedLayer, difference, remedy);
    Refusal { closest_pattern: Some(name.clone()), ..refusal }
}

/// The refusal and the term to blame for it. `stuck` is a term that an output needs, with no match.
pub fn explain(
    algebra: &Algebra,
    library: &Library,
    outputs: BTreeSet<TermId>,
    stuck: TermId,
) -> (Refusal, TermId) {
    let survey = Survey::new(algebra, library, outputs);
    let earliest = |test: fn(&Surveyed) -> bool| {
        survey.terms.iter().find_map(|(&term, it)| test(it).then_some(term))
    };
    let first = earliest(|it| it.pattern.is_none() || it.missing().is_some());
    let first = first.or_else(|| earliest(|it| it.layer().is_none())).unwrap_or(stuck);
    if let Some(feature) = survey.terms.get(&first).and_then(Surveyed::missing) {
        let features = survey.terms.values().filter_map(Surveyed::missing).unique();
        let difference = format!("no layer computes {feature}");
        let refusal = Refusal::new(Code::UnsupportedLayer, difference, USE_KNOWN_LAYERS);
        return (refusal.lacking(features), first);
    }
    match survey.near_miss(first) {
        Some((miss, culprit)) => (differs_from(miss.pattern, miss.difference.clone()), culprit),
        None => {
            let difference = format!("no pattern accounts for {}", survey.described(first));
            (Refusal::new(Code::UnsupportedLayer, difference, USE_KNOWN_LAYERS), first)
        }
    }
}

impl<'a> Survey<'a> {
    fn new(algebra: &'a Algebra, library: &'a Library, mut waiting: BTreeSet<TermId>) -> Self {
        let mut survey = Self { algebra, terms: BTreeMap::new() };
        while let Some(term) = waiting.pop_last().filter(|_| survey.terms.len() < MOST_SURVEYED) {
            let (found, miss) = best_match(algebra, &library.layers, term);
            // Small layers may match the last steps of a missing feature.
            let found = found.into_iter().chain(best_match(algebra, &library.missing, term).0);
            let found = found.min_by_key(|found| Reverse(found.progress));
            let parts = library.layers.iter().flat_map(|pattern| &pattern.parts);
            let found = found.or_else(|| best_match(algebra, parts, term).0);
            let pattern = found.as_ref().map(|found| found.pattern);
            let reads: Vec<_> = match found {
                Some(found) => found.tensors().collect(),
                None => survey
                    .operands(term)
                    .filter(|&x| is_layer_result(&algebra[x].operation))
                    .collect(),
            };
            waiting.extend(&reads);
            survey.terms.insert(term, Surveyed { pattern, miss, reads });
        }
        survey
    }

    /// Leaves out the positions that only mark the axis of a softmax or a running sum.
    fn operands(&self, term: TermId) -> impl Iterator<Item = TermId> + use<'a> {
        let algebra = self.algebra;
        let operands = algebra.operands(&algebra.whole(term)).into_iter().map(|view| view.term);
        operands.filter(move |&operand| algebra[operand].operation != Operation::Position)
    }

    /// The nearest miss at a term, or at a later one whose pattern stumbled on it, and the culprit.
    fn near_miss(&self, first: TermId) -> Option<(&Miss<'a>, TermId)> {
        let mut reached = BTreeSet::from([first]);
        let mut misses = Vec::from_iter(self.terms.get(&first)?.miss.iter().zip([first]));
        for (&term, it) in self.terms.range(first..) {
            if !it.may_be_a_piece() || !it.reads.iter().any(|x| reached.contains(x)) {
                continue;
            }
            reached.insert(term);
            let strong = it.miss.iter().filter(|miss| miss.is_strong && is_compound(miss.pattern));
            misses.extend(strong.filter_map(|miss| {
                let has_met_it = miss.stranger == Some(first) || miss.covered.contains(&first);
                let stops_beside_it = self.operands(miss.term).contains(&first);
                has_met_it.then_some((miss, first)).or(stops_beside_it.then_some((miss, miss.term)))
            }));
        }
        misses.into_iter().min_by_key(|(miss, _)| Reverse(miss.closeness))
    }

    /// As in "Exp of the layer `linear`".
    fn described(&self, term: TermId) -> String {
        let operand = |x: TermId| match self.terms.get(&x).and_then(|it| it.pattern) {
            Some(Pattern { name, outcome: Outcome::Part(part), .. }) => {
                format!("`{part}` in the pattern `{name}`")
            }
            Some(Pattern { name, .. }) => format!("the layer `{name}`"),
            None => describe(&self.algebra[x].operation),
        };
        let own = describe(&self.algebra[term].operation);
        match self.operands(term).unique().map(operand).join(" and ") {
            operands if operands.is_empty() => own,
            operands => format!("{own} of {operands}"),
        }
    }
}

impl<'p> Surveyed<'p> {
    fn layer(&self) -> Option<&'p Pattern> {
        self.pattern.filter(|pattern| matches!(pattern.outcome, Outcome::Layer(_)))
    }

    fn missing(&self) -> Option<&'p str> {
        if let Outcome::Missing(feature) = &self.pattern?.outcome { Some(feature) } else { None }
    }

    /// The pieces of a broken pattern are no layers, or just small ones, such as a residual.
    fn may_be_a_piece(&self) -> bool {
        !self.layer().is_some_and(is_compound)
    }
}

fn is_compound(pattern: &Pattern) -> bool {
    pattern.forms.iter().any(|form| form.size() > ONE_OPERATOR)
}

//! Explains why no pattern matches.

use super::matcher::best_match;
use super::pattern::Pattern;
use super::slots::is_layer_result;
use crate::Refusal;
use crate::graph::Graph;
use crate::tidy::{Algebra, Operation, TermId, USE_KNOWN_LAYERS};

/// Where an attempt to match a pattern stopped.
#[derive(Debug)]
pub struct Miss<'p> {
    pub pattern: &'p Pattern,
    pub term: TermId,
    pub progress: usize,
    pub difference: String,
}

impl Miss<'_> {
    pub fn refusal(self, graph: &Graph, algebra: &Algebra) -> Refusal {
        let name = &self.pattern.name;
        let remedy = format!(
            "make this step compute what patterns/{name}.pattern states, add a pattern for it \
             (docs/patterns.md), or run this model with ONNX Runtime"
        );
        let refusal = Refusal::new(self.difference, remedy);
        let refusal = refusal.at(&graph.nodes[algebra.origin_of(self.term)].origin);
        Refusal { closest_pattern: Some(name.clone()), ..refusal }
    }
}

/// The refusal for a term that no pattern matches.
pub fn explain(
    graph: &Graph,
    algebra: &Algebra,
    patterns: &[Pattern],
    term: TermId,
    closest: Option<Miss>,
) -> Refusal {
    let found = describe(&algebra[term].operation);
    // With no attempt worth the name, the term is best seen as an extra step after a known layer.
    let after_layer = || {
        let operands = algebra.operands(&algebra.whole(term));
        let operand =
            operands.iter().find(|view| is_layer_result(&algebra[view.term].operation))?;
        let pattern = best_match(algebra, patterns, operand.term).ok()?.pattern;
        let difference = format!("the model goes on to apply {found}, and no pattern does");
        Some(Miss { pattern, term, progress: 0, difference })
    };
    let is_close = closest.as_ref().is_some_and(|miss| miss.progress > 1);
    match if is_close { closest } else { after_layer().or(closest) } {
        Some(miss) => miss.refusal(graph, algebra),
        None => Refusal::new(format!("no pattern ends in {found}"), USE_KNOWN_LAYERS)
            .at(&graph.nodes[algebra.origin_of(term)].origin),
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
        Operation::Weight(_) => "a weight",
        Operation::Extent(_) | Operation::Position => "a size or position",
        Operation::Starts | Operation::Passes(..) | Operation::Table(_) => "a mask",
        Operation::Add => "an addition",
        Operation::Mul => "a multiplication",
        Operation::Max => "a maximum",
        Operation::Select => "a choice between two values",
        Operation::Sum => "a sum along an axis",
        Operation::Pick => "a look-up",
        Operation::Softmax => "a softmax",
        Operation::RunningSum => "a running sum",
    }
    .to_owned()
}

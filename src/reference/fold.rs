//! Does once whatever does not depend on a graph's inputs.

use oneplan_compute::numeric::Arithmetic;
use oneplan_layers::tensor::{Stored, Tensor};

use super::apply;
use super::operands::{Fault, Operands};
use super::values::Values;
use crate::Result;
use crate::graph::{Graph, Node, Op, limits};
use crate::product::Panels;

/// A node that each run must evaluate.
pub struct LiveNode {
    pub node: Node,
    /// The constant matrix of a MatMul, in place of its second input.
    pub panels: Option<Panels>,
}

/// The steps that are left, and the constants that they read.
pub fn fold(graph: &Graph) -> Result<(Vec<LiveNode>, Values)> {
    let (mut constants, mut steps) = (Values::new(graph), Vec::new());
    let mut budget = folding_budget(graph);
    for node in &graph.nodes {
        let load = |input: &Option<_>| constants.load(graph, (*input)?).cloned();
        let known: Vec<_> = node.inputs.iter().map(load).collect();
        let room = budget.saturating_sub(constants.elements);
        if let Some(panels) = panels(&node.op, &known, room) {
            budget -= panels.dim().0 * panels.dim().1;
            let mut node = node.clone();
            node.inputs.pop().flatten().and_then(|matrix| constants.read(matrix));
            steps.push(LiveNode { node, panels: Some(panels) });
        } else if let Some(results) = folded(node, known, room)? {
            drop(constants.operands(node));
            constants.put_results(node, results);
        } else {
            steps.push(LiveNode { node: node.clone(), panels: None });
        }
    }
    for output in &graph.outputs {
        constants.load(graph, output.value);
    }
    Ok((steps, constants))
}

fn panels(op: &Op, known: &[Option<Tensor>], room: usize) -> Option<Panels> {
    let (Op::MatMul, [None, Some(Tensor::Float(matrix))]) = (op, known) else { return None };
    let matrix = matrix.view().into_dimensionality().ok()?;
    (1..=room).contains(&matrix.len()).then(|| Panels::new(matrix))
}

fn folded(node: &Node, known: Vec<Option<Tensor>>, room: usize) -> Result<Option<Vec<Tensor>>> {
    if known.iter().flatten().count() < node.inputs.iter().flatten().count() {
        return Ok(None);
    }
    match apply(&node.op, Operands::new(known, room, Arithmetic::Fast), node.outputs.len()) {
        Ok(results) => Ok(Some(results)),
        // It may yet fit within a run, which does not keep it.
        Err(Fault::TooLarge { .. }) => Ok(None),
        Err(fault) => Err(fault.at(node)),
    }
}

/// The elements that folding may hold at once. A packed byte can decode to eight weights, and an
/// operator needs room for both its operand and its result.
fn folding_budget(graph: &Graph) -> usize {
    let stored = graph.constants().map(Stored::element_count).fold(0, usize::saturating_add);
    stored.saturating_mul(16).saturating_add(limits::FOLDED_ELEMENTS)
}

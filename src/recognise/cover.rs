//! Covers everything that the outputs need with patterns, and builds a layer from each match.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use oneplan_layers::{Layer, Output};

use super::build::builder;
use super::explain::{differs_from, explain};
use super::found::Match;
use super::library::Library;
use super::matcher::best_match;
use super::parts::{Needs, Parts};
use super::pattern::Outcome;
use super::slots::{is_layer_result, width};
use super::weights::WeightCheck;
use crate::error::{Code, Quoted};
use crate::graph::{Graph, NodeId, Origin, Value};
use crate::tidy::{Algebra, AxisKind, TermId, Tidy};
use crate::{Error, Refusal, Result};

/// BERT-large has about 300.
const MOST_LAYERS: usize = 4096;

pub struct Cover {
    pub layers: Vec<Layer>,
    pub outputs: Vec<Output>,
    pub needs: Needs,
}

pub fn cover(graph: &Graph, tidy: &mut Tidy, library: &Library) -> Result<Cover> {
    let matches = matches(graph, tidy, library)?;
    let algebra = &tidy.algebra;
    let ids = HashMap::from_iter(matches.keys().copied().zip(0..));
    let (mut layers, mut needs) = (Vec::new(), Needs::default());
    let (mut credits, mut weights) = (Credits::new(graph), WeightCheck::new(graph));
    for (term, found) in matches {
        let pattern = found.pattern;
        let refused = |difference| blame(graph, algebra, differs_from(pattern, difference), term);
        let nodes = credits.claim(found.covered.iter().map(|&term| algebra.origin_of(term)));
        let mut parts = Parts { found, layers: &ids, dims: &mut tidy.dims, needs: &mut needs };
        let Outcome::Layer(layer) = &pattern.outcome else { unreachable!("it matched as a layer") };
        let kind = builder(layer).and_then(|it| (it.build)(&mut parts)).map_err(refused)?;
        weights.check(&kind).map_err(|refusal| blame(graph, algebra, *refusal, term))?;
        let rows = algebra[term].axes.iter().filter(|axis| axis.kind != AxisKind::Feature);
        let rows = rows.map(|axis| &axis.size).product();
        let width =
            width(algebra, term).fixed().ok_or_else(|| refused("its width is dynamic".into()))?;
        layers.push(Layer { kind, rows, width, pattern: pattern.name.clone(), nodes });
    }

    let mut outputs = Vec::new();
    for (output, view) in graph.outputs.iter().zip(&tidy.outputs) {
        let layer = ids[&view.term];
        if let Value::Result(node) = graph.values[output.value] {
            let nodes = &mut layers[layer].nodes;
            *nodes = nodes.drain(..).merge(credits.claim([node])).dedup().collect();
        }
        outputs.push(Output { name: output.name.clone(), shape: view.layout.shape(), layer });
    }
    Ok(Cover { layers, outputs, needs })
}

/// Works back from the outputs. Each match names the terms that need a match in turn.
fn matches<'p>(
    graph: &Graph,
    tidy: &Tidy,
    library: &'p Library,
) -> Result<BTreeMap<TermId, Match<'p>>> {
    let algebra = &tidy.algebra;
    let mut outputs = BTreeSet::new();
    for (output, view) in graph.outputs.iter().zip(&tidy.outputs) {
        if !is_layer_result(&algebra[view.term].operation) || !algebra.is_whole(view) {
            return Err(Error::refused(
                Code::UnsupportedInterface,
                format!(
                    "the output {} is not a layer's result in its own order",
                    Quoted(&output.name)
                ),
                "return that result as it is, batch first, and rearrange it in the caller",
            ));
        }
        outputs.insert(view.term);
    }
    let (mut waiting, mut matches) = (outputs.clone(), BTreeMap::new());
    while let Some(term) = waiting.pop_last() {
        if matches.len() == MOST_LAYERS {
            let difference = format!("it has more than {MOST_LAYERS} layers");
            return Err(Error::refused(
                Code::TooLarge,
                difference,
                "run a model of this size with ONNX Runtime",
            ));
        }
        let Some(found) = best_match(algebra, &library.layers, term).0 else {
            let (refusal, culprit) = explain(algebra, library, outputs, term);
            return Err(blame(graph, algebra, refusal, culprit));
        };
        waiting.extend(found.tensors());
        matches.insert(term, found);
    }
    Ok(matches)
}

fn blame(graph: &Graph, algebra: &Algebra, refusal: Refusal, term: TermId) -> Error {
    refusal.at(&graph.nodes[algebra.origin_of(term)].origin).into()
}

/// Gives each ONNX node to the first layer that needs it.
struct Credits<'a> {
    graph: &'a Graph,
    is_claimed: Vec<bool>,
}

impl<'a> Credits<'a> {
    fn new(graph: &'a Graph) -> Self {
        Self { graph, is_claimed: vec![false; graph.nodes.len()] }
    }

    /// These nodes, and every node before them that has no layer yet.
    fn claim(&mut self, own: impl IntoIterator<Item = NodeId>) -> Vec<Origin> {
        let (mut waiting, mut origins) = (Vec::from_iter(own), BTreeSet::new());
        while let Some(id) = waiting.pop() {
            let node = &self.graph.nodes[id];
            self.is_claimed[id] = true;
            origins.insert(&node.origin);
            for &input in node.inputs.iter().flatten() {
                if let Value::Result(source) = self.graph.values[input]
                    && !std::mem::replace(&mut self.is_claimed[source], true)
                {
                    waiting.push(source);
                }
            }
        }
        origins.into_iter().cloned().collect()
    }
}

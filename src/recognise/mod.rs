//! Covers the tidy graph with patterns, giving a graph of layers or one refusal.

mod build;
mod cover;
mod interface;
mod mask;
mod matcher;
mod miss;
pub mod pattern;
mod product;
mod slots;
mod text;
mod weights;

use std::collections::BTreeMap;

use oneplan_layers::Model;

use crate::Result;
use crate::graph::Graph;
use crate::tidy::tidy;

/// Proves that a graph computes the returned layers, for every input in their ranges.
///
/// `bounds` gives the greatest size of dynamic axes, by name.
pub fn recognise(graph: &Graph, bounds: &BTreeMap<String, usize>) -> Result<Model> {
    let mut tidy = tidy(graph)?;
    let cover = cover::cover(graph, &mut tidy, pattern::built_in())?;
    let model = interface::model(graph, &tidy, cover, bounds)?;
    Ok(Model { text: text::roles(&model), ..model })
}

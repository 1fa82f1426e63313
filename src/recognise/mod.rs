//! Covers the tidy graph with patterns, giving a graph of layers or one refusal.

mod build;
mod cover;
mod explain;
mod found;
mod interface;
mod library;
mod map;
mod mask;
mod matcher;
mod miss;
mod parts;
pub mod pattern;
mod product;
mod signature;
mod slots;
mod text;
mod weights;

use std::collections::BTreeMap;

use oneplan_layers::Model;

pub use self::library::Library;
use crate::Result;
use crate::graph::Graph;
use crate::tidy::tidy;

/// Proves that a graph computes the returned layers, for every input in their ranges.
///
/// `bounds` gives the greatest size of dynamic axes, by name.
pub fn recognise(graph: &Graph, bounds: &BTreeMap<String, usize>) -> Result<Model> {
    recognise_with(Library::built_in()?, graph, bounds)
}

/// The same, with other patterns than those that are built in.
pub fn recognise_with(
    library: &Library,
    graph: &Graph,
    bounds: &BTreeMap<String, usize>,
) -> Result<Model> {
    let mut tidy = tidy(graph)?;
    let cover = cover::cover(graph, &mut tidy, library)?;
    let model = interface::model(graph, &tidy, cover, bounds)?;
    Ok(Model { text: text::roles(&model), ..model })
}

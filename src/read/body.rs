//! The wiring of a graph or function: every name defined once, and no cycles.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use petgraph::Direction::Incoming;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, VisitMap};

use super::faults::malformed;
use super::proto;
use crate::Result;
use crate::error::Quoted;
use crate::graph::Origin;

pub fn origin(index: usize, node: &proto::Node) -> Origin {
    Origin { index, op: node.op.as_str().into(), name: node.name.as_str().into() }
}

/// The positions of the nodes that `outputs` depend on, each after the nodes that it reads.
pub fn live_order<'a>(
    nodes: &'a [proto::Node],
    given: impl Iterator<Item = &'a str>,
    outputs: impl Iterator<Item = &'a str>,
) -> Result<Vec<usize>> {
    let producers = producers(nodes, given)?;
    let mut flow = DiGraph::<(), ()>::new();
    let ids: Vec<_> = nodes.iter().map(|_| flow.add_node(())).collect();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.inputs.iter().filter(|name| !name.is_empty()) {
            let producer = producers.get(name.as_str()).ok_or_else(|| {
                let (reader, name) = (origin(index, node), Quoted(name));
                malformed(format!("{reader} reads {name}, which nothing defines"))
            })?;
            flow.extend_with_edges(producer.map(|producer| (ids[producer], ids[index])));
        }
    }
    let order = sorted(&flow).map_err(|id| {
        let node = origin(id.index(), &nodes[id.index()]);
        malformed(format!("{node} is part of a cycle: it depends on its own result"))
    })?;

    let mut search = Dfs::empty(Reversed(&flow));
    for name in outputs {
        let producer = producers
            .get(name)
            .ok_or_else(|| malformed(format!("nothing defines the output {}", Quoted(name))))?;
        search.stack.extend(producer.map(|producer| ids[producer]));
    }
    while search.next(Reversed(&flow)).is_some() {}
    let live = order.into_iter().filter(|id| search.discovered.is_visited(id));
    Ok(live.map(NodeIndex::index).collect())
}

/// The node that defines each name. Given names have none.
fn producers<'a>(
    nodes: &'a [proto::Node],
    given: impl Iterator<Item = &'a str>,
) -> Result<HashMap<&'a str, Option<usize>>> {
    let results = nodes.iter().enumerate().flat_map(|(index, node)| {
        node.outputs.iter().map(move |name| (name.as_str(), Some(index)))
    });
    let mut producers = HashMap::new();
    for (name, producer) in given.map(|name| (name, None)).chain(results) {
        if !name.is_empty() && producers.insert(name, producer).is_some() {
            return Err(malformed(format!("the name {} is defined twice", Quoted(name))));
        }
    }
    Ok(producers)
}

/// A topological order, or a node on a cycle. Unlike petgraph's `toposort`, it keeps the file's
/// order wherever that is valid, so "the first" difference is the first that a user would find.
fn sorted(flow: &DiGraph<(), ()>) -> Result<Vec<NodeIndex>, NodeIndex> {
    let mut waiting: Vec<_> =
        flow.node_indices().map(|id| flow.neighbors_directed(id, Incoming).count()).collect();
    let mut ready: BinaryHeap<_> = flow.externals(Incoming).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(id)) = ready.pop() {
        order.push(id);
        for reader in flow.neighbors(id) {
            waiting[reader.index()] -= 1;
            ready.extend((waiting[reader.index()] == 0).then_some(Reverse(reader)));
        }
    }
    if order.len() == flow.node_count() {
        return Ok(order);
    }
    let is_cycle = |ids: &Vec<NodeIndex>| ids.len() > 1 || flow.contains_edge(ids[0], ids[0]);
    let on_cycles = kosaraju_scc(flow).into_iter().filter(is_cycle).flatten();
    Err(on_cycles.min().expect("only a cycle leaves nodes waiting"))
}

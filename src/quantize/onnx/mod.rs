//! Edits an ONNX file. Apart from exporters' notes, whatever an edit does not concern survives it.

mod decoder;
mod notes;
mod opset;
mod schema;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use oneplan_layers::tensor::Stored;

use self::decoder::Decoder;
pub use self::notes::is_quantized_from;
use self::schema::*;
use self::wire::Message;
use super::Format;
use super::encoding::Packed;
use super::targets::Target;
use crate::graph::{File, Graph};
use crate::{Result, read};

/// A model in one file, with no dead parts, whose large constants are all initializers.
pub struct Document {
    model: Message,
    graph: Message,
    names: Names,
}

impl Document {
    /// Opens the file behind a graph, in an opset that can hold `format`.
    pub fn new(source: &Graph, format: Format) -> Result<Self> {
        source.files.iter().try_for_each(File::accounted)?;
        let model = notes::without_exporter_notes(Message::decode(source.files[0].bytes.clone()));
        let mut model = notes::marked(model, source);
        let graph = hoisted(pruned(model.message(MODEL_GRAPH)));
        let graph = self_contained(graph, source)?;
        let old_ir = model.int(MODEL_IR_VERSION).unwrap_or(0);
        // Before IR version 4 every initializer was listed as an input, yet could not be set.
        let constants = if old_ir < 4 { initializer_names(&graph) } else { HashSet::new() };
        let graph = retaining(graph, GRAPH_INPUT, VALUE_NAME, |name| !constants.contains(name));
        model = model.replacing(MODEL_GRAPH, [graph]);

        let old = opset::imported(&model, MODEL_OPSET).unwrap_or(0);
        let (opset, ir) = match format {
            Format::Int4 if old < 21 => (21, 10),
            Format::Int4 => (old, 10),
            Format::Int8 if old < 13 => (13, 7),
            _ => (old, 4),
        };
        if opset != old {
            model = opset::raised(model, old, opset);
        }
        let graph = model.message(MODEL_GRAPH);
        let model = model.replacing(MODEL_IR_VERSION, [ir.max(old_ir)]).without(MODEL_GRAPH);
        Ok(Self { model, names: Names::of_graph(&graph), graph })
    }

    /// Drops the first initializer of each pair, and derives it by transposing the second.
    pub fn tied(mut self, pairs: &[[Stored; 2]]) -> Self {
        let initializers = self.initializers();
        for [copy, source] in pairs.iter().map(|pair| pair.each_ref().map(|stored| &*stored.name)) {
            if initializers.contains(copy) && initializers.contains(source) {
                let swap = ints_attribute("perm", [1, 0]);
                let turn = node("Transpose", &[source], copy).with(NODE_ATTRIBUTE, swap);
                let nodes: Vec<_> =
                    [turn].into_iter().chain(self.graph.messages(GRAPH_NODE)).collect();
                let graph =
                    retaining(self.graph, GRAPH_INITIALIZER, TENSOR_NAME, |name| name != copy);
                let graph = retaining(graph, GRAPH_INPUT, VALUE_NAME, |name| name != copy);
                self.graph = graph.replacing(GRAPH_NODE, nodes);
            }
        }
        self
    }

    pub fn initializers(&self) -> HashSet<String> {
        initializer_names(&self.graph)
    }

    /// The file in which each packed tensor is decoded by nodes that yield its old name.
    pub fn encode<'a>(&self, packed: impl IntoIterator<Item = (&'a Target, &'a Packed)>) -> Bytes {
        let mut names = self.names.clone();
        let mut decoder = Decoder::new(&mut names);
        let mut replaced = HashSet::new();
        for (target, packed) in packed {
            if decoder.add(target, packed) {
                replaced.insert(&*target.stored.name);
            }
        }
        let stays = |name: &str| !replaced.contains(name);
        let graph = retaining(self.graph.clone(), GRAPH_INITIALIZER, TENSOR_NAME, stays);
        let nodes = decoder.nodes.into_iter().chain(self.graph.messages(GRAPH_NODE));
        let graph = retaining(graph, GRAPH_INPUT, VALUE_NAME, stays)
            .with_all(GRAPH_INITIALIZER, decoder.tensors)
            .replacing(GRAPH_NODE, nodes);
        self.model.clone().with(MODEL_GRAPH, graph).encode()
    }

    /// The bytes that a tensor takes in the file, or a few fewer if it stays as it is.
    pub fn cost(&self, target: &Target, packed: &Packed) -> usize {
        let mut names = self.names.clone();
        let mut decoder = Decoder::new(&mut names);
        if !decoder.add(target, packed) {
            return target.stored.bytes.len() + target.stored.name.len();
        }
        let added = Message::default().with_all(GRAPH_NODE, decoder.nodes);
        added.with_all(GRAPH_INITIALIZER, decoder.tensors).encode().len()
    }
}

fn initializer_names(graph: &Message) -> HashSet<String> {
    graph.messages(GRAPH_INITIALIZER).map(|tensor| tensor.text(TENSOR_NAME)).collect()
}

fn retaining(
    graph: Message,
    list: wire::Tag,
    name: wire::Tag,
    keep: impl Fn(&str) -> bool,
) -> Message {
    graph.mapping(list, |entry| keep(&entry.text(name)).then_some(entry))
}

/// Drops what no output depends on. It was never read, so nothing is known about converting it.
fn pruned(graph: Message) -> Message {
    let mut sources = HashMap::new();
    for node in graph.messages(GRAPH_NODE) {
        let uses: Vec<_> = node.texts(NODE_INPUT).chain(node.texts(NODE_OUTPUT)).collect();
        sources.extend(node.texts(NODE_OUTPUT).map(|output| (output, uses.clone())));
    }
    let mut pending: Vec<_> = graph.messages(GRAPH_OUTPUT).map(|y| y.text(VALUE_NAME)).collect();
    let mut live = HashSet::new();
    while let Some(name) = pending.pop() {
        if !name.is_empty() {
            pending.extend(sources.remove(&name).into_iter().flatten());
            live.insert(name);
        }
    }
    let constants = initializer_names(&graph);
    let is_live = |name: &str| live.contains(name);
    let graph = graph.mapping(GRAPH_NODE, |node| {
        let is_needed = node.texts(NODE_OUTPUT).any(|output| is_live(&output));
        is_needed.then_some(node)
    });
    let graph = retaining(graph, GRAPH_INITIALIZER, TENSOR_NAME, is_live);
    let graph = retaining(graph, GRAPH_VALUE_INFO, VALUE_NAME, is_live);
    retaining(graph, GRAPH_INPUT, VALUE_NAME, |name| is_live(name) || !constants.contains(name))
}

/// Turns the Constant nodes that could hold weights into initializers.
fn hoisted(graph: Message) -> Message {
    const SMALLEST_BYTES: usize = 256;
    let mut tensors = Vec::new();
    let graph = graph.mapping(GRAPH_NODE, |node| {
        let is_constant = node.text(NODE_OP) == "Constant" && is_standard(&node.text(NODE_DOMAIN));
        let value = attribute(&node, "value").filter(|_| is_constant).unwrap_or_default();
        let tensor = value.message(ATTRIBUTE_TENSOR);
        let is_large = is_external(&tensor) || tensor.encode().len() >= SMALLEST_BYTES;
        if tensor.int(TENSOR_TYPE) != Some(FLOAT) || !is_large {
            return Some(node);
        }
        tensors.push(tensor.replacing(TENSOR_NAME, [&*node.text(NODE_OUTPUT)]));
        None
    });
    graph.with_all(GRAPH_INITIALIZER, tensors)
}

fn is_external(tensor: &Message) -> bool {
    tensor.int(TENSOR_LOCATION) == Some(1)
}

/// Brings the data of external tensors into the file.
fn self_contained(graph: Message, source: &Graph) -> Result<Message> {
    let mut failure = None;
    let mut inlined = |tensor: Message| {
        if !is_external(&tensor) {
            return Some(tensor);
        }
        let stored = read::tensor(&tensor.encode(), source).map_err(|error| failure = Some(error));
        let tensor = tensor.without(TENSOR_EXTERNAL_DATA).without(TENSOR_LOCATION);
        Some(tensor.replacing(TENSOR_RAW_DATA, [stored.ok()?.bytes]))
    };
    let graph = graph.mapping(GRAPH_INITIALIZER, &mut inlined).mapping(GRAPH_NODE, |node| {
        [node.mapping(NODE_ATTRIBUTE, |value| [value.mapping(ATTRIBUTE_TENSOR, &mut inlined)])]
    });
    failure.map_or(Ok(graph), Err)
}

//! What a file says about itself, apart from what it computes.

use sha2::{Digest, Sha256};

use super::schema::*;
use super::wire::{Message, Tag};
use crate::graph::Graph;

/// The key under which a quantized file says what it was made from.
const MARK: &str = "oneplan.source";

/// Drops what exporters note on each part: stack traces, with the paths of the author's machine.
/// What the model, its graph and its interface say of themselves stays, but for PyTorch's part.
pub fn without_exporter_notes(model: Message) -> Message {
    let bare = |message: Message, tags: [Tag; 2]| tags.into_iter().fold(message, Message::without);
    let tensor = |tensor| [bare(tensor, TENSOR_NOTES)];
    let value = |value| [bare(value, VALUE_NOTES)];
    let attribute = |it: Message| [it.without(ATTRIBUTE_DOC).mapping(ATTRIBUTE_TENSOR, tensor)];
    let node = |node| [bare(node, NODE_NOTES).mapping(NODE_ATTRIBUTE, attribute)];
    let property = |entry: Message| (!entry.text(ENTRY_KEY).starts_with("pkg.")).then_some(entry);
    let graph = |graph: Message| {
        let graph = graph.mapping(GRAPH_NODE, node).mapping(GRAPH_INITIALIZER, tensor);
        [graph.mapping(GRAPH_VALUE_INFO, value).mapping(GRAPH_PROPERTY, property)]
    };
    let function = |function| {
        let function = bare(function, FUNCTION_NOTES);
        [function.mapping(FUNCTION_NODE, node).mapping(FUNCTION_VALUE_INFO, value)]
    };
    let model = model.mapping(MODEL_GRAPH, graph).mapping(MODEL_FUNCTION, function);
    model.mapping(MODEL_PROPERTY, property)
}

/// Notes which model the file was quantized from.
pub fn marked(model: Message, source: &Graph) -> Message {
    let mark = Message::default().with(ENTRY_KEY, MARK).with(ENTRY_VALUE, &*structure(source));
    let others =
        model.mapping(MODEL_PROPERTY, |entry| (entry.text(ENTRY_KEY) != MARK).then_some(entry));
    others.with(MODEL_PROPERTY, mark)
}

/// Whether a file is what quantizing made of this model, or of an earlier training of it.
pub fn is_quantized_from(file: bytes::Bytes, source: &Graph) -> bool {
    let (model, structure) = (Message::decode(file), structure(source));
    let mut entries = model.messages(MODEL_PROPERTY);
    entries.any(|entry| entry.text(ENTRY_KEY) == MARK && entry.text(ENTRY_VALUE) == structure)
}

/// A digest of the operators and the shapes of the constants, which training does not change.
fn structure(graph: &Graph) -> String {
    let mut digest = Sha256::new();
    graph.nodes.iter().for_each(|node| digest.update(&*node.origin.op));
    graph.constants().for_each(|stored| digest.update(format!("{:?}", stored.shape)));
    digest.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

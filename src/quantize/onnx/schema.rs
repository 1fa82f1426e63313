//! The numbers that `onnx.proto` gives its fields, and builders for its messages.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;

use super::wire::{Message, Tag};

pub const MODEL_IR_VERSION: Tag = 1;
pub const MODEL_GRAPH: Tag = 7;
pub const MODEL_OPSET: Tag = 8;
pub const MODEL_PROPERTY: Tag = 14;
pub const MODEL_FUNCTION: Tag = 25;

pub const ENTRY_KEY: Tag = 1;
pub const ENTRY_VALUE: Tag = 2;

/// The `doc_string` and the `metadata_props` of each kind of message.
pub const FUNCTION_NOTES: [Tag; 2] = [8, 14];
pub const NODE_NOTES: [Tag; 2] = [6, 9];
pub const TENSOR_NOTES: [Tag; 2] = [12, 16];
pub const VALUE_NOTES: [Tag; 2] = [3, 4];

pub const OPSET_DOMAIN: Tag = 1;
pub const OPSET_VERSION: Tag = 2;

pub const GRAPH_NODE: Tag = 1;
pub const GRAPH_INITIALIZER: Tag = 5;
pub const GRAPH_INPUT: Tag = 11;
pub const GRAPH_OUTPUT: Tag = 12;
pub const GRAPH_VALUE_INFO: Tag = 13;
pub const GRAPH_PROPERTY: Tag = 16;
pub const VALUE_NAME: Tag = 1;

pub const FUNCTION_INPUT: Tag = 4;
pub const FUNCTION_NODE: Tag = 7;
pub const FUNCTION_OPSET: Tag = 9;
pub const FUNCTION_VALUE_INFO: Tag = 12;

pub const NODE_INPUT: Tag = 1;
pub const NODE_OUTPUT: Tag = 2;
pub const NODE_OP: Tag = 4;
pub const NODE_ATTRIBUTE: Tag = 5;
pub const NODE_DOMAIN: Tag = 7;

pub const ATTRIBUTE_NAME: Tag = 1;
pub const ATTRIBUTE_INT: Tag = 3;
pub const ATTRIBUTE_TENSOR: Tag = 5;
pub const ATTRIBUTE_INTS: Tag = 8;
pub const ATTRIBUTE_DOC: Tag = 13;
pub const ATTRIBUTE_TYPE: Tag = 20;
pub const ATTRIBUTE_REFERENCE: Tag = 21;

pub const TENSOR_DIM: Tag = 1;
pub const TENSOR_TYPE: Tag = 2;
pub const TENSOR_NAME: Tag = 8;
pub const TENSOR_RAW_DATA: Tag = 9;
pub const TENSOR_EXTERNAL_DATA: Tag = 13;
pub const TENSOR_LOCATION: Tag = 14;

/// Values of `TensorProto.DataType`.
pub const FLOAT: i64 = 1;
pub const INT8: i64 = 3;
pub const INT64: i64 = 7;
pub const FLOAT16: i64 = 10;
pub const INT4: i64 = 22;

/// Values of `AttributeProto.AttributeType`.
pub const ONE_FLOAT: i64 = 1;
pub const ONE_INT: i64 = 2;
pub const MANY_INTS: i64 = 7;

pub fn node(op: &str, inputs: &[&str], output: &str) -> Message {
    let inputs = inputs.iter().copied();
    Message::default().with_all(NODE_INPUT, inputs).with(NODE_OUTPUT, output).with(NODE_OP, op)
}

pub fn int_attribute(name: &str, value: i64) -> Message {
    let named = Message::default().with(ATTRIBUTE_NAME, name);
    named.with(ATTRIBUTE_INT, value).with(ATTRIBUTE_TYPE, ONE_INT)
}

pub fn ints_attribute(name: &str, values: impl IntoIterator<Item = i64>) -> Message {
    let named = Message::default().with(ATTRIBUTE_NAME, name);
    named.with_all(ATTRIBUTE_INTS, values).with(ATTRIBUTE_TYPE, MANY_INTS)
}

pub fn attribute(node: &Message, name: &str) -> Option<Message> {
    node.messages(NODE_ATTRIBUTE).find(|attribute| attribute.text(ATTRIBUTE_NAME) == name)
}

pub fn tensor(name: &str, data_type: i64, shape: &[usize], data: Bytes) -> Message {
    let shaped = Message::default().with_all(TENSOR_DIM, shape.iter().map(|&size| size as i64));
    shaped.with(TENSOR_TYPE, data_type).with(TENSOR_NAME, name).with(TENSOR_RAW_DATA, data)
}

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The names of the values in one scope.
#[derive(Clone)]
pub struct Names {
    /// Shared, since each price of a tensor is worked out on a clone.
    original: Arc<HashSet<String>>,
    added: HashSet<String>,
}

impl Names {
    pub fn new(nodes: impl Iterator<Item = Message>, others: impl Iterator<Item = String>) -> Self {
        let outputs = nodes.flat_map(|node| node.texts(NODE_OUTPUT).collect::<Vec<_>>());
        Self { original: Arc::new(outputs.chain(others).collect()), added: HashSet::new() }
    }

    pub fn of_graph(graph: &Message) -> Self {
        let inputs = graph.messages(GRAPH_INPUT).map(|input| input.text(VALUE_NAME));
        let tensors = graph.messages(GRAPH_INITIALIZER).map(|tensor| tensor.text(TENSOR_NAME));
        Self::new(graph.messages(GRAPH_NODE), inputs.chain(tensors))
    }

    /// A name that nothing else in the scope has.
    pub fn fresh(&mut self, stem: &str, purpose: &str) -> String {
        let mut name = format!("{stem}_{purpose}");
        while self.original.contains(&name) || !self.added.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

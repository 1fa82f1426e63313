//! A raised model must read, in its new opset, as the same function.

use bytes::Bytes;
use oneplan_layers::tensor::Tensor;

use super::Document;
use super::schema::*;
use super::wire::{Field, Message};
use crate::graph::Graph;
use crate::quantize::Format;
use crate::read::read;
use crate::reference::Interpreter;

fn opset(version: i64) -> Message {
    Message::default().with(OPSET_VERSION, version)
}

fn float_attribute(name: &str, value: f32) -> Message {
    let value =
        Field::Fixed(prost::encoding::WireType::ThirtyTwoBit, value.to_le_bytes().to_vec().into());
    Message::default().with(ATTRIBUTE_NAME, name).with(2, value).with(ATTRIBUTE_TYPE, ONE_FLOAT)
}

fn with(op: &str, attributes: impl IntoIterator<Item = Message>) -> Message {
    node(op, &["x"], "y").with_all(NODE_ATTRIBUTE, attributes)
}

/// A model that applies nodes to a constant `x` of shape `[2, 1, 3, 4]`.
fn model(version: i64, nodes: impl IntoIterator<Item = Message>) -> Message {
    let x = (0..24).flat_map(|i| ((i * 7 % 11) as f32 / 4.0).to_le_bytes()).collect();
    let graph = Message::default()
        .with_all(GRAPH_NODE, nodes)
        .with(GRAPH_INITIALIZER, tensor("x", FLOAT, &[2, 1, 3, 4], x))
        .with(GRAPH_OUTPUT, Message::default().with(VALUE_NAME, "y"));
    let header = Message::default().with(MODEL_IR_VERSION, 8).with(MODEL_OPSET, opset(version));
    header.with(MODEL_GRAPH, graph)
}

fn graph(file: Bytes) -> Graph {
    read("m.onnx", file, &|_| unreachable!()).unwrap()
}

fn answer(graph: &Graph) -> Vec<Tensor> {
    Interpreter::new(graph).unwrap().run(&[]).unwrap()
}

#[track_caller]
fn raised(model: Message) -> Message {
    let old = graph(model.encode());
    let file = Document::new(&old, Format::Int4).unwrap().encode([]);
    assert_eq!(answer(&graph(file.clone())), answer(&old));
    let new = Message::decode(file);
    assert_eq!(super::opset::imported(&new, MODEL_OPSET), Some(21));
    new
}

#[test]
fn attributes_become_inputs() {
    let axes = |axes: &[i64]| ints_attribute("axes", axes.iter().copied());
    let split = |attributes| with("Split", attributes).with(NODE_OUTPUT, "rest");
    let last_axis = int_attribute("axis", 3);
    for (version, node) in [
        (
            9,
            with("Slice", [ints_attribute("starts", [1]), ints_attribute("ends", [3]), axes(&[3])]),
        ),
        (9, with("Clip", [float_attribute("max", 1.0)])),
        (11, with("Dropout", [float_attribute("ratio", 0.1)])),
        (11, with("Squeeze", [])),
        (11, with("Unsqueeze", [axes(&[0, -1])])),
        (12, with("ReduceSum", [axes(&[2]), int_attribute("keepdims", 0)])),
        (17, with("ReduceMean", [axes(&[-1])])),
        (17, with("ReduceMax", [])),
        (11, split(vec![last_axis.clone(), ints_attribute("split", [1, 3])])),
        (17, split(vec![last_axis])),
    ] {
        raised(model(version, [node]));
    }
}

#[test]
fn an_old_softmax_keeps_its_trailing_axes() {
    for axis in [None, Some(0), Some(2), Some(3), Some(-1), Some(-2)] {
        raised(model(11, [with("Softmax", axis.map(|axis| int_attribute("axis", axis)))]));
    }
}

#[test]
fn functions_are_raised_with_their_attribute_references() {
    let referring = ints_attribute("axes", []).with(ATTRIBUTE_REFERENCE, "over");
    let function = Message::default()
        .with(1, "Average")
        .with(FUNCTION_INPUT, "x")
        .with(5, "y")
        .with(FUNCTION_NODE, with("ReduceMean", [referring]))
        .with(FUNCTION_OPSET, opset(17))
        .with(10, "local");
    let call = with("Average", [ints_attribute("over", [2])]).with(NODE_DOMAIN, "local");
    let local = opset(1).with(OPSET_DOMAIN, "local");
    let new = raised(model(17, [call]).with(MODEL_OPSET, local).with(MODEL_FUNCTION, function));
    assert_eq!(super::opset::imported(&new.message(MODEL_FUNCTION), FUNCTION_OPSET), Some(21));
}

#[test]
fn dead_nodes_go_and_new_names_avoid_old_ones() {
    let nodes = [
        node("Upsample", &["x"], "dead"),
        node("Neg", &["x"], "y_axes"),
        node("Unsqueeze", &["y_axes"], "y").with(NODE_ATTRIBUTE, ints_attribute("axes", [0])),
    ];
    let graph = raised(model(11, nodes)).message(MODEL_GRAPH);
    let operators: Vec<_> = graph.messages(GRAPH_NODE).map(|node| node.text(NODE_OP)).collect();
    assert_eq!(operators, ["Neg", "Constant", "Unsqueeze"]);
}

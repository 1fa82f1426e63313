//! Raises a model's opset, restating each operator whose form changed on the way.

use super::schema::*;
use super::wire::{Message, Tag};

/// The opset in which these attributes of an operator became its further inputs, in order.
fn moved(op: &str) -> Option<(i64, &'static [&'static str])> {
    Some(match op {
        "Slice" => (10, &["starts", "ends", "axes"]),
        "Clip" => (11, &["min", "max"]),
        "Pad" => (11, &["pads", "value"]),
        "Dropout" => (12, &["ratio"]),
        "Squeeze" | "Unsqueeze" | "ReduceSum" => (13, &["axes"]),
        "Split" => (13, &["split"]),
        _ if op.starts_with("Reduce") => (18, &["axes"]),
        _ => return None,
    })
}

/// The version of the standard domain that a model or a function imports.
pub fn imported(owner: &Message, imports: Tag) -> Option<i64> {
    let standard = owner.messages(imports).filter(|opset| is_standard(&opset.text(OPSET_DOMAIN)));
    standard.last()?.int(OPSET_VERSION)
}

/// The same model in opset `to`, which is at least 13.
pub fn raised(model: Message, from: i64, to: i64) -> Message {
    let graph = model.message(MODEL_GRAPH);
    let mut raise = Raise { from, to, names: Names::of_graph(&graph) };
    let graph = graph.mapping(GRAPH_NODE, |node| raise.node(node));
    // ONNX demands that functions agree with the model on every operator's version.
    let model = model.mapping(MODEL_FUNCTION, |function| {
        let from = imported(&function, FUNCTION_OPSET).unwrap_or(from);
        let names = Names::new(function.messages(FUNCTION_NODE), function.texts(FUNCTION_INPUT));
        let mut raise = Raise { from, to, names };
        let function = function.mapping(FUNCTION_NODE, |node| raise.node(node));
        [importing(function, FUNCTION_OPSET, to)]
    });
    importing(model, MODEL_OPSET, to).replacing(MODEL_GRAPH, [graph])
}

fn importing(owner: Message, imports: Tag, version: i64) -> Message {
    owner.mapping(imports, |opset| match is_standard(&opset.text(OPSET_DOMAIN)) {
        true => [opset.replacing(OPSET_VERSION, [version])],
        false => [opset],
    })
}

struct Raise {
    from: i64,
    to: i64,
    names: Names,
}

impl Raise {
    fn crosses(&self, version: i64) -> bool {
        self.from < version && version <= self.to
    }

    fn node(&mut self, mut node: Message) -> Vec<Message> {
        if !is_standard(&node.text(NODE_DOMAIN)) {
            return vec![node];
        }
        let (op, mut nodes) = (node.text(NODE_OP), Vec::new());
        if matches!(&*op, "Softmax" | "LogSoftmax") && self.crosses(13) {
            return self.softmax(node);
        }
        if let Some((_, names)) = moved(&op).filter(|(version, _)| self.crosses(*version)) {
            node = self.with_inputs_for(names, node, &mut nodes);
        }
        let has_sizes = node.texts(NODE_INPUT).nth(1).is_some_and(|sizes| !sizes.is_empty());
        if op == "Split" && self.crosses(18) && !has_sizes {
            let pieces = node.texts(NODE_OUTPUT).count() as i64;
            node = node.with(NODE_ATTRIBUTE, int_attribute("num_outputs", pieces));
        }
        nodes.push(node);
        nodes
    }

    /// Moves attributes to Constant nodes, where a reference to a function's attribute stays valid.
    fn with_inputs_for(
        &mut self,
        names: &[&str],
        node: Message,
        constants: &mut Vec<Message>,
    ) -> Message {
        let mut inputs = Vec::new();
        for (position, name) in names.iter().enumerate() {
            let Some(value) = attribute(&node, name) else { continue };
            let is_float = value.int(ATTRIBUTE_TYPE) == Some(ONE_FLOAT);
            let value = value
                .replacing(ATTRIBUTE_NAME, [if is_float { "value_float" } else { "value_ints" }]);
            let input = self.names.fresh(&node.text(NODE_OUTPUT), name);
            constants
                .push(super::schema::node("Constant", &[], &input).with(NODE_ATTRIBUTE, value));
            inputs.resize(position, String::new());
            inputs.push(input);
        }
        let stays = |attribute: &Message| !names.contains(&&*attribute.text(ATTRIBUTE_NAME));
        node.mapping(NODE_ATTRIBUTE, |attribute| Some(attribute).filter(stays))
            .with_all(NODE_INPUT, inputs.iter().map(String::as_str))
    }

    /// Before opset 13, a softmax runs over its axis and all later ones together.
    fn softmax(&mut self, old: Message) -> Vec<Message> {
        let axis = attribute(&old, "axis").unwrap_or_else(|| int_attribute("axis", 1));
        let known = axis.int(ATTRIBUTE_INT).filter(|_| axis.text(ATTRIBUTE_REFERENCE).is_empty());
        if known == Some(-1) {
            return vec![old];
        }
        let (x, y) = (old.text(NODE_INPUT), old.text(NODE_OUTPUT));
        let [shape, sizes, rows, flat] =
            ["shape", "sizes", "rows", "flat"].map(|part| self.names.fresh(&y, part));
        let flattening = match known {
            // This leaves `x` as it is in the usual case, where the axis is the last.
            Some(kept @ 0..64) => vec![
                node("Constant", &[], &sizes).with(
                    NODE_ATTRIBUTE,
                    ints_attribute("value_ints", (0..kept).map(|_| 0).chain([-1])),
                ),
                node("Reshape", &[&x, &sizes], &rows),
            ],
            _ => vec![node("Flatten", &[&x], &rows).with(NODE_ATTRIBUTE, axis)],
        };
        let softmax = old
            .without(NODE_ATTRIBUTE)
            .replacing(NODE_INPUT, [&*rows])
            .replacing(NODE_OUTPUT, [&*flat]);
        [
            flattening,
            vec![softmax, node("Shape", &[&x], &shape), node("Reshape", &[&flat, &shape], &y)],
        ]
        .concat()
    }
}

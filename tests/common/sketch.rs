//! Small ONNX models from a line per node: `result = Operator operands... attribute=value...`.
//!
//! An operand is a result's name, `[2,3]` for seeded weights of that shape, `{2,3}` for a list of
//! integers, or a number. `name = Input {2,length}` declares an input. The last line is the output.

use oneplan::graph::Graph;
use onnx_protobuf::attribute_proto::AttributeType;
use onnx_protobuf::tensor_shape_proto::Dimension;
use onnx_protobuf::{
    AttributeProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto, ValueInfoProto,
};
use protobuf::Message;

pub const FLOAT: i32 = 1;
pub const INT64: i32 = 7;

pub fn graph(text: &str) -> Graph {
    let absent = |_: &str| Err(std::io::ErrorKind::NotFound.into());
    let graph = oneplan::read::read("model.onnx", file(text).into(), &absent);
    graph.unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// The bytes of the ONNX file.
pub fn file(text: &str) -> Vec<u8> {
    let mut model = ModelProto { ir_version: 8, ..Default::default() };
    model.opset_import.push(OperatorSetIdProto { version: 17, ..Default::default() });
    let graph = model.graph.mut_or_insert_default();
    let mut rng = fastrand::Rng::with_seed(7);
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let [name, "=", op, words @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{line:?} is not a node");
        };
        if *op == "Input" {
            graph.input.push(input(name, words[0]));
            continue;
        }
        let (name, op_type) = (name.to_string(), op.to_string());
        let mut node =
            NodeProto { output: vec![name.clone()], name, op_type, ..Default::default() };
        for word in words {
            if let Some((name, value)) = word.split_once('=') {
                node.attribute.push(attribute(name, value));
            } else if let Some(tensor) = constant(word, &mut rng) {
                let name = format!("constant{}", graph.initializer.len());
                node.input.push(name.clone());
                graph.initializer.push(TensorProto { name, ..tensor });
            } else {
                node.input.push(word.to_string());
            }
        }
        graph.node.push(node);
    }
    let name = graph.node.last().unwrap().name.clone();
    graph.output.push(ValueInfoProto { name, ..Default::default() });
    model.write_to_bytes().unwrap()
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list[1..list.len() - 1].split(',')
}

fn integers(list: &str) -> Vec<i64> {
    items(list).map(|item| item.parse().unwrap()).collect()
}

fn input(name: &str, shape: &str) -> ValueInfoProto {
    let mut input = ValueInfoProto { name: name.into(), ..Default::default() };
    let tensor = input.type_.mut_or_insert_default().mut_tensor_type();
    tensor.elem_type = INT64;
    for item in items(shape) {
        let mut dim = Dimension::new();
        match item.parse() {
            Ok(length) => dim.set_dim_value(length),
            Err(_) => dim.set_dim_param(item.into()),
        }
        tensor.shape.mut_or_insert_default().dim.push(dim);
    }
    input
}

fn constant(word: &str, rng: &mut fastrand::Rng) -> Option<TensorProto> {
    let floats =
        |dims, float_data| TensorProto { data_type: FLOAT, dims, float_data, ..Default::default() };
    let ints =
        |dims, int64_data| TensorProto { data_type: INT64, dims, int64_data, ..Default::default() };
    Some(if word.starts_with('[') {
        let count = integers(word).iter().product();
        floats(integers(word), (0..count).map(|_: i64| rng.f32() * 2.0 - 1.0).collect())
    } else if word.starts_with('{') {
        ints(vec![items(word).count() as i64], integers(word))
    } else if let Ok(integer) = word.parse() {
        ints(vec![], vec![integer])
    } else {
        floats(vec![], vec![word.parse().ok()?])
    })
}

pub fn attribute(name: &str, value: &str) -> AttributeProto {
    let mut attribute = AttributeProto { name: name.into(), ..Default::default() };
    let kind = if value.starts_with('{') {
        attribute.ints = integers(value);
        AttributeType::INTS
    } else if let Ok(integer) = value.parse() {
        attribute.i = integer;
        AttributeType::INT
    } else if let Ok(float) = value.parse() {
        attribute.f = float;
        AttributeType::FLOAT
    } else {
        attribute.s = value.into();
        AttributeType::STRING
    };
    AttributeProto { type_: kind.into(), ..attribute }
}

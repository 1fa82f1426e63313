//! Small models, encoded by a protobuf library other than the one that reads them.

use std::io::ErrorKind;

use oneplan::graph::Graph;
use oneplan::reference::Interpreter;
use oneplan::{Error, Result};
use oneplan_layers::tensor::Tensor;
use onnx_protobuf::attribute_proto::AttributeType;
use onnx_protobuf::tensor_proto::{DataLocation, DataType};
use onnx_protobuf::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto,
    StringStringEntryProto, TensorProto, ValueInfoProto, tensor_shape_proto,
};
use protobuf::Message;

/// The domain of the functions that tests define.
const LOCAL: &str = "local";

/// Names separated by spaces, where `_` is one that is left out.
fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(|name| if name == "_" { "" } else { name }.to_owned()).collect()
}

/// `op` may start with a domain, as in `local.Twice`.
pub fn node(op: &str, inputs: &str, outputs: &str, attribute: Vec<AttributeProto>) -> NodeProto {
    let (domain, op) = op.rsplit_once('.').unwrap_or(("", op));
    let (domain, op_type) = (domain.to_owned(), op.to_owned());
    NodeProto {
        domain,
        op_type,
        input: names(inputs),
        output: names(outputs),
        attribute,
        ..Default::default()
    }
}

pub fn plain(op: &str, inputs: &str, outputs: &str) -> NodeProto {
    node(op, inputs, outputs, Vec::new())
}

fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.to_owned(), type_: kind.into(), ..Default::default() }
}

pub fn int(name: &str, i: i64) -> AttributeProto {
    AttributeProto { i, ..attribute(name, AttributeType::INT) }
}

pub fn float(name: &str, f: f32) -> AttributeProto {
    AttributeProto { f, ..attribute(name, AttributeType::FLOAT) }
}

pub fn reference(name: &str, to: &str) -> AttributeProto {
    AttributeProto { ref_attr_name: to.to_owned(), ..attribute(name, AttributeType::FLOAT) }
}

/// A tensor without data.
pub fn tensor(name: &str, kind: DataType, dims: &[i64]) -> TensorProto {
    TensorProto {
        name: name.to_owned(),
        data_type: kind as i32,
        dims: dims.to_vec(),
        ..Default::default()
    }
}

pub fn floats(name: &str, dims: &[i64], values: &[f32]) -> TensorProto {
    let raw_data = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    TensorProto { raw_data, ..tensor(name, DataType::FLOAT, dims) }
}

pub fn ints(name: &str, values: &[i64]) -> TensorProto {
    TensorProto {
        int64_data: values.to_vec(),
        ..tensor(name, DataType::INT64, &[values.len() as i64])
    }
}

/// Two floats called `w`, kept outside the model.
pub fn external(entries: &[(&str, &str)]) -> TensorProto {
    let entry = |&(key, value): &(&str, &str)| StringStringEntryProto {
        key: key.to_owned(),
        value: value.to_owned(),
        ..Default::default()
    };
    TensorProto {
        data_location: DataLocation::EXTERNAL.into(),
        external_data: entries.iter().map(entry).collect(),
        ..tensor("w", DataType::FLOAT, &[2])
    }
}

pub fn declared(name: &str, dims: &[i64]) -> ValueInfoProto {
    let mut value = ValueInfoProto { name: name.to_owned(), ..Default::default() };
    let tensor = value.type_.mut_or_insert_default().mut_tensor_type();
    tensor.elem_type = DataType::FLOAT as i32;
    let dim = |&size| {
        let mut dim = tensor_shape_proto::Dimension::new();
        dim.set_dim_value(size);
        dim
    };
    tensor.shape.mut_or_insert_default().dim = dims.iter().map(dim).collect();
    value
}

pub fn opset(domain: &str, version: i64) -> OperatorSetIdProto {
    OperatorSetIdProto { domain: domain.to_owned(), version, ..Default::default() }
}

/// A function in the domain `local`, from `a` to `b`.
pub fn function(name: &str, node: Vec<NodeProto>) -> FunctionProto {
    let (name, domain) = (name.to_owned(), LOCAL.to_owned());
    let opset_import = vec![opset("", 17), opset(LOCAL, 1)];
    FunctionProto {
        name,
        domain,
        input: names("a"),
        output: names("b"),
        node,
        opset_import,
        ..Default::default()
    }
}

/// A model from `x`, one row of two floats, to `y`.
pub fn model(node: Vec<NodeProto>, initializer: Vec<TensorProto>) -> ModelProto {
    let (input, output) = (vec![declared("x", &[1, 2])], vec![declared("y", &[])]);
    ModelProto {
        ir_version: 9,
        graph: Some(GraphProto { node, initializer, input, output, ..Default::default() }).into(),
        opset_import: vec![opset("", 17), opset("com.microsoft", 1), opset(LOCAL, 1)],
        ..Default::default()
    }
}

/// A model whose output is this tensor, which must be called `w`.
pub fn holding(tensor: TensorProto) -> ModelProto {
    model(vec![plain("Identity", "w", "y")], vec![tensor])
}

pub fn encoded(model: &ModelProto) -> Vec<u8> {
    model.write_to_bytes().unwrap()
}

pub fn read_bytes(bytes: Vec<u8>) -> Result<Graph> {
    oneplan::read::read("m.onnx", bytes.into(), &|_| Err(ErrorKind::NotFound.into()))
}

pub fn read(model: &ModelProto) -> Result<Graph> {
    read_bytes(encoded(model))
}

/// The elements of `y`.
pub fn answer(graph: &Graph, x: [f32; 2]) -> Vec<f32> {
    let outputs = Interpreter::new(graph).unwrap().run(&[Tensor::floats(&[1, 2], x.to_vec())]);
    match &outputs.unwrap()[0] {
        Tensor::Float(y) => y.iter().copied().collect(),
        Tensor::Int(y, _) => y.iter().map(|&value| value as f32).collect(),
    }
}

#[track_caller]
pub fn assert_unreadable<T>(result: Result<T>, words: &str) {
    let error = result.err().expect("it should be unreadable");
    assert!(
        matches!(error, Error::Unreadable { .. }) && error.to_string().contains(words),
        "{error}"
    );
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &str) {
    let error = result.err().expect("it should be refused");
    assert!(matches!(error, Error::Refused(_)) && error.to_string().contains(words), "{error}");
}

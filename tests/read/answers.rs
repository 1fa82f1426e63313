//! Whole models give ONNX Runtime's answers on the interpreter.

use std::fs;
use std::path::Path;

use oneplan::graph::Graph;
use oneplan::read::read_file;
use oneplan::reference::Interpreter;
use oneplan_layers::tensor::{Dtype, Tensor};
use serde_json::Value;

use crate::common::{assert_close, models_in, repository, zoo};

/// The shape and elements of nested JSON lists.
fn flattened(value: &Value) -> (Vec<usize>, Vec<f64>) {
    let Value::Array(rows) = value else {
        return (Vec::new(), vec![value.as_f64().or(value.as_bool().map(f64::from)).unwrap()]);
    };
    let shape = [vec![rows.len()], flattened(&rows[0]).0].concat();
    (shape, rows.iter().flat_map(|row| flattened(row).1).collect())
}

pub fn cases(model: &Path) -> Vec<Value> {
    let text = fs::read_to_string(model.with_extension("jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn inputs(graph: &Graph, case: &Value) -> Option<Vec<Tensor>> {
    let tensor = |name: &str| {
        let (shape, values) = flattened(case["inputs"].get(name)?);
        Some(Tensor::ints(&shape, values.iter().map(|&x| x as i64).collect(), Dtype::I64))
    };
    graph.inputs.iter().map(|input| tensor(&input.name)).collect()
}

pub fn assert_answers(model: &Path, cases: &[Value]) {
    println!("{}", model.display());
    let graph = read_file(model).unwrap_or_else(|error| panic!("{error}"));
    let interpreter = Interpreter::new(&graph).unwrap_or_else(|error| panic!("{error}"));
    assert!(!cases.is_empty());
    for case in cases {
        let found = interpreter.run(&inputs(&graph, case).unwrap()).unwrap();
        for (output, found) in graph.outputs.iter().zip(found) {
            let (shape, expected) = flattened(&case["outputs"][&output.name]);
            let Tensor::Float(found) = found else { panic!("{} is not float", output.name) };
            assert_eq!(found.shape(), shape);
            let expected: Vec<_> = expected.iter().map(|&x| x as f32).collect();
            assert_close(found.as_slice().unwrap(), &expected);
        }
    }
}

#[test]
fn the_carried_models_agree() {
    for model in models_in(&repository("tests/models")) {
        assert_answers(&model, &cases(&model));
    }
}

#[test]
#[ignore = "needs ONEPLAN_ZOO"]
fn the_zoo_agrees_near_misses_included() {
    for model in ["core", "exporters", "near-miss"].iter().flat_map(|part| models_in(&zoo(part))) {
        assert_answers(&model, &cases(&model));
    }
}

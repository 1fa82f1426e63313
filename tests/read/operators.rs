//! Single operators against the ONNX project's tests and ONNX Runtime's answers, both as
//! `scripts/tests/operator_cases.py` writes them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use oneplan::read::read_file;
use oneplan::reference::Interpreter;
use oneplan_layers::tensor::{Dtype, Tensor};
use serde::Deserialize;

use crate::common::{TOLERANCE, models_in, repository};

#[derive(Deserialize)]
struct Numbers {
    inputs: Vec<Listed>,
    outputs: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    r#type: String,
    shape: Vec<usize>,
    values: String,
}

impl Listed {
    fn tensor(&self) -> Tensor {
        let values = self.values.split_whitespace();
        if self.r#type.contains("float") {
            return Tensor::floats(&self.shape, values.map(|x| x.parse().unwrap()).collect());
        }
        let values = values.map(|x| x.parse::<i128>().unwrap() as i64);
        Tensor::ints(&self.shape, values.collect(), Dtype::I64)
    }

    /// Narrow floats are expected to be rounded, which the interpreter never does.
    fn matches(&self, found: &Tensor) -> bool {
        let tolerance = match self.r#type.as_str() {
            "float16" => 2e-3,
            "bfloat16" => 2e-2,
            _ => TOLERANCE,
        };
        let close = |(&a, &b): (&f32, &f32)| {
            let near = a.is_finite() && (a - b).abs() <= tolerance * a.abs().max(1.0);
            near || a == b || (a.is_nan() && b.is_nan())
        };
        self.shape == found.shape()
            && match (self.tensor(), found) {
                (Tensor::Float(own), Tensor::Float(found)) => own.iter().zip(found).all(close),
                (Tensor::Int(own, _), Tensor::Int(found, _)) => own == *found,
                _ => false,
            }
    }
}

/// Whether the model gives the listed outputs, unless it is refused.
fn agrees(model: &Path) -> oneplan::Result<bool> {
    let interpreter = Interpreter::new(&read_file(model)?)?;
    let numbers: Numbers =
        serde_json::from_slice(&fs::read(model.with_extension("json")).unwrap()).unwrap();
    let found = interpreter.run(&numbers.inputs.iter().map(Listed::tensor).collect::<Vec<_>>())?;
    let matches = |(expected, found): (&Listed, &Tensor)| expected.matches(found);
    Ok(found.len() == numbers.outputs.len() && numbers.outputs.iter().zip(&found).all(matches))
}

#[test]
fn fused_and_old_operators_agree_with_onnx_runtime() {
    let mut models = models_in(&repository("tests/operators"));
    models.retain(|model| !agrees(model).unwrap_or_else(|error| panic!("{model:?}: {error}")));
    assert!(models.is_empty(), "wrong answers: {models:#?}");
}

/// Why a node test of a claimed operator may be refused: words of the refusal, and the reason.
const EXCLUSIONS: &[(&str, &str)] = &[
    ("element type", "strings, int2, and floats of 8 bits or fewer"),
    ("fewer than 8 bits", "casts to integers of 2 or 4 bits"),
    ("not declared as a tensor", "sequences and optionals"),
    ("only its first output", "Dropout's mask, and Attention's cache and score outputs"),
    ("training mode", "Dropout whose mode is not a constant false"),
    ("of Attention (opset", "Attention with a key cache"),
    ("left_window_size", "Attention with a sliding window"),
    ("different numbers of heads", "grouped-query Attention"),
    ("[2, 9] and [2, 3] do not broadcast", "grouped-query Attention"),
    ("with reduction", "scatters that combine values instead of overwriting them"),
    ("BitShift of signed", "shifts of signed integers (opset 28)"),
    ("Listed([1, 0]) does not fit", "Gemm with transA on three axes (opset 29)"),
    ("diagonals", "Einsum with a repeated label in one operand"),
];

/// The standard operators that `docs/operators.md` lists.
fn claimed() -> BTreeSet<String> {
    let page = fs::read_to_string(repository("docs/operators.md")).unwrap();
    let (_, section) = page.split_once("### Standard").unwrap();
    let list = section.trim_start().split("\n\n").next().unwrap();
    list.split([',', ' ', '\n']).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

#[test]
#[ignore = "needs ONEPLAN_NODE_TESTS, a folder from `scripts/tests/operator_cases.py spec`"]
fn the_onnx_node_tests_pass() {
    let folder = std::env::var("ONEPLAN_NODE_TESTS").expect("ONEPLAN_NODE_TESTS should be set");
    let claimed = claimed();
    let (mut passes, mut excluded, mut failures) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for model in models_in(Path::new(&folder)) {
        let name = model.file_stem().unwrap().to_str().unwrap();
        let operator = name.split('-').next().unwrap().to_owned();
        match (claimed.contains(&operator), agrees(&model)) {
            (false, Err(_)) => {}
            (false, Ok(_)) => failures.push(format!("{name}: the operator is not documented")),
            (true, Ok(true)) => *passes.entry(operator).or_insert(0) += 1,
            (true, Ok(false)) => failures.push(format!("{name}: WRONG ANSWER")),
            (true, Err(error)) => {
                match EXCLUSIONS.iter().find(|(words, _)| error.to_string().contains(words)) {
                    Some((_, reason)) => *excluded.entry(reason).or_insert(0) += 1,
                    None => failures.push(format!("{name}: {error}")),
                }
            }
        }
    }
    println!("{} tests of {} operators pass", passes.values().sum::<usize>(), passes.len());
    excluded.iter().for_each(|(reason, count)| println!("{count} excluded: {reason}"));
    let untested = claimed.iter().filter(|operator| !passes.contains_key(*operator));
    failures.extend(untested.map(|operator| format!("{operator}: no test passes")));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

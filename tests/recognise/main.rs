//! Tidying and recognition, with no numeric self-check to fall back on.

#[path = "../common/mod.rs"]
mod common;

mod ids;
mod interface;
mod language;
mod library;
mod mutations;
mod patterns;
mod refusals;
mod sketch;
mod spellings;

use std::collections::BTreeMap;
use std::path::Path;

use oneplan::graph::Graph;
use oneplan::reference::Interpreter;
use oneplan_compute::Evaluator;
use oneplan_compute::numeric::Arithmetic;
use oneplan_layers::Model;
use oneplan_layers::tensor::Tensor;

fn recognise(graph: &Graph) -> oneplan::Result<Model> {
    let bounds = BTreeMap::from([("slots".to_owned(), 5)]);
    oneplan::recognise::recognise(graph, &bounds)
}

fn read(bytes: Vec<u8>) -> oneplan::Result<Graph> {
    oneplan::read::read("model.onnx", bytes.into(), &|_| Err(std::io::ErrorKind::NotFound.into()))
}

fn read_file(path: &Path) -> Graph {
    oneplan::read::read_file(path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

/// Compares layers with the reference interpreter on seeded inputs: full, with holes, and empty.
fn disagreement(graph: &Graph, model: &Model, seed: u64) -> Option<String> {
    let interpreter = match Interpreter::new(graph) {
        Ok(interpreter) => interpreter,
        Err(error) => return Some(format!("the reference fails: {error}")),
    };
    let mut rng = fastrand::Rng::with_seed(seed);
    for padding in [0.0, 0.4, 0.7, 1.0] {
        let mut dims = Vec::from_iter(model.dims.iter().map(|dim| rng.usize(1..=dim.max.min(7))));
        if graph
            .inputs
            .iter()
            .all(|input| matches!(input.shape[0], oneplan::graph::Extent::Fixed(_)))
        {
            dims[0] = 1;
        }
        let (mut elements, mut tensors) = (Vec::new(), Vec::new());
        for input in &model.inputs {
            let shape = Vec::from_iter(input.shape.iter().map(|size| size.at(&dims)));
            let mut draw = |_| {
                let most = input.range[1].min(if rng.bool() { 3 } else { 300 });
                if rng.f64() < padding { 0 } else { rng.i32(most.min(1)..=most) }
            };
            let values = Vec::from_iter((0..shape.iter().product()).map(&mut draw));
            tensors.push(Tensor::ints(
                &shape,
                values.iter().map(|&n| n.into()).collect(),
                input.dtype,
            ));
            elements.push(values);
        }
        let expected = match interpreter.run(&tensors) {
            Ok(expected) => expected,
            Err(error) => return Some(format!("the reference fails: {error}")),
        };
        let found = Evaluator::new(model, Arithmetic::Fast).run(&dims, &elements);
        for ((expected, found), output) in expected.iter().zip(found).zip(&model.outputs) {
            let shape = Vec::from_iter(output.shape.iter().map(|size| size.at(&dims)));
            let Tensor::Float(expected) = expected else { return Some("not floats".into()) };
            let is_close =
                |(&a, &b): (&f32, &f32)| oneplan_format::Plan::error(a, b) <= common::TOLERANCE;
            if expected.shape() != shape || !expected.iter().zip(&found).all(is_close) {
                return Some(format!("expected {expected}, found {found:?} in shape {shape:?}"));
            }
        }
    }
    None
}

#[test]
fn the_carried_models_become_layers_that_agree_with_their_graphs() {
    for path in common::models_in(&common::repository("tests/models")) {
        let graph = read_file(&path);
        let model = recognise(&graph).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        assert_eq!(disagreement(&graph, &model, 1), None, "{path:?}");
        let mut credited = model.layers.iter().flat_map(|layer| &layer.nodes).collect::<Vec<_>>();
        credited.sort();
        let is_credited =
            |node: &oneplan::graph::Node| credited.binary_search(&&node.origin).is_ok();
        assert!(graph.nodes.iter().all(is_credited), "{path:?} has a node in no layer");
    }
}

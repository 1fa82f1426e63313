//! Damaged models never panic the reader, the recogniser or the interpreter.
//!
//! Each test tries a fixed number of seeds. `ONEPLAN_FUZZ_SECONDS` makes it go on for that long,
//! and `ONEPLAN_FUZZ_SEED` sets the first seed.

use std::collections::BTreeMap;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use bytes::Bytes;
use fastrand::Rng;
use oneplan::graph::{Extent, Graph, Input};
use oneplan::reference::Interpreter;
use oneplan_layers::tensor::Tensor;
use onnx_protobuf::{GraphProto, ModelProto, NodeProto, TensorProto};
use protobuf::Message;

use crate::build::{encoded, ints};
use crate::common::{model, models_in, repository};

const AWKWARD: [i64; 14] =
    [0, 1, -1, 2, -2, 3, 4, 7, 16, -17, 1 << 31, 1 << 40, i64::MAX, i64::MIN];
const DYNAMIC_LENGTH: usize = 3;

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(0, |value| value.parse().unwrap())
}

/// The models that the repository carries, and the ONNX node tests if they are at hand.
fn corpus() -> [Vec<Vec<u8>>; 2] {
    let files = |folder| models_in(folder).into_iter().map(|path| fs::read(path).unwrap());
    let (models, operators) = (repository("tests/models"), repository("tests/operators"));
    let node_tests = std::env::var_os("ONEPLAN_NODE_TESTS").map(std::path::PathBuf::from);
    let node_tests = node_tests.as_deref().into_iter().flat_map(files);
    [files(&models).collect(), files(&operators).chain(node_tests).collect()]
}

fn fuzz(seeds: usize, damaged: impl Fn(&mut Rng) -> Vec<u8>) {
    let sidecar =
        Bytes::from(fs::read(model("external-data").with_extension("onnx.data")).unwrap());
    let (start, seconds) = (Instant::now(), setting("ONEPLAN_FUZZ_SECONDS"));
    let (mut tried, mut read, mut ran) = (0, 0, 0);
    while tried < seeds || start.elapsed().as_secs() < seconds {
        let seed = setting("ONEPLAN_FUZZ_SEED") + tried as u64;
        let bytes = damaged(&mut Rng::with_seed(seed));
        let attempt = || {
            let graph = oneplan::read::read("m.onnx", bytes.into(), &|_| Ok(sidecar.clone()));
            graph.ok().map(|graph| exercise(&graph))
        };
        let outcome =
            catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|_| panic!("seed {seed}"));
        tried += 1;
        read += usize::from(outcome.is_some());
        ran += usize::from(outcome == Some(true));
    }
    println!("{tried} tried, {read} read, {ran} ran");
    assert!(0 < ran && ran < read && read < tried, "the damage should reach every stage");
}

/// Says whether the graph ran.
fn exercise(graph: &Graph) -> bool {
    let mut bounds = BTreeMap::new();
    let mut input = |input: &Input| {
        let size = |extent: &Extent| match extent {
            Extent::Fixed(size) => *size,
            Extent::Named(name) => *bounds.entry(name.clone()).or_insert(DYNAMIC_LENGTH),
        };
        let shape: Vec<_> = input.shape.iter().map(size).collect();
        let values =
            (0..oneplan::graph::limits::elements_within(&shape, 1 << 16)?).map(|i| (i + 1) % 2);
        Some(match input.dtype.is_float() {
            true => Tensor::floats(&shape, values.map(|value| value as f32).collect()),
            false => Tensor::ints(&shape, values.map(|value| value as i64).collect(), input.dtype),
        })
    };
    let inputs: Vec<_> = graph.inputs.iter().filter_map(&mut input).collect();
    let _ = oneplan::recognise::recognise(graph, &bounds);
    Interpreter::new(graph).and_then(|interpreter| interpreter.run_within(&inputs, 1 << 22)).is_ok()
}

fn pick<'a, T>(random: &mut Rng, items: &'a [T]) -> &'a T {
    &items[random.usize(..items.len())]
}

fn pick_mut<'a, T>(random: &mut Rng, items: &'a mut [T]) -> Option<&'a mut T> {
    let index = random.usize(..items.len().max(1));
    items.get_mut(index)
}

/// Whole models are slower to run than single operators, so they get one turn in eight.
fn specimen<'a, T>(random: &mut Rng, corpus: &'a [Vec<T>; 2]) -> &'a T {
    let part = usize::from(random.u8(..8) > 0);
    pick(random, &corpus[part])
}

#[test]
fn damaged_bytes() {
    let corpus = corpus();
    fuzz(1000, |random| {
        let mut bytes = specimen(random, &corpus).clone();
        for _ in 0..random.usize(1..4) {
            // Nodes come first in a file and declarations last, with weights between.
            let near_end = bytes.len().saturating_sub(200);
            let at = *pick(
                &mut random.fork(),
                &[random.usize(..bytes.len()), random.usize(near_end..bytes.len())],
            );
            match random.u8(..10) {
                0 => bytes.insert(at, random.u8(..)),
                1 => drop(bytes.remove(at)),
                2..5 => bytes[at] ^= 1 << random.u8(..8),
                5..8 => bytes[at] = random.u8(..8),
                _ => bytes[at] = random.u8(..),
            }
        }
        bytes
    });
}

#[test]
fn damaged_structure() {
    let corpus = corpus().map(|files| {
        files.iter().map(|bytes| ModelProto::parse_from_bytes(bytes).unwrap()).collect::<Vec<_>>()
    });
    fuzz(1500, |random| {
        let mut model = specimen(random, &corpus).clone();
        for _ in 0..random.usize(1..4) {
            let donor = &specimen(random, &corpus).graph;
            let donor = pick(random, &donor.node);
            if random.u8(..20) == 0 {
                model.opset_import[0].version = random.i64(6..31);
            }
            let graph = model.graph.mut_or_insert_default();
            // Damage that finds nothing to act on is skipped.
            let _ = match (random.u8(..20), pick_mut(random, &mut model.functions)) {
                (..8, Some(function)) => damage_node(random, &mut function.node, donor),
                (..12, _) => damage_node(random, &mut graph.node, donor),
                _ => damage_values(random, graph),
            };
        }
        encoded(&model)
    });
}

fn damage_node(random: &mut Rng, nodes: &mut [NodeProto], donor: &NodeProto) -> Option<()> {
    let position = random.usize(..nodes.len());
    let earlier = &nodes[random.usize(position.saturating_sub(8)..=position)];
    let name = random.choice(&earlier.input).cloned().unwrap_or_default();
    let (node, number) = (&mut nodes[position], *pick(random, &AWKWARD));
    match random.u8(..10) {
        0..3 => {
            (node.op_type, node.domain) = (donor.op_type.clone(), donor.domain.clone());
            node.attribute = donor.attribute.clone();
            node.input.resize(donor.input.len(), name);
        }
        3 => *pick_mut(random, &mut node.input)? = name,
        4 => random.shuffle(&mut node.input),
        5 => drop(node.input.pop()),
        6 => node.output.push(String::new()),
        _ => {
            let attribute = pick_mut(random, &mut node.attribute)?;
            (attribute.i, attribute.f) = (number, number as f32);
            pick_mut(random, &mut attribute.ints).into_iter().for_each(|int| *int = number);
            pick_mut(random, &mut attribute.s)
                .into_iter()
                .for_each(|byte| *byte = *pick(random, b"ijkb.,-> "));
            damage_tensor(attribute.t.as_mut()?, random)?;
        }
    }
    Some(())
}

fn damage_values(random: &mut Rng, graph: &mut GraphProto) -> Option<()> {
    let number = *pick(random, &AWKWARD);
    let input = pick_mut(random, &mut graph.input)?;
    let name = input.name.clone();
    let declared = input.type_.as_mut()?.mut_tensor_type();
    match random.u8(..8) {
        0 => declared.elem_type = random.i32(1..14),
        1 | 2 => pick_mut(random, &mut declared.shape.as_mut()?.dim)?.set_dim_value(number),
        3 => drop(declared.shape.as_mut()?.dim.pop()),
        4 | 5 => {
            let values: Vec<_> = (0..random.usize(..4)).map(|_| *pick(random, &AWKWARD)).collect();
            graph.initializer.push(ints(&name, &values));
        }
        _ => damage_tensor(pick_mut(random, &mut graph.initializer)?, random)?,
    }
    Some(())
}

fn damage_tensor(tensor: &mut TensorProto, random: &mut Rng) -> Option<()> {
    let number = *pick(random, &AWKWARD);
    match random.u8(..8) {
        0 => tensor.data_type = random.i32(1..27),
        1 => *pick_mut(random, &mut tensor.dims)? = number,
        2 => tensor.dims.insert(random.usize(..=tensor.dims.len()), 1),
        3 => tensor.dims.reverse(),
        _ => *pick_mut(random, tensor.raw_data.as_chunks_mut().0)? = number.to_le_bytes(),
    }
    Some(())
}

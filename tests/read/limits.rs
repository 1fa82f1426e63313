//! Past each limit a model is refused under a memory cap, and below them growth is linear.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Instant;

use oneplan::graph::limits;
use oneplan::read::read_file;
use oneplan::reference::Interpreter;
use oneplan_layers::tensor::Tensor;
use onnx_protobuf::{ModelProto, NodeProto, TensorProto};
use protobuf::Message;

use crate::build::*;

const CAP: isize = 200_000_000;

#[derive(Clone, Copy, Default)]
struct Usage {
    held: isize,
    peak: isize,
    /// Every byte ever asked for, which follows the work done.
    total: usize,
}

thread_local!(static USAGE: Cell<Option<Usage>> = const { Cell::new(None) });

/// Fails any allocation that takes a measured thread past the cap, which aborts the tests.
struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

fn record(change: isize) -> bool {
    let Some(Usage { held, peak, total }) = USAGE.get() else { return true };
    let (held, total) = (held + change, total + change.max(0) as usize);
    USAGE.set(Some(Usage { held, peak: peak.max(held), total }));
    held <= CAP
}

// SAFETY: it passes each request on to the system's allocator, or fails it.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if record(layout.size() as isize) {
            unsafe { System.alloc(layout) }
        } else {
            std::ptr::null_mut()
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        record(-(layout.size() as isize));
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn measured<T>(what: &str, work: impl FnOnce() -> T) -> (T, Usage) {
    let start = Instant::now();
    USAGE.set(Some(Usage::default()));
    let result = work();
    let usage = USAGE.take().unwrap();
    println!("{what}: {} MB, {:.0?}", usage.peak / 1_000_000, start.elapsed());
    (result, usage)
}

fn run(bytes: Vec<u8>) -> oneplan::Result<Vec<Tensor>> {
    Interpreter::new(&read_bytes(bytes)?)?.run(&[Tensor::floats(&[1, 2], vec![1.0; 2])])
}

#[track_caller]
fn assert_exceeds(model: &ModelProto, words: &str) {
    let bytes = encoded(model);
    assert_refused(measured(words, || run(bytes)).0, words);
}

/// `length` nodes from `x` to `y`, each made from its position, its input and its output.
fn chain(length: usize, link: impl Fn(usize, &str, &str) -> NodeProto) -> Vec<NodeProto> {
    let name = |i| match i {
        0 => "x".to_owned(),
        _ if i == length => "y".to_owned(),
        _ => format!("v{i}"),
    };
    (0..length).map(|i| link(i, &name(i), &name(i + 1))).collect()
}

/// Functions that each call the one before twice, the first of which has this body.
fn doubling(depth: usize, body: Vec<NodeProto>) -> ModelProto {
    let mut model = model(vec![plain(&format!("local.F{depth}"), "x", "y")], vec![]);
    model.functions.push(function("F0", body));
    for level in 1..=depth {
        let callee = format!("local.F{}", level - 1);
        let calls = vec![plain(&callee, "a", "t"), plain(&callee, "t", "b")];
        model.functions.push(function(&format!("F{level}"), calls));
    }
    model
}

#[test]
fn a_huge_file_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(limits::FILE_BYTES + 1).unwrap();
    assert_refused(measured("file", || read_file(file.path())).0, "bytes in a file");
}

#[test]
fn the_longest_chain_runs_and_one_more_node_is_refused() {
    let negations = |length| model(chain(length, |_, from, to| plain("Neg", from, to)), vec![]);
    let longest = encoded(&negations(limits::NODES));
    assert_eq!(
        measured("longest", || run(longest)).0.unwrap(),
        [Tensor::floats(&[1, 2], vec![1.0; 2])]
    );
    assert_exceeds(&negations(limits::NODES + 1), "limit of 50000 nodes");
}

#[test]
fn tiny_records_that_decode_large_are_refused() {
    let mut crowded = plain("Neg", "x", "y");
    (0..2_000_000).for_each(|_| crowded.mut_unknown_fields().add_length_delimited(5, Vec::new()));
    assert_exceeds(&model(vec![crowded], vec![]), "bytes of nodes and attributes");
    let pieces = format!("y {}", "_ ".repeat(500_000));
    assert_exceeds(&model(vec![plain("Split", "x", &pieces)], vec![]), "nodes after expansion");
}

#[test]
fn expansion_is_bounded() {
    let gelus = chain(limits::NODES, |_, from, to| plain("com.microsoft.FastGelu", from, to));
    assert_exceeds(&model(gelus, vec![]), "nodes after expansion");
    assert_exceeds(&doubling(30, vec![plain("Neg", "a", "b")]), "nodes after expansion");
    assert_exceeds(&doubling(30, vec![plain("Dropout", "a", "b")]), "nodes after expansion");
    let wide = node("Concat", &"a ".repeat(100_000), "b", vec![int("axis", 0)]);
    assert_exceeds(&doubling(30, vec![wide]), "bytes of inlined functions");
    assert_exceeds(&doubling(5_000, vec![plain("Neg", "a", "b")]), "32 nested function calls");
}

#[test]
fn a_long_name_is_not_copied_for_every_node_that_it_expands_to() {
    let mut model = doubling(12, vec![plain("Conv", "a", "b")]);
    model.graph.as_mut().unwrap().node[0].name = "n".repeat(1_000_000);
    assert_exceeds(&model, "Conv x4096");
}

#[test]
fn one_range_of_a_file_cannot_stand_for_gigabytes() {
    let nodes = chain(2_000, |i, from, to| plain("Add", &format!("{from} w{i}"), to));
    let alias = |i| TensorProto {
        name: format!("w{i}"),
        dims: vec![250_000, 1],
        ..external(&[("location", "w")])
    };
    let bytes = encoded(&model(nodes, (0..2_000).map(alias).collect()));
    let read = || oneplan::read::read("m.onnx", bytes.into(), &|_| Ok(vec![0; 1_000_000].into()));
    assert_refused(measured("aliases", read).0, "bytes of constants");
}

#[test]
fn results_are_bounded() {
    assert_exceeds(&holding(floats("w", &[1; limits::RANK + 1], &[1.0])), "16 axes");
    let sizes =
        || vec![ints("s", &[1 << 20, 1 << 20]), ints("one", &[1]), ints("far", &[i64::MAX])];
    for node in [
        plain("ConstantOfShape", "s", "y"),
        plain("Tile", "x s", "y"),
        plain("Range", "one far one", "y"),
    ] {
        assert_exceeds(&model(vec![node], sizes()), "exceeds the limit");
    }
}

#[test]
fn ten_times_the_nodes_or_weights_take_ten_times_the_memory() {
    let usage = |layers: usize, width: usize| {
        let nodes = chain(layers, |i, from, to| plain("Add", &format!("{from} w{i}"), to));
        let weight = |i| floats(&format!("w{i}"), &[width as i64, 1], &vec![1.0; width]);
        let bytes = encoded(&model(nodes, (0..layers).map(weight).collect()));
        let (result, usage) = measured(&format!("{layers} nodes of {width}"), || run(bytes));
        assert_eq!(result.unwrap()[0].shape(), [width, 2]);
        usage
    };
    for (usual, tenfold) in
        [(usage(1_000, 1), usage(10_000, 1)), (usage(30, 100_000), usage(30, 1_000_000))]
    {
        // A growing list may have twice the room that it needs.
        assert!(tenfold.peak < 20 * usual.peak && tenfold.total < 20 * usual.total);
    }
}

//! What the tests share: models with their cases, and playing a plan on this machine's adapter.

// Each test binary uses its own part of this module.
#![allow(dead_code)]

pub mod sketch;
pub mod translate;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use oneplan::cases::{Case, Worst};
use oneplan::graph::Graph;
use oneplan::schedule::schedule;
pub use oneplan_format::TOLERANCE;
use oneplan_format::{Call, File, Plan, Tensor};
use oneplan_layers::Model;
use oneplan_runtime::{Gpu, Player};

/// A path from the root of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// `tests/models/NAME.onnx`.
pub fn model(name: &str) -> PathBuf {
    repository(&format!("tests/models/{name}.onnx"))
}

/// A path in the zoo.
pub fn zoo(path: &str) -> PathBuf {
    let zoo = std::env::var_os("ONEPLAN_ZOO").expect("ONEPLAN_ZOO should name the zoo's folder");
    Path::new(&zoo).join(path)
}

/// The ONNX files of a folder, which must have some.
pub fn models_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    let mut models: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    models.retain(|path| path.extension().is_some_and(|extension| extension == "onnx"));
    models.sort();
    assert!(!models.is_empty(), "{folder:?} holds no models");
    models
}

/// The cases in the `.jsonl` file beside a model.
pub fn cases(model: &Path) -> Vec<Case> {
    let text = std::fs::read_to_string(model.with_extension("jsonl")).unwrap();
    text.lines().map(|line| Case::parse(line).unwrap()).collect()
}

/// One device for all tests of a binary.
pub fn gpu() -> &'static Gpu {
    static GPU: LazyLock<Gpu> =
        LazyLock::new(|| Gpu::open().unwrap_or_else(|error| panic!("{error}")));
    &GPU
}

/// A player for each variant that the device offers, so that no fault hides behind a fallback.
pub fn players(plan: &Plan, files: &[impl AsRef<[u8]>]) -> Vec<Player> {
    let offered = plan.variants.iter().filter(|variant| gpu().offers(variant));
    let alone = offered.map(|variant| Plan { variants: vec![variant.clone()], ..plan.clone() });
    let load = |plan| Player::load(gpu(), plan, files).unwrap_or_else(|error| panic!("{error}"));
    let players: Vec<_> = alone.map(load).collect();
    assert!(!players.is_empty(), "the device offers no variant of the plan");
    players
}

/// The plan that plays these layers in place of the graph, and its files.
pub fn emitted(graph: &Graph, model: &Model) -> (Plan, Vec<Vec<u8>>) {
    let (source, schedule) = (&graph.files[0], schedule(model, &Default::default()).unwrap());
    let described = vec![File::describing(&source.path, &source.bytes)];
    let emitted = oneplan::emit::emit(model, &schedule, "model", described).unwrap();
    let files = emitted.files.into_iter().map(|(_, bytes)| bytes);
    (emitted.plan, [source.bytes.to_vec()].into_iter().chain(files).collect())
}

/// Changes a plan's WGSL, as a faulty driver in effect would.
pub fn edit_wgsl(plan: &mut Plan, files: &mut [Vec<u8>], edit: impl FnOnce(&str) -> String) {
    let module = plan.kernels[0].file;
    let edited = edit(str::from_utf8(&files[module]).unwrap()).into_bytes();
    assert!(edited != files[module], "the edit finds nothing to change");
    plan.files[module] = File::describing(&plan.files[module].path, &edited);
    files[module] = edited;
}

/// Asserts that every variant that holds a call gives its expected outputs, and that one does.
pub fn assert_plays(plan: &Plan, files: &[impl AsRef<[u8]>], cases: &[Case]) {
    let calls: Vec<Call> =
        cases.iter().map(|case| case.request.clone().into_call(plan).unwrap()).collect();
    let mut played = vec![false; cases.len()];
    for mut player in players(plan, files) {
        let variant = player.plan().variants[0].clone();
        for (index, call) in calls.iter().enumerate() {
            if variant.batch.at(&call.dims) > 0 {
                let outputs = player.run_blocking(call).unwrap_or_else(|error| panic!("{error}"));
                let expected = &cases[index].expected;
                assert!(!expected.is_empty(), "case {index} expects nothing");
                let worst = Worst::of(plan, &outputs, expected).unwrap();
                assert!(worst.error <= plan.tolerance, "{}, case {index}: {worst}", variant.name);
                played[index] = true;
            }
        }
    }
    assert!(played.iter().all(|&played| played), "no variant holds some of the cases");
}

/// Asserts that numbers agree within the zoo's tolerance.
#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    for (index, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let close = Plan::error(expected, found) <= TOLERANCE;
        assert!(close, "element {index} is {found}, expected {expected}");
    }
}

/// The elements of all outputs, in order.
pub fn flattened(outputs: Vec<Tensor<f32>>) -> Vec<f32> {
    outputs.into_iter().flat_map(|tensor| tensor.data).collect()
}

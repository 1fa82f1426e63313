//! Plans on the CPU, through the command and the runtime crate, and the layers file that they need.

use std::collections::BTreeSet;
use std::task::{Context, Waker};

use oneplan::Options;
use oneplan::cases::{Generator, Padding};
use oneplan_format::{Call, Error::Changed, Error::Damaged, File, Plan};
use oneplan_layers::file::{LayersFile, MAGIC};
use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::Dtype;
use oneplan_layers::weight::Weight;
use oneplan_layers::{Condition, Formula, Function, Hidden, Ids, Kind, MapWeight, Test};
use oneplan_runtime::{Backend, Error, Player};
use serde::de::DeserializeOwned;

use crate::common::{assert_close, flattened, gpu, model, repository, sketch};
use crate::injected::EVERY_KIND;
use crate::user::{Folder, ONEPLAN, Ran};

fn compiled(name: &str) -> oneplan::Compiled {
    oneplan::compile_file(model(name), &Options::default()).unwrap()
}

fn probe_call(plan: &Plan) -> Call {
    let probe = &plan.variants[0].probe;
    Call { dims: probe.dims.clone(), inputs: probe.inputs(plan) }
}

#[test]
fn a_machine_with_no_adapter_runs_verifies_and_times_a_plan() {
    let folder = Folder::with(&["base"]);
    folder.run("compile base.onnx").exits(0);
    let without_adapter = |line: &str| {
        let mut command = folder.command(ONEPLAN);
        Ran::of(command.args(line.split(' ')).env("WGPU_BACKEND", "noop"), b"")
    };
    let cases = folder.text("base.jsonl");
    without_adapter("run base.plan.json -i base.jsonl").exits(0).answers(&cases);
    without_adapter("verify base.plan.json").exits(2).complains("no GPU adapter");
    without_adapter("verify base.plan.json --device cpu").exits(0).prints("device: CPU");
    let report = without_adapter("bench base.plan.json --device cpu --json").exits(0).json();
    assert!(report["wall_ms"]["median"].as_f64().unwrap() > 0.0 && report["variant"].is_null());
}

#[test]
fn only_the_cpu_needs_the_layers_and_it_names_what_is_wrong_with_them() {
    let folder = Folder::with(&["base"]);
    folder.run("compile base.onnx").exits(0);
    let run = |device| folder.run(&format!("run base.plan.json -i base.jsonl --device {device}"));
    let layers = folder.read("base.layers");
    folder.write("base.layers", &layers[..layers.len() - 1]);
    run("cpu").exits(2).complains("\"base.layers\" has changed");
    folder.run("compile base.onnx --check").exits(1).prints("base.layers");
    std::fs::remove_file(folder.path("base.layers")).unwrap();
    run("cpu").exits(2).complains("base.layers").complains("remedy");
    run("gpu").exits(0);
}

#[test]
fn the_crate_plays_on_the_cpu_unless_there_is_a_hardware_gpu() {
    let mut player = Player::open(repository("plans/connect4.plan.json")).unwrap();
    assert_eq!(player.backend() == Backend::Cpu, gpu().is_software());
    let (call, probe) = (probe_call(player.plan()), player.plan().variants[0].probe.clone());
    let found = flattened(player.run_blocking(&call).unwrap());
    let (found, known): (Vec<_>, Vec<_>) =
        probe.samples.iter().map(|&(at, value)| (found[at as usize], value)).unzip();
    assert_close(&found, &known);
}

#[test]
fn a_cancelled_call_spoils_no_later_one() {
    let it = compiled("base");
    let mut player = Player::load_on_cpu(it.plan.clone(), &it.files, &it.layers).unwrap();
    let call = probe_call(&it.plan);
    let expected = player.run_blocking(&call).unwrap();
    let mut other = call.clone();
    other.inputs[0].fill(1);
    for _ in 0..20 {
        _ = Box::pin(player.run(&other)).as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(pollster::block_on(player.run(&call)).unwrap(), expected);
    }
}

#[test]
fn joined_calls_get_their_own_answers_wherever_a_piece_ends() {
    let it = compiled("bert");
    let mut player = Player::load_on_cpu(it.plan.clone(), &it.files, &it.layers).unwrap();
    let (mut random, mut generator) = (fastrand::Rng::with_seed(1), Generator::new(1));
    let mut call = |_| {
        let dims = vec![random.u32(1..20), [5, 14][random.usize(..2)]];
        generator.call(&it.plan, dims, Padding::Ragged)
    };
    let calls = Vec::from_iter((0..30).map(&mut call));
    for (call, outputs) in calls.iter().zip(player.run_all_blocking(&calls).unwrap()) {
        for case in 0..call.dims[0] {
            let alone = player.run_blocking(&it.plan.call_part(call, case..case + 1)).unwrap();
            assert_eq!(it.plan.outputs_part(&outputs, case..case + 1), alone);
        }
    }
}

#[test]
fn quantized_weights_take_about_the_room_of_their_file() {
    for name in ["base", "dynamic-int8", "matmul-nbits"] {
        let it = compiled(name);
        let (weights, _) = Player::load_on_cpu(it.plan, &it.files, &it.layers).unwrap().memory();
        assert!(weights <= it.files[0].len() as u64, "{name} takes {weights} bytes");
    }
}

#[test]
fn layers_that_do_not_suit_their_plan_are_an_error() {
    let (it, other) = (compiled("base"), compiled("bert"));
    let play = |layers: &[u8], files: &[bytes::Bytes]| {
        let plan = Plan { layers: Some(File::describing("m.layers", layers)), ..it.plan.clone() };
        Player::load_on_cpu(plan, files, layers)?.run_blocking(&probe_call(&it.plan))
    };
    let later = [MAGIC, &[2], &it.layers[MAGIC.len() + 1..]].concat();
    assert!(play(&later, &it.files).unwrap_err().to_string().contains("later release"));
    for layers in [&b""[..], &it.layers[..it.layers.len() / 2], &other.layers] {
        assert!(matches!(play(layers, &it.files), Err(Error::Format(Damaged(_)))));
    }
    let cut = [it.files[0].slice(..1000), it.files[1].clone()];
    assert!(matches!(play(&it.layers, &cut), Err(Error::Format(Changed { .. }))));
}

#[test]
fn a_plan_of_format_1_plays_on_the_cpu_once_it_is_compiled_again() {
    let path = repository("tests/released/scorer.plan.json");
    let (plan, files) = Plan::read(&path).unwrap();
    let error = Player::load_on_cpu(plan, &files, &[]).err().unwrap();
    assert!(matches!(error, Error::NoLayers) && error.to_string().contains("oneplan compile"));

    let folder = Folder::with(&[]);
    folder.copy_all(&repository("tests/released"), ".");
    let (line, cases) = ("run scorer.plan.json --device cpu", folder.text("scorer.jsonl"));
    folder.feed(line, &cases).exits(0).complains("compiled again").answers(&cases);
    folder.run("compile scorer.onnx").exits(0);
    let ran = folder.feed(line, &cases).exits(0);
    assert_eq!(ran.err, "");
    ran.answers(&cases);
}

/// Serde lists an enum's variants, in order, when it meets an unknown one.
fn variants<T: DeserializeOwned>(json: &str) -> String {
    let error = serde_json::from_str::<T>(json).err().unwrap().to_string();
    error[error.find('`').unwrap() + 5..error.rfind('`').unwrap()].replace('`', "")
}

/// A layers file names no field or variant, so their order is its format. See `layers/src/file`.
#[test]
fn the_layers_file_keeps_its_format() {
    let unknown = "\"?\"";
    let mut lines = vec![
        variants::<Kind>(unknown),
        variants::<Ids>(unknown),
        variants::<Hidden>(unknown),
        variants::<Formula>(unknown),
        variants::<Function>(unknown),
        variants::<MapWeight>(unknown),
        variants::<Condition>(unknown),
        variants::<Test>(unknown),
        variants::<Weight>(r#"[[[], "F32", "?"]]"#),
        variants::<Dtype>(unknown),
        variants::<Unary>(unknown),
        variants::<Binary>(unknown),
    ];
    let folder = Folder::with(&[]);
    folder.write("every.onnx", sketch::file(EVERY_KIND));
    let it = oneplan::compile_file(folder.path("every.onnx"), &Options::default()).unwrap();
    let mut shapes = BTreeSet::new();
    fields(&serde_json::to_value(LayersFile::parse(&it.layers).unwrap()).unwrap(), &mut shapes);
    lines.extend(shapes);
    insta::assert_snapshot!(lines.join("\n"));
}

/// The field names of each struct, in order.
fn fields(value: &serde_json::Value, found: &mut BTreeSet<String>) {
    if let Some(object) = value.as_object() {
        found.extend((object.len() > 1).then(|| itertools::join(object.keys(), " ")));
        object.values().for_each(|value| fields(value, found));
    }
    value.as_array().into_iter().flatten().for_each(|value| fields(value, found));
}

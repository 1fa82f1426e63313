//! `oneplan quantize`, as users run it. `scripts/tests/quantized.py` has ONNX Runtime judge its files.

use std::path::Path;

use oneplan::{Options, Oracle, read};
use oneplan_layers::Kind;
use onnx_protobuf::{ModelProto, StringStringEntryProto, TensorProto};
use protobuf::Message;
use serde_json::Value;

use crate::common;
use crate::user::{Folder, ONEPLAN, Ran};

const FORMATS: [&str; 3] = ["f16", "int8", "int4"];

/// Writes `out.onnx`, and gives the report.
fn quantize(folder: &Folder, arguments: &str) -> Value {
    let report =
        folder.run(&format!("quantize {arguments} -o out.onnx --force --json")).exits(0).json();
    assert_eq!(report["bytes"], folder.read("out.onnx").len());
    report
}

#[track_caller]
fn assert_fails(folder: &Folder, arguments: &str, words: &str) {
    folder.run(&format!("quantize {arguments} -o never.onnx")).exits(1).complains(words);
    assert!(!folder.path("never.onnx").exists());
}

fn reported_error(report: &Value) -> f64 {
    report["outputs"][0]["rms_error"].as_f64().unwrap()
}

fn parsed(folder: &Folder, name: &str) -> ModelProto {
    ModelProto::parse_from_bytes(&folder.read(name)).unwrap()
}

/// The RMS error, on the reference interpreter, against ONNX Runtime's answers for the original.
fn true_error(original: &Path, file: &Path) -> f64 {
    let (graph, options) = (read::read_file(file).unwrap(), Options::default());
    let plan = oneplan::compile(&graph, &options).unwrap().plan;
    let oracle = Oracle::new(&graph, &options).unwrap();
    let mut squares = Vec::new();
    for case in common::cases(original) {
        let found = common::flattened(
            oracle.run(&plan, &case.request.clone().into_call(&plan).unwrap()).unwrap(),
        );
        let pairs = case.expected[0].1.data.iter().zip(found).filter(|(x, _)| **x > f32::MIN);
        squares.extend(pairs.map(|(expected, found)| f64::from(expected - found).powi(2)));
    }
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

#[test]
fn each_format_is_smaller_stays_packed_and_reports_its_true_error() {
    for name in ["odd-sizes", "external-data"] {
        let (folder, mut previous) = (Folder::with(&[name]), u64::MAX);
        for (format, most) in FORMATS.into_iter().zip([0.003, 0.03, 0.4]) {
            let report =
                quantize(&folder, &format!("{name}.onnx --to {format} --input {name}.jsonl"));
            let size = report["bytes"].as_u64().unwrap();
            assert!(size < std::mem::replace(&mut previous, size));
            let error = true_error(&common::model(name), &folder.path("out.onnx"));
            assert!(error < most, "{name} in {format}: {error}");
            assert!((reported_error(&report) / error - 1.0).abs() < 0.1, "{error}: {report}");

            let compiled =
                oneplan::compile_file(folder.path("out.onnx"), &Options::default()).unwrap();
            assert_eq!(compiled.sources, 1);
            for layer in compiled.model.layers {
                if let Kind::Linear { matrix, .. } = layer.kind {
                    assert_eq!(matrix.quantized().is_some(), format != "f16");
                }
            }
        }
    }
}

#[test]
fn calibration_holds_cases_out_and_ignores_threads_and_repeats() {
    let folder = Folder::with(&["base"]);
    folder.write("twice.jsonl", folder.text("base.jsonl").repeat(2));
    let report = quantize(&folder, "base.onnx --to int4 --calibration twice.jsonl");
    let [seen, unseen] = ["calibrated_on", "measured_on"].map(|key| {
        assert_eq!(report[key]["source"], "given");
        report[key]["cases"].as_u64().unwrap() as usize
    });
    assert!(unseen > 0 && seen + unseen <= folder.text("base.jsonl").lines().count());

    let alone = "quantize base.onnx --to int4 --calibration base.jsonl -o alone.onnx".split(' ');
    Ran::of(folder.command(ONEPLAN).env("RAYON_NUM_THREADS", "1").args(alone), b"").exits(0);
    assert!(folder.read("alone.onnx") == folder.read("out.onnx"));

    let same = quantize(&folder, "base.onnx --to int8 --calibration base.jsonl --input base.jsonl");
    assert_eq!(same["measured_on"]["source"], "generated");
}

#[test]
fn a_larger_budget_is_used_and_loses_less() {
    let folder = Folder::with(&["base"]);
    let usual = quantize(&folder, "base.onnx --to int4");
    let budget = folder.read("out.onnx").len() + 15_000;
    let larger = quantize(&folder, &format!("base.onnx --to int4 --max-size {budget}"));
    assert!((budget - 5000..=budget).contains(&folder.read("out.onnx").len()));
    assert!(reported_error(&larger) < 0.7 * reported_error(&usual));
    assert_fails(&folder, "base.onnx --to int4 --max-size 20kB", "it takes at least");
}

#[test]
fn a_tied_output_matrix_is_stored_once() {
    let folder = Folder::with(&["gpt2"]);
    let copies = |name| {
        let holds_all = |tensor: &&TensorProto| tensor.dims == [60, 24] || tensor.dims == [24, 60];
        parsed(&folder, name).graph.initializer.iter().filter(holds_all).count()
    };
    assert_eq!(copies("gpt2.onnx"), 2);
    for (format, most) in FORMATS.into_iter().zip([0.003, 0.05, 0.6]) {
        let report = quantize(&folder, &format!("gpt2.onnx --to {format} --dim length=20"));
        assert!(reported_error(&report) < most, "{report}");
        assert_eq!(copies("out.onnx"), 1);
        folder.run("verify out.onnx --dim length=20").exits(0);
    }
}

#[test]
fn the_gate_writes_only_when_it_passes() {
    let folder = Folder::with(&["no-encoder"]);
    assert_fails(&folder, "no-encoder.onnx --to int4 --min-agreement 100%", "nothing was written");
    quantize(&folder, "no-encoder.onnx --to f16 --min-agreement 0.9");
    folder.run("quantize no-encoder.onnx --to f16 -o x.onnx --min-agreement 99").exits(2);
}

#[test]
fn nothing_is_quantized_twice_or_overwritten() {
    let folder = Folder::with(&["no-encoder", "dynamic-int8", "matmul-nbits", "external-data"]);
    for format in FORMATS {
        quantize(&folder, &format!("no-encoder.onnx --to {format}"));
        assert_fails(&folder, "out.onnx --to int4", "already quantized");
    }
    for name in ["dynamic-int8", "matmul-nbits"] {
        assert_fails(&folder, &format!("{name}.onnx --to int8"), "already quantized");
    }
    for input in ["./external-data.onnx", "external-data.onnx.data", "external-data.jsonl"] {
        let line =
            format!("quantize external-data.onnx --to f16 --input external-data.jsonl -o {input}");
        folder.run(&line).exits(2).complains("would overwrite an input");
    }
}

#[test]
fn the_interface_metadata_and_unknown_fields_survive() {
    let folder = Folder::with(&["no-encoder"]);
    let mut model = parsed(&folder, "no-encoder.onnx");
    let (key, value) = ("licence".to_owned(), "MIT".to_owned());
    model.metadata_props.push(StringStringEntryProto { key, value, ..Default::default() });
    model.special_fields.mut_unknown_fields().add_fixed32(99, 7);
    model.graph.mut_or_insert_default().doc_string = "scores options".to_owned();
    folder.write("noted.onnx", model.write_to_bytes().unwrap());

    let bare = |mut model: ModelProto| {
        let graph = model.graph.mut_or_insert_default();
        (graph.node, graph.initializer) = Default::default();
        model.metadata_props.retain(|entry| entry.key != "oneplan.source");
        model
    };
    quantize(&folder, "noted.onnx --to int8");
    assert_eq!(bare(parsed(&folder, "out.onnx")), bare(model.clone()));
    quantize(&folder, "noted.onnx --to int4");
    (model.ir_version, model.opset_import[0].version) = (10, 21);
    assert_eq!(bare(parsed(&folder, "out.onnx")), bare(model));
}

#[test]
fn an_exporters_notes_are_dropped() {
    const PATH: &str = "/home/someone/secret/train.py";
    let folder = Folder::with(&["dynamo-opset23"]);
    let mut model = parsed(&folder, "dynamo-opset23.onnx");
    let graph = model.graph.mut_or_insert_default();
    let (key, value) = ("pkg.torch.onnx.stack_trace".to_owned(), PATH.to_owned());
    let property = StringStringEntryProto { key, value, ..Default::default() };
    // The tests' schema is older than `metadata_props` on these, so it is given by number.
    let property = property.write_to_bytes().unwrap();
    graph.mut_unknown_fields().add_length_delimited(16, property.clone());
    for node in &mut graph.node {
        node.doc_string = PATH.into();
        node.mut_unknown_fields().add_length_delimited(9, property.clone());
    }
    graph.initializer.iter_mut().for_each(|tensor| tensor.doc_string = PATH.into());
    graph.value_info.iter_mut().for_each(|value| value.doc_string = PATH.into());
    folder.write("noted.onnx", model.write_to_bytes().unwrap());
    let report = quantize(&folder, "noted.onnx --to int4");
    assert!(!String::from_utf8_lossy(&folder.read("out.onnx")).contains(PATH));
    assert!(
        report["bytes"].as_u64().unwrap() < folder.read("dynamo-opset23.onnx").len() as u64 / 3
    );
}

#[test]
fn weights_beyond_f16_lose_no_more_than_others() {
    fn scale(tensor: &mut TensorProto, factor: f32) {
        for word in tensor.raw_data.as_chunks_mut().0 {
            *word = (f32::from_le_bytes(*word) * factor).to_le_bytes();
        }
    }
    // The query grows as the key and the value shrink, which leaves every answer as it was.
    let folder = Folder::with(&["no-encoder"]);
    let mut model = parsed(&folder, "no-encoder.onnx");
    let graph = model.graph.mut_or_insert_default();
    let products = graph.node.iter().filter(|node| node.op_type == "MatMul");
    for (product, power) in products.zip([30, -30, -30]) {
        let matrix = graph.initializer.iter_mut().find(|tensor| tensor.name == product.input[1]);
        scale(matrix.unwrap(), 2f32.powi(power));
    }
    folder.write("extreme.onnx", model.write_to_bytes().unwrap());
    for format in FORMATS {
        let [extreme, plain] = ["extreme", "no-encoder"].map(|name| {
            quantize(&folder, &format!("{name}.onnx --to {format}"));
            true_error(&common::model("no-encoder"), &folder.path("out.onnx"))
        });
        assert!(extreme < 1.5 * plain, "{format}: {extreme} against {plain}");
    }
}

#[test]
fn compile_quantizes_first_and_its_plan_plays() {
    let folder = Folder::with(&["odd-sizes"]);
    folder.run("compile odd-sizes.onnx --quantize int4").exits(0).complains("generated cases");
    assert!(folder.path("odd-sizes.int4.onnx").exists());
    folder.run("verify odd-sizes.int4.plan.json").exits(0);
}

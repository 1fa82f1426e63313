//! Small models on which an engine easily goes wrong, with ONNX Runtime's answers.

use crate::common::translate::translate;
use crate::common::{models_in, repository};
use crate::user::{BOUNDS, Folder};

#[test]
fn tests_of_ids_and_tiny_values_agree_on_both_devices() {
    let folder = Folder::with(&[]);
    for name in ["float-equal", "near", "remainder", "shifted-bool", "softplus", "tanh"] {
        let model = repository(&format!("tests/traps/{name}.onnx"));
        let cases = std::fs::read_to_string(model.with_extension("jsonl")).unwrap();
        folder.copy(&model, "model.onnx");
        for device in ["gpu", "cpu"] {
            folder
                .feed(&format!("run model.onnx --device {device}"), &cases)
                .exits(0)
                .answers(&cases);
        }
    }
}

#[test]
fn weights_that_f16_would_spoil_are_refused_when_compiling() {
    let folder = Folder::with(&["base"]);
    folder.copy(&repository("tests/traps/f16.onnx"), "tiny.onnx");
    folder.run("compile tiny.onnx --precision f16").exits(1).complains("without --precision f16");
    folder.run("verify tiny.onnx").exits(0);
    folder.run("check base.onnx --precision f16").exits(0);
}

#[test]
fn the_wgsl_of_every_test_model_translates_to_metal_and_hlsl() {
    let folder = Folder::with(&[]);
    for model in models_in(&repository("tests/models")) {
        let bounds = if model.ends_with("explicit-masks.onnx") { BOUNDS } else { "" };
        let args = ["compile", model.to_str().unwrap(), "-o", "."].into_iter();
        let plan =
            folder.run_args(&Vec::from_iter(args.chain(bounds.split_whitespace()))).exits(0).out;
        translate(&folder.text(&plan.trim_end().replace(".plan.json", ".wgsl")));
    }
}

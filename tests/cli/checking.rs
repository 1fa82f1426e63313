//! `check` and `inspect`.

use crate::user::Folder;

/// A well-formed model that cannot be compiled, as its dimensions have no bounds.
const UNSUPPORTED: &str = "explicit-masks";

#[test]
fn the_worst_verdict_of_many_models_is_the_exit_status() {
    let folder = Folder::with(&["no-encoder", "dynamic-int8", UNSUPPORTED]);
    let before = folder.names();
    folder.run("check no-encoder.onnx dynamic-int8.onnx").exits(0).prints("note: ");
    folder.run("check explicit-masks.onnx no-encoder.onnx").exits(1).prints("--dim");
    let report = folder.run("check --json no-encoder.onnx absent.onnx explicit-masks.onnx");
    let report = report.exits(2).json();
    let statuses = [0, 1, 2].map(|model| report[model]["status"].as_str().unwrap());
    assert_eq!(statuses, ["supported", "unreadable", "unsupported"]);
    assert!(report[2]["refusal"]["remedy"].is_string());
    assert_eq!(folder.names(), before);
}

#[test]
fn each_kind_of_wrong_file_has_its_own_message() {
    let folder = Folder::with(&["no-encoder"]);
    folder.write("a.onnx", "");
    folder.write("b.onnx", &folder.read("no-encoder.onnx")[..30_000]);
    folder.write("c.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
    folder.write("d.onnx", "<!DOCTYPE html>\n<title>404</title>");
    let kinds =
        [("a", "empty"), ("b", "truncated"), ("c", "LFS"), ("d", "HTML"), ("e", "not exist")];
    for (name, cause) in kinds {
        for command in ["check", "compile", "inspect", "run"] {
            let ran = folder.run(&format!("{command} {name}.onnx")).exits(2);
            assert_eq!(ran.complains(cause).complains("remedy").out, "");
        }
    }
}

#[test]
fn bad_usage_exits_2() {
    let folder = Folder::with(&["no-encoder"]);
    for line in
        ["", "check", "check no-encoder.onnx --dim length", "compile no-encoder.onnx --dim a=0"]
    {
        assert_eq!(folder.run(line).exits(2).out, "");
    }
    let model = folder.read("no-encoder.onnx");
    folder.run("check --summary no-encoder.onnx other.onnx").exits(2).complains("Markdown");
    assert_eq!(folder.read("no-encoder.onnx"), model);
}

#[test]
fn every_command_has_examples_and_completions() {
    let folder = Folder::with(&[]);
    let completions = folder.run("completions bash").exits(0);
    for command in ["check", "compile", "run", "verify", "quantize", "inspect", "bench"] {
        folder.run(&format!("{command} --help")).exits(0).prints(&format!("oneplan {command} "));
        assert!(completions.out.contains(command));
    }
}

#[test]
fn inspect_shows_layers_shapes_and_nodes() {
    let folder = Folder::with(&["base"]);
    let report = folder.run("inspect base.onnx --json").exits(0).json();
    let layers = report["layers"].as_array().unwrap();
    assert!(layers.iter().all(|layer| !layer["nodes"].as_array().unwrap().is_empty()));
    let text =
        folder.run("inspect base.onnx").exits(0).prints(r#"input  "context_ids" i32[batch, "#);
    text.prints("epsilon 1e-5").prints(&format!("{} layers", layers.len()));
    folder.run("inspect base.onnx --nodes").exits(0).prints(r#"(operator "Softmax", name "#);
}

#[test]
fn a_bound_must_name_an_axis_of_some_model() {
    let folder = Folder::with(&["bert", "no-encoder"]);
    for command in [
        "check",
        "compile",
        "inspect",
        "run",
        "quantize --to f16 -o out.onnx",
        "check no-encoder.onnx",
    ] {
        let ran = folder.run(&format!("{command} bert.onnx --dim lenght=4")).exits(2);
        ran.complains(r#"no dynamic axis "lenght""#).complains(r#""length""#);
    }
    folder.run("check no-encoder.onnx --dim length=4").exits(2).complains("every axis is fixed");
    folder.run("check no-encoder.onnx bert.onnx --dim length=4").exits(0);
}

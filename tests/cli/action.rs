//! The scripts behind `action.yml`.
#![cfg(unix)]

use crate::common::{repository, sketch};
use crate::user::{Folder, ONEPLAN, Ran};

fn action(folder: &Folder, models: &str, options: &str, plans: &str) -> Ran {
    let mut bash = folder.command("bash");
    bash.arg(repository("scripts/tools/action.sh")).env("ONEPLAN", ONEPLAN).env("PLANS", plans);
    bash.env("GITHUB_STEP_SUMMARY", "summary.md").env("MODELS", models).env("OPTIONS", options);
    Ran::of(&mut bash, b"")
}

#[test]
fn it_summarises_models_and_annotates_failures() {
    let folder = Folder::with(&["no-encoder", "explicit-masks"]);
    folder.copy(&folder.path("no-encoder.onnx"), "my models/a|$(b).onnx");
    let action = |models, options| action(&folder, models, options, "true");
    action("my models/*.onnx\n", "").exits(1).complains("title=oneplan%3A stale plan::");
    folder.run_args(&["compile", "my models/a|$(b).onnx"]).exits(0);
    action("my models/*.onnx\r\n\r\n", "").exits(0).prints("up to date");
    action("my models/*.onnx", "--precision f16").exits(1).prints("options was absent");
    let both = action("no-encoder.onnx\nexplicit-masks.onnx", "").exits(1);
    both.complains("::error file=explicit-masks.onnx,title=oneplan%3A unsupported::the model is");
    let summary = folder.text("summary.md");
    assert!(summary.contains(r"| my models/a\|\$\(b\)\.onnx | supported | "), "{summary}");
    assert!(summary.contains(r"| explicit-masks\.onnx | unsupported | "), "{summary}");
}

#[test]
fn two_stars_reach_every_depth_and_a_pattern_must_match() {
    let folder = Folder::with(&["no-encoder"]);
    for name in ["a/one.onnx", "a/b/c/two.onnx"] {
        folder.copy(&folder.path("no-encoder.onnx"), name);
    }
    let checked = action(&folder, "**/*.onnx", "", "false").exits(0).out;
    assert_eq!(checked.matches("supported").count(), 3, "{checked}");
    action(&folder, "a/*.onnx\nb/*.onnx", "", "false").exits(2).complains("does not exist");
}

#[test]
fn plans_is_true_or_false() {
    let folder = Folder::with(&["no-encoder"]);
    for plans in ["yes", "", "0"] {
        action(&folder, "no-encoder.onnx", "", plans).exits(2).complains("true or false");
    }
    action(&folder, "no-encoder.onnx", "", "True").exits(1).prints("stale");
}

#[test]
fn no_name_becomes_a_command_to_the_runner() {
    let folder = Folder::with(&[]);
    let model = sketch::file("ids = Input {2,3} \n x = Gather [9,3] ids \n ##[warning]x = Exp x");
    folder.write("::warning::##[error].onnx", model);
    let Ran { out, err, .. } = action(&folder, "*.onnx", "", "true").exits(1).prints("warning]x");
    for line in out.lines().chain(err.lines()) {
        let is_command = line.trim_start().starts_with("::") && !line.starts_with("::error file=");
        assert!(!is_command && !line.contains("##["), "{line}");
    }
}

#[test]
fn the_cache_key_follows_the_manifest_and_the_image() {
    let folder = Folder::with(&[]);
    folder.copy(&repository("scripts/tools/action-key.sh"), "scripts/tools/action-key.sh");
    let sources = [
        "Cargo.toml",
        "Cargo.lock",
        "build.rs",
        "src/a",
        "css/a",
        "layers/a",
        "plan/a",
        "runtime/a",
        "patterns/a",
    ];
    sources.iter().for_each(|name| folder.write(name, "old"));
    let key = |image: &str| {
        let mut bash = folder.command("bash");
        Ran::of(bash.arg("scripts/tools/action-key.sh").env("ImageOS", image), b"").exits(0).out
    };
    let mut keys = vec![key("ubuntu22"), key("ubuntu24")];
    assert_eq!(key("ubuntu24"), keys[1]);
    for name in sources {
        folder.write(name, "new");
        keys.push(key("ubuntu24"));
    }
    assert!(itertools::Itertools::all_unique(&mut keys.iter()), "{keys:?}");
}

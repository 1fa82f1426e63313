//! What the repository shows its readers: the committed plan, and the commands in its documents.

use crate::common::repository;
use crate::user::{Folder, ONEPLAN, Ran};

#[test]
fn the_committed_plan_is_current() {
    let (folder, model) = (Folder::with(&[]), repository("plans/connect4.onnx"));
    let model = model.to_str().unwrap();
    if std::env::var_os("ONEPLAN_UPDATE").is_some() {
        folder.run_args(&["compile", model]).exits(0);
    }
    folder.run_args(&["compile", model, "--check"]).exits(0);
}

/// The lines of a document's `sh` blocks that run the command on the example model.
fn commands(document: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository(document)).unwrap();
    let blocks = text.split("```sh").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = blocks.flat_map(str::lines).filter(|line| line.contains("plans/connect4"));
    let lines = lines.map(|line| line.replace("cargo run --release -- ", "oneplan "));
    lines.filter(|line| line.starts_with("oneplan ") || line.contains("| oneplan ")).collect()
}

#[test]
#[cfg(unix)]
fn the_quick_starts_work() {
    for document in ["README.md", "docs/cli.md"] {
        let folder = Folder::with(&[]);
        for entry in std::fs::read_dir(repository("plans")).unwrap().map(Result::unwrap) {
            folder.copy(&entry.path(), &format!("plans/{}", entry.file_name().display()));
        }
        let mut printed = String::new();
        for command in commands(document) {
            let script = format!("oneplan() {{ \"$0\" \"$@\"; }}; {command}");
            printed +=
                &Ran::of(folder.command("sh").args(["-c", &script, ONEPLAN]), b"").exits(0).out;
        }
        assert!(printed.contains(r#""option":"column 3""#), "{document} picks no move: {printed}");
    }
}

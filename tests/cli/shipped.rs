//! What the repository shows its readers: the committed plan, and the commands in its documents.

use std::path::PathBuf;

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

/// The contents of a document's fenced blocks in one language.
fn blocks<'a>(document: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = document.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// The READMEs and each page of the manual.
fn documents() -> Vec<(PathBuf, String)> {
    let pages = std::fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let read = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).unwrap());
    pages.chain(["README.md", "web/README.md"].map(repository)).map(read).collect()
}

/// A folder with the example model, and a small stand-in for each file that a reader would bring.
fn readers_folder(document: &str) -> Folder {
    let folder = Folder::with(&[]);
    folder.copy_all(&repository("plans"), "plans");
    let stand_ins = [
        ("tests/models/base.onnx", "tests/models/base.onnx"),
        ("tests/models/no-encoder.onnx", "model.onnx"),
        ("tests/models/no-encoder.jsonl", "cases.jsonl"),
        ("tests/models/bert.onnx", "minilm/onnx/model.onnx"),
        ("tests/models/gpt2.onnx", "gpt2/model.onnx"),
        ("tests/css/tokenizer.json", "gpt2/tokenizer.json"),
    ];
    stand_ins.into_iter().for_each(|(from, to)| folder.copy(&repository(from), to));
    folder.write("minilm/tokenizer.json", crate::text::tokenizer().to_string());
    blocks(document, "json").into_iter().for_each(|form| folder.write("pets.json", form));
    folder
}

/// `sh` blocks hold what a user types. Those for working on oneplan itself are marked `bash`.
#[test]
#[cfg(unix)]
fn every_command_in_the_manual_works() {
    let mut commands = 0;
    for (path, document) in documents() {
        let (folder, mut printed) = (readers_folder(&document), String::new());
        for line in blocks(&document, "sh").into_iter().flat_map(str::lines) {
            let command = line.replace("cargo run --release -- ", "oneplan ");
            let script = format!("oneplan() {{ \"$0\" \"$@\"; }}; {command}");
            let ran = Ran::of(folder.command("sh").args(["-c", &script, ONEPLAN]), b"");
            assert_eq!(ran.code, Some(0), "{path:?}: {line}\n{}{}", ran.out, ran.err);
            (printed, commands) = (printed + &ran.out, commands + 1);
        }
        let picks = printed.contains(r#""option":"column 3""#);
        assert_eq!(picks, path == repository("README.md") || path.ends_with("cli.md"), "{path:?}");
    }
    assert!(commands >= 15, "only {commands} commands were found");
}

#[test]
fn every_script_and_page_that_the_manual_names_exists() {
    for (path, document) in documents() {
        assert!(!document.contains("\n\n    oneplan "), "{path:?} has a command outside a fence");
        let words = document.split(|letter: char| letter.is_whitespace() || "`()".contains(letter));
        let scripts = words.filter(|word| word.starts_with("scripts/")).map(repository);
        let links = document.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        let links =
            links.filter(|link| !link.contains("://")).map(|link| path.with_file_name(link));
        for named in scripts.chain(links) {
            assert!(named.exists(), "{path:?} names {named:?}");
        }
    }
}

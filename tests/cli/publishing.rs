//! Only the model is published, and nothing of the user's is lost.
#![cfg(unix)]

use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use onnx_protobuf::ModelProto;
use protobuf::Message;

use crate::common::{model, repository, sketch};
use crate::text::tokenizer;
use crate::user::{Folder, ONEPLAN, Ran};

const DATA: &str = "external-data.onnx.data";
const PUBLISHERS: [&str; 3] = [
    "compile model/m.onnx -o public",
    "compile model/m.onnx -o public --quantize f16 --force",
    "quantize model/m.onnx --to f16 -o public/m.onnx",
];

fn weights() -> Vec<u8> {
    std::fs::read(repository("tests/models").join(DATA)).unwrap()
}

/// A folder with `model/m.onnx`, which seeks its weights at `location`.
fn seeking(location: &str, edit: impl FnOnce(&mut ModelProto)) -> Folder {
    let bytes = std::fs::read(model("external-data")).unwrap();
    let mut model = ModelProto::parse_from_bytes(&bytes).unwrap();
    let tensors = model.graph.as_mut().unwrap().initializer.iter_mut();
    let entries = tensors.flat_map(|tensor| &mut tensor.external_data);
    entries.filter(|entry| entry.key == "location").for_each(|entry| entry.value = location.into());
    edit(&mut model);
    let folder = Folder::with(&[]);
    folder.write("model/m.onnx", model.write_to_bytes().unwrap());
    folder
}

#[track_caller]
fn assert_publishes_nothing(folder: &Folder, cause: &str) {
    for line in PUBLISHERS {
        folder.run(line).exits(2).complains(cause).complains("remedy");
        assert!(!folder.path("public").exists(), "{line}");
    }
}

#[test]
fn a_link_out_of_the_folder_is_not_followed() {
    for (location, link, target) in [("w", "w", "../private/w"), ("sub/w", "sub", "../private")] {
        let folder = seeking(location, |_| ());
        folder.write("private/w", weights());
        symlink(target, folder.path("model").join(link)).unwrap();
        assert_publishes_nothing(&folder, "leads out of the model's folder");
        folder.run("check model/m.onnx").exits(2).complains("leads out");
    }
}

#[test]
fn a_hidden_file_is_not_read_by_name_or_through_a_link() {
    for (location, file) in [(".env", ".env"), (".git/config", ".git/config"), ("w", ".env")] {
        let folder = seeking(location, |_| ());
        folder.write(&format!("model/{file}"), weights());
        if location != file {
            symlink(file, folder.path("model").join(location)).unwrap();
        }
        assert_publishes_nothing(&folder, "hidden file");
    }
}

#[test]
fn a_file_with_more_than_the_models_tensors_is_not_copied() {
    let folder = seeking("notes.txt", |_| ());
    folder.write("model/notes.txt", [&weights()[..], b"password"].concat());
    assert_publishes_nothing(&folder, "8 bytes that the model does not account for");
    folder.run("compile model/m.onnx").exits(0);
}

#[test]
fn padding_and_unused_tensors_are_the_models_own_and_each_copy_is_named() {
    let folder = seeking("sub/w", |model| {
        let tensors = &mut model.graph.as_mut().unwrap().initializer;
        let mut unused = tensors.iter().find(|it| !it.external_data.is_empty()).unwrap().clone();
        (unused.name, unused.dims) = ("unused".into(), vec![2]);
        unused.external_data.retain(|entry| entry.key != "length");
        let offset = unused.external_data.iter_mut().find(|entry| entry.key == "offset").unwrap();
        offset.value = (weights().len() + 64).to_string();
        tensors.push(unused);
    });
    folder.write("model/sub/w", [&weights()[..], &[0; 64], &[1; 8]].concat());
    folder.run(PUBLISHERS[0]).exits(0).complains("public/m.onnx").complains("public/sub/w");
}

#[test]
fn only_a_tokenizer_that_lies_with_the_model_is_published() {
    let folder = Folder::with(&["bert"]);
    folder.copy(&folder.path("bert.onnx"), "model/m.onnx");
    folder.write("private.json", tokenizer().to_string());
    folder.write("model/keys.json", r#"{"password": "hunter2"}"#);
    for (target, cause) in [("../private.json", "leads out"), ("keys.json", "not a tokenizer")] {
        symlink(target, folder.path("model/tokenizer.json")).unwrap();
        assert!(!folder.run(PUBLISHERS[0]).exits(2).complains(cause).err.contains("hunter2"));
        assert!(!folder.path("public").exists());
        std::fs::remove_file(folder.path("model/tokenizer.json")).unwrap();
    }
}

#[test]
fn a_hugging_face_cache_is_published_whole() {
    let folder = Folder::with(&[]);
    folder.copy(&model("bert"), ".cache/blobs/aa");
    folder.write(".cache/blobs/bb", tokenizer().to_string());
    let snapshot = folder.path(".cache/snapshots/1");
    std::fs::create_dir_all(snapshot.join("onnx")).unwrap();
    symlink("../../../blobs/aa", snapshot.join("onnx/model.onnx")).unwrap();
    symlink("../../blobs/bb", snapshot.join("tokenizer.json")).unwrap();
    folder.run("compile .cache/snapshots/1/onnx/model.onnx -o public").exits(0);
    assert_eq!(folder.text("public/model.tokenizer.json"), tokenizer().to_string());
}

#[test]
fn compile_replaces_only_its_own_earlier_output() {
    let folder = Folder::with(&["no-encoder", "twin-axes"]);
    for name in ["no-encoder.wgsl", "no-encoder.plan.json"] {
        folder.write(name, "mine");
        folder.run("compile no-encoder.onnx").exits(2).complains(name).complains("--force");
        assert_eq!(folder.text(name), "mine");
        folder.run("compile no-encoder.onnx --force").exits(0);
    }
    folder.run("compile no-encoder.onnx --precision f16").exits(0);

    // Another model of the same stem, and one of the same name whose own copy has gone.
    folder.copy(&folder.path("twin-axes.onnx"), "no-encoder.ort");
    folder.run("compile no-encoder.ort").exits(2).complains("--force");
    folder.run("compile no-encoder.onnx -o out").exits(0);
    std::fs::remove_file(folder.path("out/no-encoder.onnx")).unwrap();
    folder.copy(&folder.path("twin-axes.onnx"), "no-encoder.onnx");
    folder.run("compile no-encoder.onnx -o out").exits(2).complains("--force");
    // Where the model itself lies, a new one is the old one trained again.
    folder.run("compile no-encoder.onnx").exits(0);
}

#[test]
fn quantize_replaces_only_its_own_earlier_output() {
    let folder = Folder::with(&["no-encoder", "twin-axes"]);
    let quantize = |line: &str| folder.run(&format!("quantize no-encoder.onnx {line}"));
    quantize("--to f16 -o small.onnx").exits(0);
    quantize("--to int8 -o small.onnx").exits(0);
    folder.run("quantize twin-axes.onnx --to f16 -o other.onnx").exits(0);
    for name in ["twin-axes.onnx", "other.onnx", "twin-axes.jsonl"] {
        let before = folder.read(name);
        quantize(&format!("--to f16 -o {name}")).exits(2).complains("--force");
        assert!(folder.read(name) == before);
    }
    quantize("--to f16 -o other.onnx --force").exits(0);

    for pipe in ["pipe", "no-encoder.wgsl"] {
        Ran::of(folder.command("mkfifo").arg(pipe), b"").exits(0);
    }
    quantize("--to f16 -o pipe --force").exits(2).complains("a pipe");
    folder.run("compile no-encoder.onnx --force").exits(2).complains("a pipe");
    assert!(!folder.path("pipe").is_file() && !folder.path("no-encoder.wgsl").is_file());
}

#[test]
fn a_summary_is_appended_to_nothing_but_prose() {
    let folder = Folder::with(&["external-data", "no-encoder"]);
    folder.run("compile no-encoder.onnx").exits(0);
    for name in [DATA, "no-encoder.plan.json", "no-encoder.wgsl", "no-encoder.jsonl"] {
        let before = folder.read(name);
        folder
            .run(&format!("check no-encoder.onnx --summary {name}"))
            .exits(2)
            .complains("Markdown");
        assert!(folder.read(name) == before);
    }
    folder.write("summary", "# Earlier step\n");
    folder.run("check no-encoder.onnx --summary summary").exits(0);
    assert!(folder.text("summary").starts_with("# Earlier step\n\n| Model"));
}

/// A model that takes a while to copy.
fn large(entries: usize) -> Vec<u8> {
    sketch::file(&format!("ids = Input {{n,2}} \n y = Gather [{entries},64] ids"))
}

#[test]
fn a_full_disk_leaves_the_folder_as_it_was() {
    let folder = Folder::with(&[]);
    folder.write("m.onnx", large(10));
    folder.run("compile m.onnx -o out").exits(0);
    folder.write("m.onnx", large(10_000));
    for out in ["out", "new/deep"] {
        let script = format!("ulimit -f 1000; exec \"$0\" compile m.onnx -o {out} --force");
        Ran::of(folder.command("bash").args(["-c", &script, ONEPLAN]), b"")
            .exits(2)
            .complains("cannot write");
    }
    assert_eq!(folder.names(), ["m.onnx", "out"]);
    assert_eq!(folder.path("out").read_dir().unwrap().count(), 4);
    folder.feed("run out/m.plan.json --device cpu", r#"{"inputs": {"ids": [[1, 2]]}}"#).exits(0);
}

#[test]
fn an_interrupted_copy_leaves_nothing_and_a_killed_one_is_cleared_by_the_next() {
    let folder = Folder::with(&[]);
    folder.write("m.onnx", large(250_000));
    let entries = || folder.path("out").read_dir().map_or(0, Iterator::count);
    // The process is stopped as soon as it has begun to copy. If it was too quick, it runs again.
    let interrupted = |signal: &str| {
        let attempt = |_| {
            _ = std::fs::remove_dir_all(folder.path("out"));
            let mut child =
                folder.command(ONEPLAN).args(["compile", "m.onnx", "-o", "out"]).spawn().unwrap();
            while entries() == 0 && child.try_wait().unwrap().is_none() {}
            Command::new("kill").args([signal, &child.id().to_string()]).status().unwrap();
            child.wait().unwrap().signal().filter(|_| !folder.path("out/m.onnx").exists())
        };
        (0..20).find_map(attempt)
    };
    assert_eq!((interrupted("-INT"), entries()), (Some(2), 0));
    assert_eq!((interrupted("-TERM"), entries()), (Some(15), 0));
    assert_eq!(interrupted("-KILL"), Some(9));
    folder.run("compile m.onnx -o out").exits(0);
    assert_eq!(entries(), 4);
}

#[test]
fn of_two_models_compiled_to_one_name_at_once_one_fails() {
    let folder = Folder::with(&[]);
    folder.write("a/m.onnx", large(50_000));
    folder.write("b/m.onnx", large(50_001));
    let start =
        |name| folder.command(ONEPLAN).args(["compile", name, "-o", "out"]).spawn().unwrap();
    let codes = ["a/m.onnx", "b/m.onnx"].map(start).map(|mut child| child.wait().unwrap().code());
    let winner = ["a/m.onnx", "b/m.onnx"][usize::from(codes[0] != Some(0))];
    assert!(codes.contains(&Some(0)) && codes.contains(&Some(2)), "{codes:?}");
    folder.run(&format!("compile {winner} -o out --check")).exits(0);
}

#[test]
fn a_model_may_be_cut_short_once_it_has_been_read() {
    let folder = Folder::with(&["no-encoder"]);
    let graph = oneplan::read::read_file(&folder.path("no-encoder.onnx")).unwrap();
    std::fs::File::create(folder.path("no-encoder.onnx")).unwrap();
    let compiled = oneplan::compile(&graph, &Default::default()).unwrap();
    assert!(compiled.files[0] == std::fs::read(model("no-encoder")).unwrap());
}

//! Files that are not models, and models that break ONNX's rules.

use std::fs;

use oneplan::read::{read as read_with, read_file};
use oneplan_layers::tensor::Place;
use onnx_protobuf::TensorProto;
use onnx_protobuf::tensor_proto::DataType;

use crate::build::*;
use crate::common;

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 273192\n";

#[test]
fn each_wrong_file_has_its_own_message() {
    let real = fs::read(common::model("base")).unwrap();
    let message = |bytes: &[u8]| read_bytes(bytes.to_vec()).unwrap_err().to_string();
    let files: [&[u8]; 7] = [
        b"",
        &real[..100_000],
        POINTER.as_bytes(),
        "\u{feff}\n <!DOCTYPE HTML><title>404</title>".as_bytes(),
        b"PK\x03\x04archive/data.pkl",
        br#"{"error": "not found"}"#,
        b"\x08\x09\x3a\x02\x0f\x0f",
    ];
    insta::assert_snapshot!(files.map(message).join("\n"));
}

#[test]
fn a_missing_file_and_a_folder_are_named() {
    let folder = tempfile::tempdir().unwrap();
    assert_unreadable(
        read_file(&folder.path().join("absent.onnx")),
        "absent.onnx\" does not exist",
    );
    assert_unreadable(read_file(folder.path()), "is not a regular file");
}

#[test]
fn a_cut_at_any_byte_is_called_truncation() {
    let mut whole = holding(floats("w", &[40], &[1.0; 40]));
    whole.opset_import.truncate(1);
    let bytes = encoded(&whole);
    for length in 1..bytes.len() {
        assert_unreadable(read_bytes(bytes[..length].to_vec()), "is truncated");
    }
}

#[test]
fn broken_wiring_is_named() {
    let check = |nodes, words| {
        assert_unreadable(read(&model(nodes, vec![floats("w", &[], &[1.0])])), words)
    };
    let after_cycle = plain("Neg", "b", "y");
    check(
        vec![after_cycle, plain("Neg", "b", "a"), plain("Abs", "a", "b")],
        "node 1 (operator \"Neg\") is part of a cycle",
    );
    check(vec![plain("Neg", "y", "y")], "part of a cycle");
    check(vec![plain("Neg", "z", "y")], "reads \"z\", which nothing defines");
    check(vec![plain("Neg", "x", "z")], "nothing defines the output \"y\"");
    check(vec![plain("Neg", "x", "y"), plain("Abs", "x", "y")], "\"y\" is defined twice");
    check(vec![plain("Neg", "x", "y"), plain("Abs", "x", "w")], "\"w\" is defined twice");
}

#[test]
fn recursive_and_duplicate_functions_are_named() {
    let mut model = model(vec![plain("local.F", "x", "y")], vec![]);
    let calling = |name, callee| function(name, vec![plain(callee, "a", "b")]);
    model.functions = vec![calling("F", "local.G"), calling("G", "local.F")];
    assert_unreadable(read(&model), "function \"F\" is recursive");
    model.functions = vec![calling("F", "Neg"), calling("F", "Abs")];
    assert_unreadable(read(&model), "function \"F\" is defined twice");
}

#[test]
fn a_shape_must_match_its_data() {
    let check = |tensor, words| assert_unreadable(read(&holding(tensor)), words);
    check(floats("w", &[3], &[1.0, 2.0]), "takes 12 bytes, but its data has 8");
    check(floats("w", &[1], &[1.0, 2.0]), "takes 4 bytes, but its data has 8");
    check(floats("w", &[1 << 40], &[1.0]), "but its data has 4");
    check(TensorProto { dims: vec![5], ..ints("w", &[1, 2]) }, "takes 40 bytes");
    check(tensor("w", DataType::FLOAT, &[2]), "but its data has 0");
    check(floats("w", &[-1, -2], &[1.0, 2.0]), "negative or overflows");
    check(floats("w", &[1 << 32, 1 << 32], &[]), "negative or overflows");
    check(floats("w", &[1 << 62, 0, 1 << 62], &[]), "negative or overflows");
}

#[test]
fn external_data_outside_the_folder_is_never_asked_for() {
    for location in ["../w", "a/../../w", "a/../w", "/w", "C:/w", "C:w", "..\\w", "\\w", "", "."] {
        let bytes = encoded(&holding(external(&[("location", location)])));
        let result = read_with("m.onnx", bytes.into(), &|path| panic!("{path} was asked for"));
        assert_unreadable(result, "is not inside the model's folder");
    }
}

#[test]
fn external_data_has_optional_bounds_which_are_checked() {
    let data = [&[9][..], &floats("", &[], &[1.0, 2.0]).raw_data, &[9; 3]].concat();
    let with = |entries: &[(&str, &str)], data: &[u8]| {
        let model = holding(external(&[&[("location", "./sub//w.bin")], entries].concat()));
        read_with("m.onnx", encoded(&model).into(), &|_| Ok(data.to_vec().into()))
    };
    let graph = with(&[("offset", "1")], &data).unwrap();
    assert_eq!(answer(&graph, [0.0; 2]), [1.0, 2.0]);
    assert_eq!(graph.files[1].path, "sub/w.bin");
    assert_eq!(graph.constants().next().unwrap().place, Some(Place { file: 1, offset: 1 }));

    assert_unreadable(with(&[("offset", "5")], &data), "\"sub/w.bin\" is truncated");
    assert_unreadable(with(&[("offset", &u64::MAX.to_string())], &data), "is truncated");
    assert_unreadable(with(&[("offset", "-1")], &data), "external offset \"-1\"");
    assert_unreadable(with(&[("length", "12")], &data), "takes 8 bytes");
    assert_unreadable(
        read(&holding(external(&[("location", "w.bin")]))),
        "\"w.bin\" does not exist",
    );
    // A pointer is longer than a small tensor, and must not be taken for its numbers.
    assert_unreadable(with(&[], POINTER.as_bytes()), "\"sub/w.bin\" is a Git LFS pointer");
}

#[cfg(unix)]
#[test]
fn the_links_of_a_hugging_face_cache_are_followed() {
    let cache = tempfile::tempdir().unwrap();
    let (blobs, snapshot) = (cache.path().join("blobs"), cache.path().join("snapshots/main"));
    [&blobs, &snapshot].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    for (name, blob) in [("external-data.onnx", "aa"), ("external-data.onnx.data", "bb")] {
        fs::copy(common::repository("tests/models").join(name), blobs.join(blob)).unwrap();
        std::os::unix::fs::symlink(format!("../../blobs/{blob}"), snapshot.join(name)).unwrap();
    }
    let cases = crate::answers::cases(&common::model("external-data"));
    crate::answers::assert_answers(&snapshot.join("external-data.onnx"), &cases);
}

#[test]
fn names_reach_messages_escaped() {
    const NAME: &str = "\u{1b}[2J\u{202e}";
    let models = [
        model(vec![plain(NAME, "x", "y")], vec![]),
        model(vec![plain("Neg", NAME, "y")], vec![]),
        model(vec![node("Neg", "x", "y", vec![int(NAME, 1)])], vec![]),
        model(vec![plain("Neg", NAME, "y")], vec![floats(NAME, &[2], &[1.0])]),
        holding(external(&[("location", NAME)])),
    ];
    for model in models {
        let message = read(&model).unwrap_err().to_string();
        assert!(
            message.is_ascii() && !message.contains('\u{1b}') && message.contains("[2J"),
            "{message}"
        );
    }
}

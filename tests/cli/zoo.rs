//! The whole zoo, through the command, on both devices.

use std::path::Path;

use crate::common::{assert_close, models_in, zoo};
use crate::user::{BOUNDS, Folder, Ran, numbers};

const DEVICES: [&str; 2] = ["gpu", "cpu"];

fn compile(folder: &Folder, model: &Path) -> Ran {
    eprintln!("{}", model.display());
    let bounds = if model.ends_with("explicit-masks.onnx") { BOUNDS } else { "" };
    let args = ["compile", model.to_str().unwrap(), "-o", "."];
    folder.run_args(&args.into_iter().chain(bounds.split_whitespace()).collect::<Vec<_>>())
}

/// Returns how many models were refused.
fn play_folder(name: &str) -> usize {
    let refused = |model: &&std::path::PathBuf| {
        let folder = Folder::with(&[]);
        let compiled = compile(&folder, model);
        if compiled.code == Some(1) {
            eprintln!("{}", compiled.complains("remedy").err);
            return true;
        }
        let plan = compiled.exits(0).out;
        let cases = std::fs::read_to_string(model.with_extension("jsonl")).unwrap();
        for device in DEVICES {
            folder.feed(&format!("run {plan} --device {device}"), &cases).exits(0).answers(&cases);
        }
        false
    };
    models_in(&zoo(name)).iter().filter(refused).count()
}

#[test]
#[ignore = "needs ONEPLAN_ZOO"]
fn zoo_core_agrees() {
    assert_eq!(play_folder("core"), 0);
}

#[test]
#[ignore = "needs ONEPLAN_ZOO"]
fn zoo_exporters_agree() {
    assert_eq!(play_folder("exporters"), 0);
}

#[test]
#[ignore = "needs ONEPLAN_ZOO"]
fn zoo_near_misses_agree_or_are_refused() {
    // The other edits change a number or a wire, and leave layers that oneplan knows.
    assert!(play_folder("near-miss") <= 3, "a near miss that compiled is now refused");
}

/// The elements of a version 1 `.npy` file of `f32`.
fn npy(path: &Path) -> Vec<f32> {
    let bytes = std::fs::read(path).unwrap();
    let (header, data) = bytes.split_at(10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]])));
    assert!(String::from_utf8_lossy(header).contains("'<f4', 'fortran_order': False"));
    bytemuck::pod_collect_to_vec(data)
}

#[test]
#[ignore = "needs ONEPLAN_ZOO"]
fn zoo_connect4_agrees_on_a_sample_of_the_positions() {
    const STRIDE: usize = 733;
    let positions = std::fs::read_to_string(zoo("connect4/positions.jsonl")).unwrap();
    let sample = positions.lines().step_by(STRIDE).collect::<Vec<_>>().join("\n");
    for model in models_in(&zoo("connect4")) {
        let folder = Folder::with(&[]);
        let plan = compile(&folder, &model).exits(0).out;
        assert!(folder.read(plan.trim_end()).len() <= 12_000);
        let logits = npy(&model.with_extension("logits.npy"));
        let expected: Vec<_> = logits.chunks(7).step_by(STRIDE).flatten().copied().collect();
        for device in DEVICES {
            let lines =
                folder.feed(&format!("run {plan} --device {device}"), &sample).exits(0).lines();
            let found: Vec<_> =
                lines.iter().flat_map(|line| numbers(&line["outputs"]["logits"])).collect();
            assert_close(&found, &expected);
        }
    }
}

/// The two files hold the same weights.
#[test]
#[ignore = "needs ONEPLAN_ZOO"]
fn zoo_text_gets_one_answer_whatever_batch_the_file_fixes() {
    let folder = Folder::with(&[]);
    folder.copy(&zoo("core/base.onnx"), "one.onnx");
    folder.copy(&zoo("exporters/int64-batch3.onnx"), "three.onnx");
    let cases = r#"{"context": "héj", "options": ["a", null, "bc"]}
        {"context": "", "options": ["d", "e"]}"#;
    let logits = |line: String| {
        let lines = folder.feed(&line, cases).exits(0).lines();
        lines.iter().flat_map(|line| numbers(&line["outputs"]["logits"])).collect::<Vec<_>>()
    };
    let expected = logits("run one.onnx --device cpu".into());
    for device in DEVICES {
        assert_close(&logits(format!("run three.onnx --device {device}")), &expected);
    }
    folder.feed("verify three.onnx --input -", cases).exits(0);
}

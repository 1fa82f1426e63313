//! `run`, `verify` and `bench`.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::common::{assert_close, sketch};
use crate::user::{BOUNDS, Folder, ONEPLAN, Ran, numbers};

const RUN: &str = "run no-encoder.plan.json";
const QUESTION: &str = r#"{"context": "é", "options": ["a", null, "bc"]}"#;

fn compiled() -> (Folder, String) {
    let folder = Folder::with(&["no-encoder"]);
    folder.run("compile no-encoder.onnx").exits(0);
    let cases = folder.text("no-encoder.jsonl");
    (folder, cases)
}

#[test]
fn every_device_gives_the_expected_answers_in_order() {
    let folder = Folder::with(&["base", "explicit-masks"]);
    for (name, bounds) in [("base", ""), ("explicit-masks", BOUNDS)] {
        // Repeated, so that equal shapes that are not neighbours share a call.
        let cases = folder.text(&format!("{name}.jsonl")).repeat(2);
        for device in ["gpu", "cpu"] {
            let line = format!("run {name}.onnx {bounds} --device {device}");
            folder.feed(&line, &cases).exits(0).answers(&cases);
        }
    }
}

#[test]
fn a_case_may_hold_a_batch_that_the_file_does_not_allow() {
    let (folder, cases) = compiled();
    let mut cases = cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut joined = cases.next().unwrap();
    for case in cases {
        for side in ["inputs", "outputs"] {
            for (name, rows) in joined[side].as_object_mut().unwrap() {
                rows.as_array_mut().unwrap().push(case[side][name][0].clone());
            }
        }
    }
    for device in ["gpu", "cpu"] {
        let line = format!("{RUN} --device {device}");
        folder.feed(&line, joined.to_string()).exits(0).answers(&joined.to_string());
    }
}

#[test]
fn text_is_the_same_as_its_bytes_plus_one() {
    let (folder, cases) = compiled();
    let mut case: Value = serde_json::from_str(cases.lines().next().unwrap()).unwrap();
    fn fill(row: &mut Value, values: &[i32]) {
        let row = row.as_array_mut().unwrap().iter_mut().enumerate();
        row.for_each(|(at, element)| *element = json!(values.get(at).unwrap_or(&0)));
    }
    fill(&mut case["inputs"]["context_ids"][0], &[0xc3 + 1, 0xa9 + 1]);
    fill(&mut case["inputs"]["option_mask"][0], &[1, 0, 1]);
    let options: [&[i32]; 3] = [&[98], &[], &[99, 100]];
    for (slot, row) in
        case["inputs"]["option_ids"][0].as_array_mut().unwrap().iter_mut().enumerate()
    {
        fill(row, options.get(slot).unwrap_or(&options[1]));
    }
    let lines =
        folder.feed(RUN, format!("{case}\n{QUESTION}")).exits(0).complains("device: ").lines();
    let logits = numbers(&lines[0]["outputs"]["logits"]);
    assert_close(&numbers(&lines[1]["outputs"]["logits"]), &logits);
    assert_eq!(lines[1]["outputs"]["logits"][0][1], -3.4028234663852886e38);
    let first = 1.0 / (1.0 + (logits[2] - logits[0]).exp());
    assert_close(&numbers(&lines[1]["probabilities"]), &[first, 0.0, 1.0 - first]);
    let (choice, option) = if first > 0.5 { (0, "a") } else { (2, "bc") };
    assert_eq!((&lines[1]["choice"], &lines[1]["option"]), (&json!(choice), &json!(option)));
}

#[test]
fn files_as_people_save_them_give_the_clean_answers() {
    let (folder, cases) = compiled();
    let clean = folder.run(&format!("{RUN} --device gpu -i no-encoder.jsonl")).exits(0);
    clean.answers(&cases);
    let variants = [
        cases.replace('\n', "\r\n"),
        format!("\u{feff}{cases}"),
        format!("\n{}", cases.replace('\n', "\n \r\n\n")),
        cases.trim_end().into(),
        cases.replace(r#"{"inputs""#, r#"{"id": [7], "inputs""#),
    ];
    for variant in variants {
        folder.write("variant.jsonl", variant);
        assert_eq!(
            folder.run(&format!("{RUN} --device gpu -i variant.jsonl")).exits(0).out,
            clean.out
        );
    }
}

#[test]
fn a_bad_line_is_named() {
    let (folder, cases) = compiled();
    let good = cases.lines().next().unwrap();
    let edited = |pointer: &str, value: Value| {
        let mut case: Value = serde_json::from_str(good).unwrap();
        *case.pointer_mut(pointer).unwrap() = value;
        case.to_string().into_bytes()
    };
    let long = json!({"context": "x".repeat(999), "options": ["a"]}).to_string();
    let bad = [
        (b"{\"inputs\": ".to_vec(), "at column"),
        (b"[1]".to_vec(), "one JSON object"),
        (b"{}".to_vec(), "a case needs"),
        (b"{\"context\": \"\xe9\"}".to_vec(), "UTF-8"),
        (br#"{"context": "", "options": [null]}"#.to_vec(), "every slot is empty"),
        (br#"{"text": "a"}"#.to_vec(), "tokenizer.json"),
        (long.clone().into_bytes(), "999 bytes"),
        (edited("/inputs", json!({})), "is missing"),
        (edited("/inputs/context_ids/0", json!([1])), "has shape [1, 1]"),
        (edited("/inputs/option_ids/0/1", json!([1])), "differ in length"),
        (edited("/inputs/context_ids/0/0", json!(257)), "holds 257"),
        (edited("/inputs/context_ids/0/0", json!(1_u64 << 32)), "holds 4294967296"),
        (edited("/inputs/context_ids/0/0", json!(1.5)), "not a whole number"),
    ];
    for (line, cause) in bad {
        let input = [good.as_bytes(), b"", &line, good.as_bytes()].join(&b'\n');
        let ran = folder.feed(&format!("{RUN} --device cpu"), input).exits(2);
        ran.complains("line 3 of standard input").complains(cause).answers(good);
    }
    folder.feed(&format!("{RUN} --device cpu --truncate"), long).exits(0).prints(r#""choice":0"#);
}

#[test]
fn a_conversation_gets_prompt_answers_and_a_closed_pipe_ends_it_quietly() {
    let (folder, _) = compiled();
    let mut command = folder.command(ONEPLAN);
    let mut child = command.args(RUN.split(' ')).args(["--device", "cpu"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for _ in 0..3 {
        writeln!(stdin, "{QUESTION}").unwrap();
        assert!(answers.next().unwrap().unwrap().contains("probabilities"));
    }
    drop(answers);
    writeln!(stdin, "{QUESTION}").unwrap();
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn a_changed_or_missing_model_is_refused_on_every_device() {
    let (folder, cases) = compiled();
    let mut model = folder.read("no-encoder.onnx");
    model[30_000] ^= 1;
    folder.write("no-encoder.onnx", model);
    for device in ["gpu", "cpu"] {
        let ran = folder.feed(&format!("{RUN} --device {device}"), &cases).exits(2);
        assert_eq!(ran.complains("has changed").complains("SHA-256").out, "");
    }
    std::fs::remove_file(folder.path("no-encoder.onnx")).unwrap();
    folder.run(RUN).exits(2).complains(r#"cannot read "no-encoder.onnx""#);
}

#[test]
fn verify_reports_agreement_and_the_worst_case() {
    let (folder, cases) = compiled();
    let verify = "verify no-encoder.plan.json";
    folder.run(verify).exits(0).prints("4 of 4 generated cases agree");
    let misspelt = cases.lines().next().unwrap().replace("outputs", "output");
    let mixed = folder.feed(&format!("{verify} --input -"), format!("{misspelt}\n{cases}"));
    mixed.exits(0).prints(r#"8 with their own "outputs", 1 with the reference interpreter"#);
    let mut wrong: Value = serde_json::from_str(cases.lines().next().unwrap()).unwrap();
    wrong["outputs"]["logits"][0][0] = json!(100);
    let input = format!("{QUESTION}\n{wrong}\n{cases}");
    let report = folder.feed(&format!("{verify} --input - --json"), input).exits(1).json();
    let count = cases.lines().count();
    assert_eq!((&report["cases"], &report["agreeing"]), (&json!(count + 2), &json!(count + 1)));
    assert_eq!((&report["worst_case"], &report["worst"]["expected"]), (&json!(2), &json!(100.0)));
    folder.run(&format!("{verify} --input -")).exits(2).complains("no cases");
}

#[test]
fn verify_fails_a_variant_that_a_fallback_would_hide() {
    let (folder, _) = compiled();
    let mut plan: Value = serde_json::from_slice(&folder.read("no-encoder.plan.json")).unwrap();
    let variants = plan["variants"].as_array_mut().unwrap();
    variants.insert(0, variants.last().unwrap().clone());
    variants[0]["probe"]["samples"][0][1] = json!(100);
    folder.write("no-encoder.plan.json", plan.to_string());
    folder.run("verify no-encoder.plan.json").exits(1).prints("4 of 4").prints("computes wrongly");
}

#[test]
fn without_an_adapter_auto_takes_the_cpu_and_the_others_exit_2() {
    let (folder, cases) = compiled();
    let run = |line: &str| {
        let mut command = folder.command(ONEPLAN);
        Ran::of(command.args(line.split(' ')).env("WGPU_BACKEND", "noop"), cases.as_bytes())
    };
    run(RUN).exits(0).complains("device: cpu").answers(&cases);
    run(&format!("{RUN} --device gpu")).exits(2).complains("no GPU adapter");
    run("verify no-encoder.plan.json").exits(2).complains("no GPU adapter");
}

#[test]
fn bench_reports_every_measure() {
    let (folder, _) = compiled();
    let report = folder.run("bench no-encoder.plan.json --calls 5 --json").exits(0).json();
    for measure in ["/wall_ms/p95", "/gpu_ms/median", "/first_answer_ms", "/weight_bytes"] {
        assert!(report.pointer(measure).unwrap().as_f64().unwrap() > 0.0, "{measure}");
    }
    assert_eq!(report["round_medians_ms"].as_array().unwrap().len(), 3);
    assert_eq!(report["profile"].as_array().unwrap().len(), report["dispatches"]);
    folder.run("bench no-encoder.plan.json --calls 2 --batch 3").exits(0).prints("batch=3");
    folder.run("bench no-encoder.plan.json --size width=3").exits(2).complains("no dimension");
}

/// Runs `oneplan` with this many MB of address space, which bounds what it can hold.
#[cfg(target_os = "linux")]
fn capped(folder: &Folder, megabytes: usize, line: &str) -> Ran {
    let script = format!("ulimit -v {}; \"$0\" {line}", 1000 * megabytes);
    let mut bash = folder.command("bash");
    bash.args(["-o", "pipefail", "-c", &script, ONEPLAN]);
    Ran::of(bash.env("RAYON_NUM_THREADS", "2").env("MALLOC_ARENA_MAX", "1"), b"")
}

#[test]
#[cfg(target_os = "linux")]
fn memory_grows_neither_with_the_cases_nor_far_beyond_a_line() {
    let folder = Folder::with(&[]);
    let model =
        "ids = Input {n,64} \n x = Gather [2,2] ids \n y = MatMul x [2,16384] \n z = Mul y 0.0";
    folder.write("wide.onnx", sketch::file(model));
    let row = format!("[{}]", ["1"; 64].join(","));
    let case =
        |rows: usize| format!("{{\"inputs\":{{\"ids\":[{}]}}}}\n", vec![&*row; rows].join(","));
    // The answers are 270 MB of numbers, and more as text.
    folder.write("many.jsonl", case(1).repeat(64));
    capped(&folder, 400, "run wide.onnx --device cpu -i many.jsonl | wc -l").exits(0).prints("64");

    folder.write("long.jsonl", case(1) + &case(150_000));
    let ran = capped(&folder, 250, "run wide.onnx --device cpu -i long.jsonl").exits(2);
    assert_eq!(ran.complains("line 2").complains("150000").out.lines().count(), 1);
}

#[test]
fn a_case_past_the_limit_of_the_interpreter_is_named_after_the_answers_before_it() {
    let folder = Folder::with(&[]);
    let model = "ids = Input {n,length} \n x = Gather [9,2] ids
        scores = Einsum x x equation=bqd,bkd->bqk \n shares = Softmax scores axis=2
        y = MatMul shares x";
    folder.write("long.onnx", sketch::file(model));
    let case = |length| json!({"inputs": {"ids": [vec![1; length]]}}).to_string();
    let cases = [case(3), case(30_000), case(3)].join("\n");
    let ran = folder.feed("verify long.onnx --dim length=30000 --device cpu -i -", cases).exits(2);
    ran.complains("line 2").complains("remedy");
}

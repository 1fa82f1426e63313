//! The plan format without a GPU: its schema, its limits, and a fuzzer for its loader.

use std::time::{Duration, Instant};

use oneplan::cases::{Generator, Padding};
use oneplan_format::{Error, File, Plan, Question, Tensor};
use serde_json::{Value, json};

use crate::common::repository;

const SAMPLES: [&str; 9] =
    ["changes", "counts", "floats", "repeat", "shapes", "state", "text", "variants", "weights"];

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(repository(&format!("conformance/{name}.plan.json"))).unwrap()
}

#[test]
fn the_committed_schema_is_current() {
    let path = repository("plan/plan.v2.schema.json");
    let fresh = format!("{:#}\n", Plan::schema());
    if std::env::var_os("ONEPLAN_UPDATE").is_some() {
        std::fs::write(&path, &fresh).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap().replace('\r', "");
    assert!(committed == fresh, "the schema is stale; run the tests with ONEPLAN_UPDATE=1");
}

#[test]
fn what_stands_in_for_a_file_is_named() {
    let html = b"\n<!DOCTYPE html><title>404</title>";
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    let file = File::describing("m.onnx", b"the model");
    assert!(matches!(Plan::parse(html), Err(Error::HtmlPage(_))));
    assert!(matches!(file.check(html), Err(Error::HtmlPage(_))));
    assert!(matches!(Plan::parse(pointer), Err(Error::LfsPointer(_))));
    assert!(matches!(file.check(pointer), Err(Error::LfsPointer(_))));
    assert!(matches!(Plan::parse(br#"{"format": 3, "files": 0}"#), Err(Error::Version(3))));
}

#[test]
fn a_file_has_the_hash_that_sha256sum_gives() {
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(File::describing("m.onnx", b"abc").sha256, abc);
    assert_eq!(File::describing("m.wgsl", b"a\rbc\r").sha256, abc);
    assert_ne!(File::describing("m.onnx", b"a\rbc").sha256, abc);
}

#[test]
fn a_plan_saved_on_windows_is_the_same_plan() {
    let clean = sample("text");
    let saved = format!("\u{feff}{}", str::from_utf8(&clean).unwrap().replace('\n', "\r\n"));
    assert_eq!(Plan::parse(saved.as_bytes()).unwrap(), Plan::parse(&clean).unwrap());
}

#[test]
fn a_plan_past_the_limits_is_refused() {
    let intact = String::from_utf8(sample("weights")).unwrap();
    let padded = format!("{intact}{}", " ".repeat(8 << 20));
    let mut plan: Value = serde_json::from_str(&intact).unwrap();
    plan["variants"][0]["batch"] = json!("deep");
    let deep = format!("{}1{}", "[".repeat(10_000), r#","+",1]"#.repeat(10_000));
    for text in [padded, plan.to_string().replace(r#""deep""#, &deep)] {
        assert!(matches!(Plan::parse(text.as_bytes()), Err(Error::Damaged(_))));
    }
}

#[test]
fn the_fields_of_format_2_are_checked() {
    for (name, at, value, cause) in [
        ("state", "/dims/0/max", json!(2), "both state and a batch"),
        ("state", "/state/0", json!(3), "a buffer has 3 bytes"),
        ("state", "/state", json!(vec![4; 9]), "9 state buffers"),
        ("repeat", "/variants/0/repeat/times", json!([[1], "*", 257]), "over 1024 times"),
        ("repeat", "/variants/0/repeat/times", json!([2]), "unknown dimension"),
        ("repeat", "/variants/0/repeat/dispatches/0/0", json!(2), "dispatch 0 of the repeat"),
        ("repeat", "/variants/0/tolerance", json!(0.5), "outside the plan's"),
        ("repeat", "/layers/path", json!("../a"), "leaves its folder"),
        ("repeat", "/pipeline/chatTemplate/sha256", json!(""), "has no hash"),
        ("repeat", "/pipeline/inputs", json!([]), "does not cover"),
    ] {
        let mut plan: Value = serde_json::from_slice(&sample(name)).unwrap();
        *plan.pointer_mut(at).unwrap() = value;
        let message = Plan::parse(plan.to_string().as_bytes()).unwrap_err().to_string();
        assert!(message.contains(cause), "{at}: {message}");
    }
}

#[test]
fn a_float_input_takes_any_kind_of_number_by_its_value() {
    fn tensors<T>(factor: T, x: T) -> Vec<(&'static str, Tensor<T>)> {
        let tensor = |value| Tensor { shape: vec![1], data: vec![value] };
        vec![("factor", tensor(factor)), ("x", tensor(x))]
    }
    let plan = Plan::parse(&sample("floats")).unwrap();
    let call = plan.bind_numbers(&tensors(3.0, -2.0)).unwrap();
    assert_eq!(call.inputs, [[3], [(-2f32).to_bits().cast_signed()]]);
    assert_eq!(plan.bind(&tensors(3, -2)).unwrap(), call);
    assert_eq!(plan.bind_owned(tensors(3, -2)).unwrap(), call);
    assert!(matches!(plan.bind(&tensors(3, 101)), Err(Error::Number { .. })));
    assert!(matches!(plan.bind_numbers(&tensors(3.0, f64::NAN)), Err(Error::Number { .. })));
}

#[test]
fn probabilities_cover_the_filled_slots_alone() {
    let question = Question::with_gaps("", [Some("a"), None, Some("b")]);
    let logits = Tensor { shape: vec![1, 4], data: vec![0.0, 9.0, 3f32.ln(), 9.0] };
    let choice = question.choice(&[logits]).unwrap();
    assert_eq!(choice.index, 2);
    crate::common::assert_close(&choice.probabilities, &[0.25, 0.0, 0.75]);
}

/// Replaces, removes or repeats one part of a JSON value.
fn mutate(value: &mut Value, random: &mut fastrand::Rng) {
    match value {
        Value::Array(items) if !items.is_empty() && random.u8(..12) > 0 => {
            let at = random.usize(..items.len());
            match random.u8(..12) {
                0 => drop(items.remove(at)),
                1 => items.push(items[at].clone()),
                _ => mutate(&mut items[at], random),
            }
        }
        Value::Object(fields) if !fields.is_empty() && random.u8(..30) > 0 => {
            let at = random.usize(..fields.len());
            mutate(fields.values_mut().nth(at).unwrap(), random);
        }
        _ => {
            let small = random.u32(..6);
            let extremes =
                json!([0, -1, 0.5, 65536, i32::MIN, i32::MAX, u32::MAX, u64::MAX, 1e300]);
            let others =
                json!([null, "", "../a", "slots", "//", [], [small], [3, small], [7, "/", 0]]);
            let pool = [json!([small]), extremes, others];
            let pool = pool[random.usize(..3)].as_array().unwrap();
            *value = pool[random.usize(..pool.len())].clone();
        }
    }
}

/// Does all that a runtime does with a plan, short of the GPU.
fn exercise(plan: &Plan) {
    for variant in &plan.variants {
        let dims = &variant.probe.dims;
        let call = oneplan_format::Call { dims: dims.clone(), inputs: variant.probe.inputs(plan) };
        plan.check(&call).unwrap();
        let counts = variant.dispatches.iter().flat_map(|dispatch| &dispatch.workgroups);
        counts.for_each(|count| _ = count.at(dims));
        let other = Generator::new(1).call(plan, dims.clone(), Padding::Ragged);
        for batch in plan.join(&[call, other]) {
            plan.check(&plan.call_part(&batch.call, batch.members[0].1.clone())).unwrap();
        }
        let outputs = plan.split_result(dims, &vec![0.0; plan.result_words(dims)]);
        plan.append_outputs(&mut plan.outputs_part(&outputs, 0..1), outputs.clone());
        let question = Question::with_gaps("abc", [None, Some("de")]);
        let _ = (plan.encode(&question), question.choice(&outputs));
    }
}

/// `ONEPLAN_FUZZ_SECONDS` makes it run for longer.
#[test]
fn fuzzed_plans_never_panic() {
    let seconds = std::env::var("ONEPLAN_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let samples = SAMPLES.map(|name| serde_json::from_slice::<Value>(&sample(name)).unwrap());
    let (mut tried, mut accepted) = (0, 0);
    while tried < 5000 || Instant::now() < deadline {
        let mut random = fastrand::Rng::with_seed(tried);
        let mut plan = samples[random.usize(..samples.len())].clone();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut plan, &mut random));
        let mut bytes = plan.to_string().into_bytes();
        match (random.u8(..10), random.usize(..bytes.len())) {
            (0, at) => bytes[at] = random.u8(..),
            (1, at) => bytes.truncate(at),
            _ => {}
        }
        let outcome =
            std::panic::catch_unwind(|| Plan::parse(&bytes).map(|plan| exercise(&plan)).is_ok());
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {tried}: {plan}")));
        tried += 1;
    }
    println!("{accepted} of {tried} fuzzed plans were accepted");
    assert!((tried / 50..tried / 2).contains(&accepted), "{accepted} of {tried} were accepted");
}

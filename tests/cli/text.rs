//! Text through a tokenizer, and pooling.

use serde_json::{Value, json};

use crate::common::{assert_close, sketch};
use crate::user::{Folder, numbers};

/// Like the hub's files, it asks for padding and truncation of its own.
pub fn tokenizer() -> Value {
    serde_json::from_str(include_str!("tokenizer.json")).unwrap()
}

fn tensors(ids: &[i32], types: &[i32]) -> Value {
    let mask = vec![1; ids.len()];
    json!({"inputs": {"input_ids": [ids], "attention_mask": [mask], "token_type_ids": [types]}})
}

#[test]
fn text_and_pairs_give_the_answers_of_their_tokens() {
    let folder = Folder::with(&["bert"]);
    folder.copy(&folder.path("bert.onnx"), "hub/onnx/model.onnx");
    folder.write("hub/tokenizer.json", tokenizer().to_string());
    folder.run("compile hub/onnx/model.onnx -o out").exits(0);
    let pair = tensors(&[2, 4, 3, 6, 1, 3], &[0, 0, 0, 1, 1, 1]);
    // The model has 22 positions.
    let (long, cut) = (json!({"text": "cat ".repeat(21)}), [&[2][..], &[4; 20], &[3]].concat());
    let cases = [
        (json!({"text": "Cats nap"}), tensors(&[2, 4, 5, 6, 3], &[0; 5])),
        (json!({"text": ""}), tensors(&[2, 3], &[0; 2])),
        (json!({"text": ["cat", "nap dog"]}), pair.clone()),
        (json!({"text": "cat", "text_pair": "nap dog"}), pair),
        (long.clone(), tensors(&cut, &[0; 22])),
    ];
    let input: String = cases.iter().map(|(text, tokens)| format!("{text}\n{tokens}\n")).collect();
    for plan in ["hub/onnx/model.onnx", "out/model.plan.json"] {
        let lines =
            folder.feed(&format!("run {plan} --device cpu --truncate"), &input).exits(0).lines();
        assert_eq!(lines.len(), 2 * cases.len());
        lines.chunks(2).for_each(|both| assert_eq!(both[0], both[1]));
    }
    folder.feed("run out/model.plan.json", long.to_string()).exits(2).complains("23 tokens");
}

/// A folder with the models `a/a.onnx` and `b/b.onnx`, whose tokenizers give "cat" the ids 4 and 6.
fn two_models() -> Folder {
    let folder = Folder::with(&["bert"]);
    let mut other = tokenizer();
    (other["model"]["vocab"]["cat"], other["model"]["vocab"]["nap"]) = (json!(6), json!(4));
    for (name, tokenizer) in [("a", tokenizer()), ("b", other)] {
        folder.copy(&folder.path("bert.onnx"), &format!("{name}/{name}.onnx"));
        folder.write(&format!("{name}/tokenizer.json"), format!("{tokenizer:#}"));
    }
    folder
}

#[track_caller]
fn assert_cat_is(folder: &Folder, plan: &str, id: i32) {
    let input = format!("{}\n{}", json!({"text": "cat"}), tensors(&[2, id, 3], &[0; 3]));
    let lines = folder.feed(&format!("run {plan} --device cpu"), input).exits(0).lines();
    assert_eq!(lines[0], lines[1]);
}

#[test]
fn a_plan_answers_with_its_own_tokenizer_wherever_it_lies() {
    let folder = two_models();
    folder.run("compile a/a.onnx").exits(0);
    folder.run("compile b/b.onnx -o a --force").exits(0).complains("a/b.tokenizer.json");
    std::fs::create_dir(folder.path("a/public")).unwrap();
    folder.run("compile a/a.onnx -o a/public").exits(0);
    folder.run("compile a/public/a.onnx --check").exits(0);
    folder.run("compile a/b.onnx").exits(2).complains("either could belong");
    std::fs::remove_file(folder.path("a/tokenizer.json")).unwrap();
    folder.write("a/b.tokenizer.json", folder.text("a/b.tokenizer.json").replace('\n', "\r\n"));
    for (plan, id) in [("a/a", 4), ("a/public/a", 4), ("a/b", 6)] {
        assert_cat_is(&folder, &format!("{plan}.plan.json"), id);
    }
}

#[test]
fn a_model_without_a_tokenizer_never_borrows_one() {
    let folder = two_models();
    folder.copy(&folder.path("bert.onnx"), "a/other/bert.onnx");
    for line in ["bert.onnx -o a", "bert.onnx -o a/onnx", "a/other/bert.onnx"] {
        let plan = folder.run(&format!("compile {line}")).exits(0).out;
        folder.feed(&format!("run {plan}"), r#"{"text": "cat"}"#).exits(2).complains("without one");
    }
}

#[test]
fn tensors_need_no_usable_tokenizer() {
    let folder = Folder::with(&["bert"]);
    folder.write("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
    let cases = folder.text("bert.jsonl");
    folder.feed("run bert.onnx --device cpu", &cases).exits(0).answers(&cases);
    folder.feed("run bert.onnx --device cpu", r#"{"text": "cat"}"#).exits(2).complains("LFS");
}

#[test]
fn a_changed_tokenizer_makes_its_plan_stale() {
    let folder = two_models();
    folder.run("compile a/a.onnx").exits(0);
    folder.run("compile a/a.onnx -o out").exits(0);
    folder.copy(&folder.path("b/tokenizer.json"), "a/tokenizer.json");
    folder.run("compile a/a.onnx --check").exits(1).prints("tokenizer");
    folder.run("compile a/a.onnx").exits(0);
    assert_cat_is(&folder, "a/a.plan.json", 6);

    folder.copy(&folder.path("b/tokenizer.json"), "out/a.tokenizer.json");
    folder.feed("run out/a.plan.json", r#"{"text": "cat"}"#).exits(2).complains("has changed");
    std::fs::remove_file(folder.path("out/a.tokenizer.json")).unwrap();
    folder.run("compile a/a.onnx -o out --check").exits(1).prints("a.tokenizer.json");
    let cases = folder.text("bert.jsonl");
    folder.feed("run out/a.plan.json --device cpu", &cases).exits(0).answers(&cases);
}

#[test]
fn only_a_vector_for_each_token_is_pooled() {
    let folder = Folder::with(&["no-encoder"]);
    let classifier = "attention_mask = Input {n,4} \n x = Gather [9,4] attention_mask
        first = Gather x 0 axis=1 \n logits = MatMul first [4,4]";
    folder.write("classifier.onnx", sketch::file(classifier));
    for line in [
        "classifier.onnx --pool first",
        "classifier.onnx --pool mean",
        "no-encoder.onnx --pool first",
    ] {
        folder.run(&format!("compile {line}")).exits(2).complains("a vector for each token");
    }
}

/// Pools one text's rows from ONNX Runtime.
fn pooled(rows: &Value, mask: &Value, pool: &str) -> Vec<f32> {
    let rows = rows.as_array().unwrap().iter().map(numbers);
    let counted = rows.zip(numbers(mask)).enumerate().filter(|(position, (_, mask))| match pool {
        "mean" => *mask != 0.0,
        _ => *position == 0,
    });
    let counted: Vec<_> = counted.map(|(_, (row, _))| row).collect();
    let mean = |column| counted.iter().map(|row| row[column]).sum::<f32>() / counted.len() as f32;
    (0..counted[0].len()).map(mean).collect()
}

#[test]
fn pooling_and_normalising_join_the_plan() {
    let folder = Folder::with(&["bert"]);
    let cases = folder.text("bert.jsonl");
    for (pool, normalize) in [("mean", "--normalize"), ("mean", ""), ("first", "--normalize")] {
        let mut expected = Vec::new();
        for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            for (text, rows) in
                case["outputs"]["last_hidden_state"].as_array().unwrap().iter().enumerate()
            {
                let vector = pooled(rows, &case["inputs"]["attention_mask"][text], pool);
                let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
                expected.extend(
                    vector.iter().map(|x| if normalize.is_empty() { *x } else { x / length }),
                );
            }
        }
        folder.run(&format!("compile bert.onnx --pool {pool} {normalize}")).exits(0);
        for device in ["gpu", "cpu"] {
            let lines = folder
                .feed(&format!("run bert.plan.json --device {device}"), &cases)
                .exits(0)
                .lines();
            assert_eq!(lines[0]["outputs"].as_object().unwrap().len(), 1);
            let found = lines.iter().flat_map(|line| numbers(&line["outputs"]["embedding"]));
            assert_close(&found.collect::<Vec<_>>(), &expected);
        }
    }
}

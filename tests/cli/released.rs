//! What earlier releases wrote keeps working.

use serde_json::json;

use crate::common::{models_in, repository};
use crate::user::Folder;

fn folder() -> Folder {
    let folder = Folder::with(&[]);
    folder.copy_all(&repository("tests/released"), ".");
    folder
}

#[test]
fn every_plan_plays_and_every_model_compiles() {
    let folder = folder();
    for model in models_in(&repository("tests/released")) {
        let name = model.file_stem().unwrap().display();
        let cases = folder.text(&format!("{name}.jsonl"));
        folder.run(&format!("verify {name}.plan.json --input {name}.jsonl")).exits(0);
        folder.feed(&format!("run {name}.plan.json --device cpu"), &cases).exits(0).answers(&cases);
        folder.run(&format!("compile {name}.onnx")).exits(0);
        folder.feed(&format!("run {name}.plan.json --device gpu"), &cases).exits(0).answers(&cases);
    }
}

#[test]
fn a_plan_that_pins_no_tokenizer_takes_the_one_beside_it() {
    let folder = folder();
    folder.write("tokenizer.json", crate::text::tokenizer().to_string());
    let case = json!({"text": "cat"}).to_string();
    let answer = |plan| folder.feed(&format!("run {plan} --device cpu"), &case).exits(0).out;
    assert_eq!(answer("encoder.plan.json"), answer("encoder.onnx"));
}

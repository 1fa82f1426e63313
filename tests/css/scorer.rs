//! Option scorers as pages.

use std::time::Instant;

use itertools::Itertools;
use oneplan::cases::{Case, Request};
use oneplan::css::Form;
use oneplan_format::Question;
use rayon::prelude::*;
use serde_json::json;

use crate::browser::{Browser, USUAL};
use crate::user::{BOUNDS, Folder, numbers};
use crate::{assert_near, common};

const TITLE: &str = "</title><script>&amp;\"";
const COMPILE: &str = "--target css --form form.json -o page";

fn form() -> serde_json::Value {
    json!({
        "title": TITLE,
        "context": [
            {"label": "<who>", "choices": ["cat ", "dog "]},
            {"label": "does", "choices": ["sleeps all day", "runs", "é"]},
        ],
        "options": [
            {"label": "a", "choices": ["yes", null]},
            {"label": "b", "choices": ["no", "never"]},
            {"label": "c", "choices": ["maybe", "</b>", null]},
        ],
    })
}

fn folder(model: &str) -> Folder {
    let folder = Folder::with(&[model]);
    folder.write("form.json", form().to_string());
    folder
}

/// The reference interpreter's logits for the filled slots of a question.
fn reference(folder: &Folder, model: &str, question: &Question) -> Vec<f32> {
    let case = json!({"context": question.context, "options": question.options});
    let ran = folder.feed(&format!("run {model}.onnx --device cpu"), case.to_string()).exits(0);
    filled(question, &numbers(&ran.json()["outputs"]["logits"]))
        .into_iter()
        .map(|slot| slot.1)
        .collect()
}

fn filled(question: &Question, logits: &[f32]) -> Vec<(usize, f32)> {
    question.options.iter().positions(Option::is_some).map(|slot| (slot, logits[slot])).collect()
}

/// Sets the lists and runs. Returns the logits of the filled slots, and which of them is marked.
fn play(browser: &mut Browser, form: &Form, picks: &[usize]) -> (Vec<f32>, usize) {
    browser.reset();
    let context = (0..form.context.len()).map(|at| format!("field{at}"));
    let ids = context.chain((0..form.options.len()).map(|at| format!("option{at}")));
    ids.zip(picks).for_each(|(id, &pick)| browser.set(&id, "selectedIndex", pick));
    assert_eq!(browser.run(), "done");
    assert_eq!(browser.rendered().matches("chosen").count(), 1);
    let slots = filled(&form.question(picks), &browser.outputs(form.options.len()));
    let marked =
        slots.iter().position(|(slot, _)| browser.number(&format!("#slot{slot}"), "chosen") == 1.0);
    (slots.into_iter().map(|slot| slot.1).collect(), marked.expect("a filled slot is marked"))
}

fn best(logits: &[f32]) -> usize {
    logits.iter().position_max_by(|a, b| a.total_cmp(b)).unwrap()
}

fn assert_agrees(model: &str, form: &serde_json::Value, questions: &[[usize; 5]]) {
    let folder = folder(model);
    folder.write("form.json", form.to_string());
    let form = Form::parse(&form.to_string()).unwrap();
    folder.run(&format!("compile {model}.onnx {COMPILE}")).exits(0).prints("page/index.html");
    let mut browser = Browser::open(&folder.path("page/index.html"), USUAL);
    assert_eq!(browser.ask::<String>("document.querySelector('h1').textContent"), TITLE);
    assert_eq!(browser.ask::<String>("document.querySelector('#status').role"), "status");
    for picks in questions {
        let expected = reference(&folder, model, &form.question(picks));
        let (logits, marked) = play(&mut browser, &form, picks);
        assert_near(&logits, &expected, 5e-3);
        assert_eq!(marked, best(&expected));
    }
}

#[test]
fn a_scorer_agrees_with_the_reference_run_after_run() {
    assert_agrees("base", &form(), &[[0, 0, 0, 0, 0], [1, 2, 1, 1, 1]]);
}

#[test]
fn layer_scale_and_a_gated_product_agree_with_the_reference() {
    assert_agrees("swiglu", &form(), &[[1, 2, 0, 1, 0]]);
}

/// It has too many combinations of options for a table, so the page encodes them.
fn long_form() -> serde_json::Value {
    let mut form = form();
    for option in form["options"].as_array_mut().unwrap() {
        option["choices"].as_array_mut().unwrap().extend((0..16).map(|n| json!(n.to_string())));
    }
    form
}

#[test]
fn a_scorer_with_long_lists_agrees_with_the_reference() {
    assert_agrees("base", &long_form(), &[[1, 0, 17, 1, 2]]);
}

#[test]
#[ignore = "slow"]
fn slow_other_families_and_int8_weights_agree() {
    for model in ["no-encoder", "post-norm-gelu", "dynamic-int8"] {
        assert_agrees(model, &form(), &[[1, 1, 0, 0, 2]]);
        assert_agrees(model, &long_form(), &[[0, 2, 1, 9, 0]]);
    }
}

/// `ONEPLAN_POSITIONS` sets how many, and so how long this takes. Each core gets a browser.
#[test]
#[ignore = "needs the zoo, and a long time"]
fn slow_connect_four_picks_the_models_move() {
    let count = std::env::var("ONEPLAN_POSITIONS").map_or(100, |count| count.parse().unwrap());
    let folder = Folder::with(&[]);
    folder.copy(&common::zoo("connect4/small.onnx"), "small.onnx");
    folder.copy(&common::repository("css/connect4.form.json"), "form.json");
    folder.run(&format!("compile small.onnx {COMPILE}")).exits(0);
    let form = Form::parse(&folder.text("form.json")).unwrap();
    let positions = std::fs::read_to_string(common::zoo("connect4/positions.jsonl")).unwrap();
    let positions = positions.lines().step_by(173).take(count).collect_vec();
    assert_eq!(positions.len(), count);
    let agrees = |browser: &mut Browser, line: &str| {
        let Request::Question(question) = Case::parse(line).unwrap().request else {
            panic!("{line}")
        };
        let (side, cells) = question.context.split_at(2);
        let cells = cells.chars().map(|cell| ".mt".find(cell).unwrap());
        let full = question.options.iter().map(|option| usize::from(option.is_none()));
        let picks = [usize::from(side == "2:")].into_iter().chain(cells).chain(full).collect_vec();
        assert_eq!(form.question(&picks), question);
        let (expected, start) = (reference(&folder, "small", &question), Instant::now());
        let (logits, marked) = play(browser, &form, &picks);
        let error = logits.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        let (agrees, time, peak) =
            (marked == best(&expected), start.elapsed(), browser.peak_memory());
        println!("agrees: {agrees}; error {error:.4}; {time:.1?}; {peak}");
        agrees
    };
    let share = |lines: &[&str]| {
        let mut browser = Browser::open(&folder.path("page/index.html"), USUAL);
        lines.iter().filter(|line| agrees(&mut browser, line)).count()
    };
    let shares = positions.par_chunks(count.div_ceil(rayon::current_num_threads()));
    let agreed: usize = shares.map(share).sum();
    println!("{agreed} of {count} agree");
    assert!(agreed * 100 >= count * 95);
}

#[test]
fn what_a_page_cannot_do_is_refused() {
    let folder = folder("base");
    folder.run("compile base.onnx --target css -o page").exits(2).complains("--form");
    folder.run("compile base.onnx --target css --form form.json").exits(2).complains("--output");
    folder.run("compile base.onnx --form form.json").exits(2).complains("--target css");
    folder
        .run(&format!("compile base.onnx {COMPILE} --precision f16"))
        .exits(2)
        .complains("--precision");
    folder.copy(&common::model("explicit-masks"), "dynamic.onnx");
    folder.run(&format!("compile dynamic.onnx {COMPILE} {BOUNDS}")).exits(1).complains("fixed");
    for (pointer, value, complaint) in [
        ("/context/0/choices/0", json!("mouse "), "equal numbers of bytes"),
        ("/context/1/choices/0", json!("x".repeat(40)), "the context has 44 bytes"),
        ("/options/0/choices", json!([]), "needs a choice"),
        ("/options", json!(7), "invalid type"),
    ] {
        let mut form = form();
        *form.pointer_mut(pointer).unwrap() = value;
        folder.write("form.json", form.to_string());
        folder.run(&format!("compile base.onnx {COMPILE}")).exits(2).complains(complaint);
    }
    assert!(!folder.path("page").exists());
}

#[test]
fn a_page_replaces_only_an_earlier_page() {
    let (folder, line) = (folder("no-encoder"), format!("compile no-encoder.onnx {COMPILE}"));
    folder.write("page/index.html", "mine");
    folder.run(&line).exits(2).complains("--force");
    assert_eq!(folder.text("page/index.html"), "mine");
    folder.run(&format!("{line} --force")).exits(0);
    let first = folder.read("page/model.css");
    folder.run(&line).exits(0);
    assert!(folder.read("page/model.css") == first);

    folder.write("page/model.css", "@font-face{font-family:old;src:url(fonts/old.woff)}");
    let [old, mine] = ["page/fonts/old.woff", "page/fonts/mine.woff"];
    for font in [old, mine] {
        folder.write(font, "");
    }
    folder.run(&line).exits(0);
    assert!(!folder.path(old).exists() && folder.path(mine).exists());
}

//! Causal language models as pages.

use std::path::Path;
use std::time::Instant;

use itertools::Itertools;
use oneplan::css::Sampling;
use serde_json::json;

use crate::browser::{Browser, USUAL, ZOOMS};
use crate::common;
use crate::user::{Folder, numbers};

const LENGTH: usize = 12;

fn folder() -> Folder {
    let folder = Folder::with(&["gpt2"]);
    folder.copy(&common::repository("tests/css/tokenizer.json"), "tokenizer.json");
    folder
}

fn compiled() -> (Folder, Browser) {
    let folder = folder();
    folder.run(&format!("compile gpt2.onnx --target css --dim length={LENGTH} -o page")).exits(0);
    let browser = Browser::open(&folder.path("page/index.html"), USUAL);
    (folder, browser)
}

fn tokenized(tokenizer: &Path, text: &str) -> Vec<usize> {
    let tokenizer = tokenizers::from_file(tokenizer).unwrap();
    let encodings = tokenizer.encode(text, &tokenizers::EncodeOptions::default()).wait().unwrap();
    encodings[0].ids().iter().map(|&id| id as usize).collect()
}

/// Asserts that each token after the prompt is the one that the reference interpreter picks.
fn assert_continues(
    folder: &Folder,
    model: &Path,
    tokens: &[usize],
    typed: usize,
    (temperature, seed): (f32, usize),
) {
    let case =
        json!({"inputs": {"input_ids": [tokens], "attention_mask": [vec![1; tokens.len()]]}});
    let line = format!("run {} --device cpu --dim length={}", model.display(), tokens.len());
    let logits =
        numbers(&folder.feed(&line, case.to_string()).exits(0).json()["outputs"]["logits"]);
    let pick = |(row, logits): (usize, &[f32])| {
        let noisy = logits
            .iter()
            .enumerate()
            .map(|(token, x)| x + temperature * Sampling::noise(seed, row, token));
        noisy.position_max_by(f32::total_cmp).unwrap()
    };
    let picks = logits.chunks(logits.len() / tokens.len()).enumerate().map(pick).collect_vec();
    assert_eq!(tokens[typed..], picks[typed - 1..tokens.len() - 1]);
}

fn tokens(browser: &mut Browser, rows: usize) -> Vec<usize> {
    browser.outputs(rows).into_iter().map(|token| usize::try_from(token as i32).unwrap()).collect()
}

#[test]
fn a_prompt_is_continued_token_for_token() {
    let (folder, mut browser) = compiled();
    for (prompt, temperature, seed) in
        [("hello", 0, 0), ("it's there...\" eee", 4, 7), ("he'll <\\ 111", 2, 63)]
    {
        browser.reset();
        browser.set("prompt", "value", prompt);
        browser.set("temperature", "selectedIndex", temperature);
        browser.set("seed", "selectedIndex", seed);
        assert_eq!(browser.run(), "done");
        let (found, typed) =
            (tokens(&mut browser, LENGTH), tokenized(&folder.path("tokenizer.json"), prompt));
        assert_eq!(found[..typed.len()], typed);
        let sampling = (Sampling::TEMPERATURES[temperature], seed);
        assert_continues(&folder, Path::new("gpt2.onnx"), &found, typed.len(), sampling);
        let shown = browser.rendered();
        assert!(shown.rsplit_once("change the input.").unwrap().1.contains(prompt), "{shown}");
    }
}

#[test]
fn int8_weights_continue_sixteen_tokens_at_any_zoom() {
    let (folder, prompt) = (folder(), "the hill, the sea, the rain, so.");
    let typed = tokenized(&folder.path("tokenizer.json"), prompt);
    assert!(typed.len() >= 16);
    folder.run("quantize gpt2.onnx --to int8 --dim length=22 -o int8.onnx").exits(0);
    folder.run("compile int8.onnx --target css --dim length=22 -o page").exits(0);
    for (zoom, temperature) in ZOOMS.into_iter().zip([0, 5]) {
        let mut browser = Browser::open(&folder.path("page/index.html"), zoom);
        browser.set("prompt", "value", prompt);
        browser.set("temperature", "selectedIndex", temperature);
        assert_eq!(browser.run(), "done");
        let (found, sampling) =
            (tokens(&mut browser, 22), (Sampling::TEMPERATURES[temperature], 0));
        assert_eq!(found[..typed.len()], typed);
        assert_continues(&folder, Path::new("int8.onnx"), &found, typed.len(), sampling);
    }
}

#[test]
fn a_prompt_that_does_not_fit_gets_a_message() {
    let (_folder, mut browser) = compiled();
    browser.reset();
    for prompt in ["", "é", "z", "a  a", "a</style>", "it'sa", "a 'to", "a'la"] {
        browser.set("prompt", "value", prompt);
        browser.set("run", "checked", true);
        assert!(browser.shows("unfit"), "{prompt:?}");
        assert_eq!(browser.number("#page", "run"), 0.0);
    }
    browser.set("prompt", "value", "v".repeat(LENGTH));
    assert!(!browser.shows("unfit"));
    assert_eq!(browser.run(), "long-prompt");
    assert_eq!(browser.outputs(1), [-1.0]);
}

#[test]
fn noise_picks_each_token_as_often_as_the_softmax_says() {
    let shares = [0.5_f32, 0.3, 0.15, 0.05];
    let pick = |(seed, row)| {
        let noisy = shares
            .iter()
            .enumerate()
            .map(|(token, share)| share.ln() + Sampling::noise(seed, row, token));
        noisy.position_max_by(f32::total_cmp).unwrap()
    };
    let counts = (0..Sampling::SEEDS).cartesian_product(0..128).map(pick).counts();
    let found =
        (0..shares.len()).map(|token| counts[&token] as f32 / (Sampling::SEEDS * 128) as f32);
    crate::assert_near(&found.collect_vec(), &shares, 0.02);
}

#[test]
fn other_models_and_tokenizers_are_refused() {
    let (folder, line) = (folder(), "--target css --dim length=8 -o page");
    folder.copy(&common::model("bert"), "bert.onnx");
    folder.run(&format!("compile bert.onnx {line}")).exits(1).complains("can see later ones");
    let prefixing = folder.text("tokenizer.json").replace("space\": false", "space\": true");
    folder.write("tokenizer.json", prefixing);
    folder.run(&format!("compile gpt2.onnx {line}")).exits(1).complains("add_prefix_space");
    assert!(!folder.path("page").exists());
}

/// `ONEPLAN_GPT2` names an export with its `tokenizer.json` beside it.
#[test]
#[ignore = "needs GPT-2, and a long time"]
fn slow_gpt2_continues_as_the_reference_does() {
    let model =
        std::fs::canonicalize(std::env::var("ONEPLAN_GPT2").expect("ONEPLAN_GPT2")).unwrap();
    let length = std::env::var("ONEPLAN_LENGTH").map_or(33, |length| length.parse().unwrap());
    let prompt = std::env::var("ONEPLAN_PROMPT").unwrap_or("Hello".into());
    let folder = Folder::with(&[]);
    folder
        .run(&format!("compile {} --target css --dim length={length} -o page", model.display()))
        .exits(0);
    let mut browser = Browser::open(&folder.path("page/index.html"), USUAL);
    browser.reset();
    browser.set("prompt", "value", &*prompt);
    browser.set("run", "checked", true);
    let totals = ["ProcessTime", "RecalcStyleDuration", "LayoutDuration", "LayoutCount"];
    let mut before = (Instant::now(), totals.map(|name| browser.metric(name)));
    for row in 0..length {
        browser.wait_until(&format!(
            "getComputedStyle(document.querySelector('.out')).getPropertyValue('--out-{row}') >= 0"
        ));
        let now = (Instant::now(), totals.map(|name| browser.metric(name)));
        let spent = (0..totals.len())
            .map(|at| format!("{} {:.1}", totals[at], now.1[at] - before.1[at]))
            .join(", ");
        let (token, peak) = (browser.number(".out", &format!("out-{row}")), browser.peak_memory());
        println!("token {token}: {:.1?}, {spent}, {peak}", now.0 - before.0);
        before = now;
    }
    let shown = browser.rendered();
    println!("{}", shown.split('\u{E000}').next().unwrap());
    let (found, typed) =
        (tokens(&mut browser, length), tokenized(&model.with_file_name("tokenizer.json"), &prompt));
    assert_eq!(found[..typed.len()], typed);
    assert_continues(&folder, &model, &found, typed.len(), (0.0, 0));
}

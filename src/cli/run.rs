//! `oneplan run`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Error, Result};
use oneplan_format::{Plan, Tensor};
use rayon::prelude::*;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::cases::{Reader, Ready};
use crate::device::{Device, Processor};
use crate::engine::{Outputs, WAVE_WORDS, answer, waves};
use crate::source::{self, Source};
use crate::{Verdict, note};

/// Lines of this many numbers in all are spelled side by side. A longer one is streamed.
const SPELLED_WORDS: usize = 1 << 21;

const EXAMPLES: &str = r#"A case is one line of JSON, in one of these forms:
  {"inputs": {"input_ids": [[101, 7592, 102]], "attention_mask": [[1, 1, 1]]}}
  {"context": "Which way?", "options": ["left", null, "right"]}
  {"text": "A sentence."} or {"text": ["A query", "A passage"]}, with tokenizer.json beside the model

Examples:
  oneplan run model.plan.json --input cases.jsonl
  echo '{"text": "Hello"}' | oneplan run model.onnx --pool mean --normalize"#;

/// Answer cases, printing a line of JSON for each
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The cases [default: standard input]
    #[arg(short, long, value_name = "CASES.jsonl")]
    input: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "auto")]
    device: Device,
    /// Cut text that does not fit, instead of failing
    #[arg(long)]
    truncate: bool,
    #[command(flatten)]
    source: source::Args,
}

pub fn run(args: Args) -> Result<Verdict> {
    let source = args.source.open()?;
    let Source { plan, tokenizer, .. } = &source;
    let mut reader = Reader::open(args.input.as_deref(), plan, tokenizer, args.truncate)?;
    let processor = Processor::choose(args.device, plan)?;
    match (args.device, &processor) {
        (_, Processor::Gpu(_)) => note(format_args!("device: gpu, {processor}")),
        (Device::Auto, _) => note("device: cpu, as there is no hardware GPU that holds the plan"),
        _ => {}
    }
    let (mut player, most) = (source.player(&processor)?, processor.window());
    let mut answered = false;
    while let window @ [_, ..] = &*reader.window(most)? {
        for wave in waves(plan, window, WAVE_WORDS) {
            let answers = answer(&mut player, wave);
            let Err((line, error)) = reader.progress.suspend(|| write(plan, wave, answers)) else {
                continue;
            };
            return match error.downcast_ref::<io::Error>().map(io::Error::kind) {
                Some(io::ErrorKind::BrokenPipe) => Ok(Verdict::Yes),
                Some(_) => Err(error.context("cannot write the result")),
                None => Err(error.context(reader.place(line))),
            };
        }
        answered = true;
    }
    if !answered {
        note("note: the input holds no cases");
    }
    Ok(Verdict::Yes)
}

/// Prints a line for each case, up to the first that has no answer, whose line the error names.
fn write(
    plan: &Plan,
    cases: &[Ready],
    answers: Vec<Result<Outputs>>,
) -> Result<(), (usize, Error)> {
    let (mut out, mut answers) = (BufWriter::new(io::stdout().lock()), answers.into_iter());
    // They are reused, since filling fresh memory is slow when all threads do it at once.
    let mut texts = Vec::new();
    for wave in waves(plan, cases, SPELLED_WORDS) {
        let mut answers = Vec::from_iter(wave.iter().zip(&mut answers));
        if let [_] = wave {
            let (case, outputs) = answers.remove(0);
            spell(plan, case, outputs, &mut out).map_err(|error| (case.line, error))?;
            continue;
        }
        texts.resize(wave.len().max(texts.len()), Vec::new());
        let lines = answers.into_par_iter().zip(&mut texts).map(|((case, outputs), text)| {
            text.clear();
            (case.line, spell(plan, case, outputs, &mut *text).map(|()| text))
        });
        for (line, text) in lines.collect::<Vec<_>>() {
            text.and_then(|text| Ok(out.write_all(text)?)).map_err(|error| (line, error))?;
        }
    }
    out.flush().map_err(|error| (0, error.into()))
}

fn spell(plan: &Plan, case: &Ready, outputs: Result<Outputs>, mut out: impl Write) -> Result<()> {
    let outputs = &case.own(plan, outputs?);
    let choice = case.question.as_ref().map(|question| question.choice(outputs)).transpose()?;
    let mut serializer = serde_json::Serializer::new(&mut out);
    let mut line = || {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("outputs", &ByName(plan, outputs))?;
        if let (Some(question), Some(choice)) = (&case.question, &choice) {
            object.serialize_entry("choice", &choice.index)?;
            object.serialize_entry("option", &question.options[choice.index])?;
            object.serialize_entry("probabilities", &choice.probabilities)?;
        }
        object.end()
    };
    line().map_err(io::Error::from)?;
    Ok(out.write_all(b"\n")?)
}

struct ByName<'a>(&'a Plan, &'a [Tensor<f32>]);

impl Serialize for ByName<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nested = self.1.iter().map(|tensor| Nested(&tensor.shape, &tensor.data));
        serializer.collect_map(self.0.outputs.iter().map(|output| &output.name).zip(nested))
    }
}

/// A tensor as lists within lists.
struct Nested<'a>(&'a [usize], &'a [f32]);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(shape, data) = self;
        match shape.split_first() {
            // As a double, because the short spelling of the lowest `f32` lies outside its range.
            None => serializer.serialize_f64(data[0].into()),
            Some((rows, inner)) => {
                serializer.collect_seq(data.chunks(data.len() / rows).map(|row| Nested(inner, row)))
            }
        }
    }
}

//! `oneplan run`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use oneplan::Oracle;
use oneplan_format::{Plan, Tensor};
use oneplan_runtime::{Gpu, Player};
use rayon::prelude::*;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::cases::{Reader, Ready, gpu_window};
use crate::source::{self, Source, describe};
use crate::{Verdict, note};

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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Device {
    /// A hardware GPU if there is one, else the CPU
    Auto,
    /// The plan, on any adapter, even a software one
    Gpu,
    /// The reference interpreter, on all cores
    Cpu,
}

enum Engine {
    Gpu(Box<Player>),
    Cpu(Oracle),
}

pub fn run(args: Args) -> Result<Verdict> {
    let source = args.source.open()?;
    let mut reader =
        Reader::open(args.input.as_deref(), &source.plan, &source.path, args.truncate)?;
    let (mut engine, most) = engine(&source, args.device)?;
    let mut answered = false;
    while let window @ [_, ..] = &*reader.window(most)? {
        let answers = match &mut engine {
            Engine::Gpu(player) => {
                let calls: Vec<_> = window.iter().map(|case| case.call.clone()).collect();
                player.run_all_blocking(&calls)?
            }
            Engine::Cpu(oracle) => {
                let answers = window.par_iter().map(|case| oracle.run(&source.plan, &case.call));
                answers.collect::<Result<_, _>>()?
            }
        };
        let lines =
            window.par_iter().zip(answers).map(|(case, outputs)| line(&source.plan, case, outputs));
        let lines: Vec<_> = lines.collect();
        let text: Vec<_> = lines.iter().map_while(|line| line.as_deref().ok()).collect();
        match reader.progress.suspend(|| io::stdout().write_all(&text.concat())) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Verdict::Yes),
            written => written.context("cannot write the result")?,
        }
        for (case, line) in window.iter().zip(lines) {
            line.with_context(|| reader.place(case.line))?;
        }
        answered = true;
    }
    if !answered {
        note("note: the input holds no cases");
    }
    Ok(Verdict::Yes)
}

/// What answers the cases, and how many it takes at once.
fn engine(source: &Source, device: Device) -> Result<(Engine, usize)> {
    let gpu = match device {
        Device::Auto => Gpu::open().ok().filter(|gpu| !gpu.is_software()),
        Device::Gpu => Some(Gpu::open()?),
        Device::Cpu => None,
    };
    if let Some(gpu) = gpu {
        note(format_args!("device: gpu, {}", describe(&gpu)));
        let player = Box::new(source.player(&gpu)?);
        return Ok((Engine::Gpu(player), gpu_window(&source.plan, gpu.is_software())));
    }
    if let Device::Auto = device {
        note("device: cpu, as there is no hardware GPU");
    }
    Ok((Engine::Cpu(source.oracle()?), 32 * rayon::current_num_threads()))
}

fn line(plan: &Plan, case: &Ready, outputs: Vec<Tensor<f32>>) -> Result<Vec<u8>> {
    let outputs = &case.own(plan, outputs);
    let mut line = Vec::new();
    let mut serializer = serde_json::Serializer::new(&mut line);
    let mut object = serializer.serialize_map(None)?;
    object.serialize_entry("outputs", &Outputs(plan, outputs))?;
    if let Some(question) = &case.question {
        let choice = question.choice(outputs)?;
        object.serialize_entry("choice", &choice.index)?;
        object.serialize_entry("option", &question.options[choice.index])?;
        object.serialize_entry("probabilities", &choice.probabilities)?;
    }
    object.end()?;
    line.push(b'\n');
    Ok(line)
}

struct Outputs<'a>(&'a Plan, &'a [Tensor<f32>]);

impl Serialize for Outputs<'_> {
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

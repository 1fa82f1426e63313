//! `oneplan check`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use oneplan::{Compiled, Error, Options};
use serde_json::{Value, json};

use crate::markup::{annotation, cell, shown};
use crate::options::Flags;
use crate::{Verdict, inspect, note, print};

const EXAMPLES: &str = r#"Examples:
  oneplan check model.onnx
  oneplan check models/*.onnx --json
  oneplan check model.onnx --dim length=128
  oneplan check model.onnx --annotate --summary "$GITHUB_STEP_SUMMARY""#;

/// Say whether models compile, and if not, why. Needs no GPU and writes no plan
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(required = true, value_name = "MODEL.onnx")]
    models: Vec<PathBuf>,
    /// Print a JSON list with an object per model
    #[arg(long)]
    json: bool,
    /// Append a Markdown table of the verdicts to this file
    #[arg(long, value_name = "FILE.md")]
    summary: Option<PathBuf>,
    /// Report each failure as a GitHub Actions annotation too
    #[arg(long)]
    annotate: bool,
    #[command(flatten)]
    flags: Flags,
}

struct Outcome<'a> {
    path: &'a Path,
    result: Result<Supported, Error>,
}

struct Supported {
    layers: usize,
    parameters: usize,
    dispatches: usize,
    notes: Vec<String>,
}

pub fn run(args: Args) -> Result<Verdict> {
    let summary =
        args.summary.as_deref().map(|path| open_summary(path, &args.models)).transpose()?;
    let options = args.flags.options();
    let mut outcomes = Vec::new();
    for path in &args.models {
        let outcome = Outcome { path, result: examine(path, &options) };
        match (&outcome.result, args.json) {
            (_, true) => {}
            (Err(error @ Error::Unreadable { .. }), _) if args.models.len() == 1 => {
                note(format_args!("error: {error}"));
            }
            (Err(Error::Unreadable { .. }), _) => note(format_args!("error: {}", outcome.text())),
            _ => print(outcome.text())?,
        }
        if let (Err(error), true) = (&outcome.result, args.annotate) {
            note(annotation(path, &format!("oneplan: {}", outcome.status()), &error.to_string()));
        }
        outcomes.push(outcome);
    }
    if args.json {
        print(format_args!("{:#}", Value::from_iter(outcomes.iter().map(Outcome::json))))?;
    }
    if let Some(mut file) = summary {
        let rows: String = outcomes.iter().map(Outcome::row).collect();
        let table = format!("\n| Model | Verdict | Details |\n|---|---|---|\n{rows}");
        file.write_all(table.as_bytes()).context("cannot write the summary")?;
    }
    Ok(outcomes.iter().map(Outcome::verdict).max().unwrap_or(Verdict::Yes))
}

fn open_summary(path: &Path, models: &[PathBuf]) -> Result<std::fs::File> {
    oneplan::refuse_to_overwrite(path, models)?;
    // `--summary *.onnx` would take the first model for the summary.
    let is_model = path.extension().is_some_and(|extension| extension == "onnx");
    anyhow::ensure!(!is_model, "--summary takes a Markdown file, not the model {path:?}");
    let file = std::fs::File::options().create(true).append(true).open(path);
    file.with_context(|| format!("cannot write {path:?}"))
}

/// Compiles in memory, so that a yes here is a yes from `compile`.
fn examine(path: &Path, options: &Options) -> Result<Supported, Error> {
    let graph = oneplan::read::read_file(path)?;
    let Compiled { plan, model, .. } = oneplan::compile(&graph, options)?;
    Ok(Supported {
        layers: model.layers.len(),
        parameters: inspect::parameters(&model.layers),
        dispatches: plan.variants[0].dispatches.len(),
        notes: graph.notes,
    })
}

impl Outcome<'_> {
    fn verdict(&self) -> Verdict {
        match self.result {
            Ok(_) => Verdict::Yes,
            Err(Error::Refused(_)) => Verdict::No,
            Err(Error::Unreadable { .. }) => Verdict::Unreadable,
        }
    }

    fn status(&self) -> &'static str {
        match self.verdict() {
            Verdict::Yes => "supported",
            Verdict::No => "unsupported",
            Verdict::Unreadable => "unreadable",
        }
    }

    fn details(&self) -> String {
        match &self.result {
            Ok(Supported { layers, parameters, dispatches, notes }) => {
                let notes: String = notes.iter().map(|note| format!("\n  note: {note}")).collect();
                format!("{layers} layers, {parameters} parameters, {dispatches} dispatches{notes}")
            }
            Err(error) => error.to_string(),
        }
    }

    fn text(&self) -> String {
        let lead = if self.result.is_ok() { "supported: " } else { "" };
        format!("{}: {lead}{}", shown(self.path), self.details())
    }

    fn row(&self) -> String {
        let (path, details) = (cell(&shown(self.path)), cell(&self.details()));
        format!("| {path} | {} | {details} |\n", self.status())
    }

    fn json(&self) -> Value {
        let (model, status) = (self.path.to_string_lossy(), self.status());
        match &self.result {
            Ok(Supported { layers, parameters, dispatches, notes }) => json!({
                "model": model, "status": status, "layers": layers, "parameters": parameters,
                "dispatches": dispatches, "notes": notes,
            }),
            Err(Error::Refused(why)) => json!({"model": model, "status": status, "refusal": why}),
            Err(Error::Unreadable { cause, remedy }) => {
                json!({"model": model, "status": status, "cause": cause, "remedy": remedy})
            }
        }
    }
}

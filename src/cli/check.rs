//! `oneplan check`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use glob::MatchOptions;
use oneplan::{Compiled, Error, Options};
use serde_json::{Value, json};

use crate::markup::{annotation, cell, shown};
use crate::options::Flags;
use crate::{Verdict, inspect, note, print, stale, summary};

const EXAMPLES: &str = r#"Examples:
  oneplan check model.onnx
  oneplan check models/*.onnx --json
  oneplan check model.onnx --dim length=128
  oneplan check model.onnx --annotate --summary "$GITHUB_STEP_SUMMARY""#;

/// Say whether models compile, and if not, why. Needs no GPU and writes no plan
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files, or patterns such as 'models/**/*.onnx'
    #[arg(required = true, value_name = "MODEL.onnx")]
    models: Vec<PathBuf>,
    /// Print a JSON list with an object per model
    #[arg(long)]
    json: bool,
    /// Also fail unless each model has a current plan beside it
    #[arg(long, conflicts_with = "json")]
    plans: bool,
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
    let (models, options) = (expanded(&args.models)?, args.flags.options());
    args.summary.as_deref().map(|path| summary::check(path, &models)).transpose()?;
    let (mut outcomes, mut seen, mut plans) = (Vec::new(), Seen::default(), Verdict::Yes);
    for path in &models {
        let compiled = compile(path, &options, models.len() > 1, &mut seen);
        let (result, compiled) = match compiled {
            Ok((compiled, notes)) => (Ok(Supported::new(&compiled, notes)), Some(compiled)),
            Err(error) => (Err(error), None),
        };
        let outcome = Outcome { path, result };
        match (&outcome.result, args.json) {
            (_, true) => {}
            (Err(error @ Error::Unreadable { .. }), _) if models.len() == 1 => {
                note(format_args!("error: {error}"));
            }
            (Err(Error::Unreadable { .. }), _) => note(format_args!("error: {}", outcome.text())),
            _ => print(outcome.text())?,
        }
        if let (Err(error), true) = (&outcome.result, args.annotate) {
            note(annotation(path, &format!("oneplan: {}", outcome.status()), &error.to_string()));
        }
        if let Some(compiled) = compiled.filter(|_| args.plans) {
            plans = plans.max(stale::report(&compiled, &path.with_file_name(""), args.annotate)?);
        }
        outcomes.push(outcome);
    }
    if args.json {
        print(format_args!("{:#}", Value::from_iter(outcomes.iter().map(Outcome::json))))?;
    }
    if let Some(path) = &args.summary {
        let rows: String = outcomes.iter().map(Outcome::row).collect();
        let table = format!("\n| Model | Verdict | Details |\n|---|---|---|\n{rows}");
        summary::append(path, &table, &seen.files)?;
    }
    if models.len() > 1 && seen.models == models.len() {
        oneplan::check_bounds(&options, &Vec::from_iter(seen.axes.iter().map(String::as_str)))?;
    }
    Ok(outcomes.iter().map(Outcome::verdict).fold(plans, Verdict::max))
}

/// The files that the arguments name. One that names no file may be a pattern.
fn expanded(arguments: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let like_a_shell = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let mut models = Vec::new();
    for argument in arguments {
        let pattern = argument.to_str().filter(|_| !argument.exists());
        let matches = pattern.and_then(|pattern| glob::glob_with(pattern, like_a_shell).ok());
        let matches = matches.into_iter().flatten().collect::<Result<Vec<_>, _>>()?;
        models.extend(if matches.is_empty() { vec![argument.clone()] } else { matches });
    }
    Ok(models)
}

/// What the models that could be read have between them.
#[derive(Default)]
struct Seen {
    models: usize,
    files: Vec<PathBuf>,
    axes: Vec<String>,
}

/// Compiles in memory, so that a yes here is a yes from `compile`. Gives the graph's notes too.
/// One of several models takes just the bounds that name its own axes.
fn compile(
    path: &Path,
    options: &Options,
    is_one_of_several: bool,
    seen: &mut Seen,
) -> Result<(Compiled, Vec<String>), Error> {
    let graph = oneplan::read::read_file(path)?;
    seen.models += 1;
    seen.files.extend(graph.files.iter().map(|file| path.with_file_name(&file.path)));
    seen.axes.extend(graph.dynamic_axes().map(str::to_owned));
    let mut options = options.clone();
    options
        .bounds
        .retain(|name, _| !is_one_of_several || graph.dynamic_axes().any(|own| own == name));
    Ok((oneplan::compile(&graph, &options)?.with_tokenizer_of(path)?, graph.notes))
}

impl Supported {
    fn new(Compiled { plan, model, .. }: &Compiled, notes: Vec<String>) -> Self {
        let (layers, parameters) = (model.layers.len(), inspect::parameters(&model.layers));
        Self { layers, parameters, dispatches: plan.variants[0].dispatches.len(), notes }
    }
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

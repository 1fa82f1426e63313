//! The way from a graph to a plan, in memory.

mod json;
mod oracle;
mod pooling;
mod self_check;

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use itertools::Itertools;
use oneplan_format::{File, Plan};
use oneplan_layers::Model;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Quoted};
use crate::graph::{self, Graph};
use crate::schedule::{self, Precision, Schedule};
use crate::{Error, Result, emit, recognise};
pub use oracle::Oracle;
pub use pooling::Pool;
pub use self_check::self_check;

/// The input that a tokenizer's ids go into.
pub const IDS: &str = "input_ids";

/// What a user can choose about a compilation. A plan records those that differ from the default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The greatest size of each named dimension.
    pub bounds: BTreeMap<String, usize>,
    pub precision: Precision,
    /// Reduces the first output to one vector per text.
    pub pool: Option<Pool>,
    /// Scales each vector of the first output to unit length.
    pub normalize: bool,
    /// Whether to compare the recognised layers with the reference interpreter.
    #[serde(skip)]
    pub self_check: bool,
}

impl Default for Options {
    fn default() -> Self {
        let (bounds, precision) = Default::default();
        Self { bounds, precision, pool: None, normalize: false, self_check: true }
    }
}

impl Options {
    /// The options that a plan was compiled with.
    pub fn of(plan: &Plan) -> Result<Self> {
        serde_json::from_value(plan.options.clone().into()).map_err(|_| {
            Error::unreadable("the plan's options are damaged", "compile the model again")
        })
    }

    fn recorded(&self) -> serde_json::Map<String, serde_json::Value> {
        let (own, default) = (serde_json::json!(self), serde_json::json!(Self::default()));
        let chosen = own.as_object().into_iter().flatten();
        let chosen = chosen.filter(|&(name, value)| default[name] != *value);
        chosen.map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}

/// A plan with all that it needs.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The model's file name without its extension.
    pub stem: String,
    pub plan: Plan,
    /// The contents of [`Plan::files`]: the model's own files, and then the generated ones.
    pub files: Vec<Bytes>,
    /// How many of the files are the model's own.
    pub sources: usize,
    /// Those of them that hold more than the model.
    pub unaccounted: Vec<graph::File>,
    /// The contents of [`Plan::layers`], which the CPU player needs too.
    pub layers: Bytes,
    /// The contents of the tokenizer that the plan pins.
    pub tokenizer: Option<Bytes>,
    /// The layers that were recognised.
    pub model: Model,
}

impl Compiled {
    pub fn plan_name(&self) -> String {
        format!("{}.plan.json", self.stem)
    }

    /// The text of the `.plan.json` file.
    pub fn plan_json(&self) -> String {
        json::spell(&self.plan)
    }

    /// Each file that the plan names, with its contents: the model's own first, its tokenizer last.
    pub fn contents(&self) -> impl Iterator<Item = (&File, &Bytes)> {
        let tokenizer = self.plan.tokenizer_file().zip(self.tokenizer.as_ref());
        let layers = self.plan.layers.iter().zip([&self.layers]);
        self.plan.files.iter().zip(&self.files).chain(layers).chain(tokenizer)
    }

    /// The name and contents of each file that compiling made, the plan last.
    pub fn generated(&self) -> Vec<(String, Bytes)> {
        let files = self.contents().skip(self.sources);
        let files = files.map(|(file, bytes)| (file.path.clone(), bytes.clone()));
        files.chain([(self.plan_name(), self.plan_json().into())]).collect()
    }
}

/// Recognises a model and checks the result, without making a plan.
pub fn check(graph: &Graph, options: &Options) -> Result<Model> {
    Ok(with_schedule(graph, options, |_, _| Ok(()))?.0)
}

/// Compiles a model. The same model and options give the same bytes on any machine.
pub fn compile(graph: &Graph, options: &Options) -> Result<Compiled> {
    let name = &graph.files[0].path;
    let stem = name.rsplit_once('.').map_or(&**name, |(stem, _)| stem).to_owned();
    let (model, emitted) = with_schedule(graph, options, |model, schedule| {
        let sources = graph.files.par_iter().map(|file| File::describing(&file.path, &file.bytes));
        emit::emit(model, schedule, &stem, sources.collect())
    })?;
    let tokenizer = model.inputs.iter().any(|input| input.name == IDS).then(Default::default);
    let plan = Plan { options: options.recorded(), tokenizer, ..emitted.plan };
    plan.validate().map_err(|error| match error {
        oneplan_format::Error::Damaged(why) => Error::refused(
            Code::TooLarge,
            format!("its plan would be invalid: {why}"),
            "see the limits of a plan in docs/limits.md",
        ),
        other => Error::bug(other.to_string()),
    })?;
    let sources = graph.files.iter().map(|file| file.bytes.clone());
    let files = sources.chain(emitted.files.into_iter().map(|(_, bytes)| bytes.into())).collect();
    let unaccounted = graph.files.iter().filter(|file| file.stray_bytes > 0).cloned().collect();
    Ok(Compiled {
        stem,
        plan,
        files,
        sources: graph.files.len(),
        unaccounted,
        layers: emitted.layers.into(),
        tokenizer: None,
        model,
    })
}

/// Fails if a bound names none of these axes, since a misspelt one would have no effect.
pub fn check_bounds(options: &Options, axes: &[&str]) -> Result<()> {
    let Some(unknown) = options.bounds.keys().find(|name| !axes.contains(&name.as_str())) else {
        return Ok(());
    };
    let remedy = match axes {
        [] => "leave that bound out, as every axis is fixed".into(),
        _ => format!("name one of {}", axes.iter().unique().map(|name| Quoted(name)).join(", ")),
    };
    Err(Error::unreadable(format!("there is no dynamic axis {} to bound", Quoted(unknown)), remedy))
}

/// Recognises and schedules a model, with no self-check.
pub fn schedule_of(graph: &Graph, options: &Options) -> Result<(Model, Schedule)> {
    let (_, model, schedule) = scheduled(graph, options)?;
    Ok((model, schedule))
}

/// Also gives the graph that the model stands for, with any pooling that the options add.
fn scheduled<'g>(graph: &'g Graph, options: &Options) -> Result<(Cow<'g, Graph>, Model, Schedule)> {
    check_bounds(options, &graph.dynamic_axes().collect_vec())?;
    pooling::check(graph, options)?;
    let graph = pooling::appended(graph, options)?;
    let model = recognise::recognise(&graph, &options.bounds)?;
    let schedule = schedule::schedule(&model, &schedule::Options { precision: options.precision })?;
    Ok((graph, model, schedule))
}

/// Does further work on a scheduled model while the self-check runs.
fn with_schedule<T: Send>(
    graph: &Graph,
    options: &Options,
    work: impl FnOnce(&Model, &Schedule) -> Result<T> + Send,
) -> Result<(Model, T)> {
    let (graph, model, schedule) = scheduled(graph, options)?;
    let (checked, result) = rayon::join(
        || if options.self_check { self_check(&graph, &model, &schedule) } else { Ok(()) },
        || work(&model, &schedule),
    );
    checked?;
    Ok((model, result?))
}

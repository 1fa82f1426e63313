//! The way from a graph to a plan, in memory.

#[cfg(not(target_family = "wasm"))]
mod disk;
mod json;
mod oracle;
mod pooling;
mod self_check;

use std::collections::BTreeMap;

use bytes::Bytes;
#[cfg(not(target_family = "wasm"))]
pub use disk::{Existing, compile_file, refuse_to_overwrite, write_atomically};
use oneplan_format::{File, Plan};
pub use oracle::Oracle;
pub use pooling::Pool;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::graph::Graph;
use crate::layers::Model;
use crate::schedule::{self, Precision, Schedule};
use crate::{Error, Result, emit, recognise};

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

    /// The name and contents of each file that compiling made, the plan last.
    pub fn generated(&self) -> Vec<(String, Bytes)> {
        let files = self.plan.files.iter().zip(&self.files).skip(self.sources);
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
    let plan = Plan { options: options.recorded(), ..emitted.plan };
    plan.validate().map_err(|error| match error {
        oneplan_format::Error::Damaged(why) => Error::refused(
            format!("its plan would be invalid: {why}"),
            "see the limits of the plan format",
        ),
        other => Error::refused(other.to_string(), "report this with the model"),
    })?;
    let sources = graph.files.iter().map(|file| file.bytes.clone());
    let files = sources.chain(emitted.files.into_iter().map(|(_, bytes)| bytes.into())).collect();
    Ok(Compiled { stem, plan, files, sources: graph.files.len(), model })
}

/// Recognises and schedules a model, and does further work while the self-check runs.
fn with_schedule<T: Send>(
    graph: &Graph,
    options: &Options,
    work: impl FnOnce(&Model, &Schedule) -> Result<T> + Send,
) -> Result<(Model, T)> {
    let graph = pooling::appended(graph, options)?;
    let model = recognise::recognise(&graph, &options.bounds)?;
    let schedule = schedule::schedule(&model, &schedule::Options { precision: options.precision })?;
    let (checked, result) = rayon::join(
        || if options.self_check { self_check::run(&graph, &model) } else { Ok(()) },
        || work(&model, &schedule),
    );
    checked?;
    Ok((model, result?))
}

//! A plan with its files, read from disk or compiled on the spot.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail};
use bytes::Bytes;
use oneplan::graph::Graph;
use oneplan::{Options, Oracle};
use oneplan_format::Plan;
use oneplan_runtime::Player;
use rayon::prelude::*;

use crate::device::Processor;
use crate::note;
use crate::options::Flags;
use crate::tokenizer::Tokenizer;

pub struct Source {
    pub plan: Plan,
    pub files: Vec<Bytes>,
    pub tokenizer: Tokenizer,
    layers: Layers,
}

/// Only the CPU needs a plan's layers, so they are read when it asks.
enum Layers {
    Compiled(Bytes),
    InFolder(PathBuf),
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A .plan.json file, or an .onnx file to compile in memory
    plan: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub fn open(&self) -> Result<Source> {
        let (path, options) = (&self.plan, self.flags.options());
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) {
            // The tokenizer is read only if a case has text.
            let graph = oneplan::read::read_file(path)?;
            let oneplan::Compiled { plan, files, layers, .. } = oneplan::compile(&graph, &options)?;
            let (tokenizer, layers) = (Tokenizer::of_model(path), Layers::Compiled(layers));
            return Ok(Source { plan, files, tokenizer, layers });
        }
        if options != Options::default() {
            bail!(
                "{path:?} is already compiled; give the options for compiling to `oneplan compile`"
            );
        }
        let (plan, files) = Plan::read(path)?;
        let tokenizer = Tokenizer::of_plan(&plan, path);
        let files = files.into_iter().map(Bytes::from).collect();
        Ok(Source { plan, files, tokenizer, layers: Layers::InFolder(path.with_file_name("")) })
    }
}

impl Source {
    pub fn player(&self, processor: &Processor) -> Result<Player> {
        let (plan, files) = (self.plan.clone(), &self.files);
        Ok(match (processor, &self.layers, &self.plan.layers) {
            (Processor::Gpu(gpu), ..) => Player::load(gpu, plan, files)?,
            (_, Layers::Compiled(layers), _) => Player::load_on_cpu(plan, files, layers)?,
            (_, Layers::InFolder(folder), Some(file)) => {
                Player::load_on_cpu(plan, files, &file.read(folder)?)?
            }
            (_, Layers::InFolder(_), None) => {
                note("note: the plan holds no layers for the CPU, so its model is compiled again");
                let fresh = oneplan::compile(&self.graph()?, &Options::of(&plan)?)?;
                Player::load_on_cpu(fresh.plan, &fresh.files, &fresh.layers)?
            }
        })
    }

    /// The reference interpreter for [`Source::graph`].
    pub fn oracle(&self, graph: &Graph) -> Result<Oracle> {
        Ok(Oracle::new(graph, &Options::of(&self.plan)?)?)
    }

    /// The model that the plan was compiled from.
    pub fn graph(&self) -> Result<Graph> {
        let files = || self.plan.files.iter().zip(&self.files);
        let checks =
            self.plan.files.par_iter().zip(&self.files).map(|(file, bytes)| file.check(bytes));
        checks.collect::<Vec<_>>().into_iter().collect::<Result<(), _>>()?;
        let sidecar = |path: &str| {
            let listed = files().find(|(file, _)| file.path == path);
            listed.map(|(_, bytes)| bytes.clone()).ok_or(io::ErrorKind::NotFound.into())
        };
        Ok(oneplan::read::read(&self.plan.files[0].path, self.files[0].clone(), &sidecar)?)
    }
}

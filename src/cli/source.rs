//! A plan with its files, read from disk or compiled on the spot.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail};
use bytes::Bytes;
use oneplan::graph::Graph;
use oneplan::{Options, Oracle};
use oneplan_format::Plan;
use oneplan_runtime::{Gpu, Player};
use rayon::prelude::*;

use crate::options::Flags;
use crate::tokenizer::Tokenizer;

pub struct Source {
    pub plan: Plan,
    pub files: Vec<Bytes>,
    pub tokenizer: Tokenizer,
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
            let oneplan::Compiled { plan, files, .. } = oneplan::compile(&graph, &options)?;
            return Ok(Source { plan, files, tokenizer: Tokenizer::of_model(path) });
        }
        if options != Options::default() {
            bail!(
                "{path:?} is already compiled; give the options for compiling to `oneplan compile`"
            );
        }
        let (plan, files) = Plan::read(path)?;
        let tokenizer = Tokenizer::of_plan(&plan, path);
        Ok(Source { plan, files: files.into_iter().map(Bytes::from).collect(), tokenizer })
    }
}

impl Source {
    pub fn player(&self, gpu: &Gpu) -> Result<Player> {
        Ok(Player::load(gpu, self.plan.clone(), &self.files)?)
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

/// Names a device for the user.
pub fn describe(gpu: &Gpu) -> String {
    let info = gpu.device().adapter_info();
    let kind = if gpu.is_software() { ", software" } else { "" };
    format!("{} ({}{kind})", info.name, info.backend)
}

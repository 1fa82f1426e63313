//! Decides which files a plan puts into a folder, and which of those there it may replace.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use oneplan_format::Plan;

use super::write_files;
use crate::read::load;
use crate::{Compiled, Error, Result};

/// What to do about a file in the way that is not oneplan's own earlier output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Existing {
    Keep,
    Replace,
}

impl Compiled {
    /// Writes the plan and its files, sparing `inputs`, and returns the plan's path.
    /// A plan cannot point outside its folder, so the model goes there too unless it is there.
    pub fn write(&self, folder: &Path, existing: Existing, inputs: &[PathBuf]) -> Result<PathBuf> {
        write_files(folder, || self.files_to_write(folder, existing, inputs))?;
        Ok(folder.join(self.plan_name()))
    }

    /// The files that the folder lacks, or an error if one of them may not go there.
    fn files_to_write(
        &self,
        folder: &Path,
        existing: Existing,
        inputs: &[PathBuf],
    ) -> Result<Vec<(PathBuf, Bytes)>> {
        let sources = self.contents().take(self.sources);
        let mut files =
            Vec::from_iter(sources.map(|(file, bytes)| (file.path.clone(), bytes.clone())));
        let generated = self.generated();
        if let Some((name, _)) =
            generated.iter().find(|(name, _)| files.iter().any(|file| file.0 == *name))
        {
            return Err(overwrites(&folder.join(name)));
        }
        files.extend(generated);
        files.retain(|(name, bytes)| !load(&folder.join(name)).is_ok_and(|held| held == bytes));

        let is_model_there = files.iter().all(|(name, _)| *name != self.plan.files[0].path);
        let earlier = self.earlier_output(folder, is_model_there);
        for (name, _) in &files {
            let path = folder.join(name);
            let mut unaccounted = self.unaccounted.iter().filter(|file| file.path == *name);
            unaccounted.try_for_each(|file| file.accounted())?;
            refuse_to_overwrite(&path, inputs)?;
            let is_in_the_way = path.symlink_metadata().is_ok() && !earlier.contains(name);
            if is_in_the_way && existing == Existing::Keep {
                return Err(occupied(&path));
            }
        }
        Ok(files.into_iter().map(|(name, bytes)| (name.into(), bytes)).collect())
    }

    /// The names of the files that compiling this model left in the folder, and that nobody has
    /// changed since. A model that lies in the folder may have been trained again meanwhile.
    fn earlier_output(&self, folder: &Path, is_model_there: bool) -> Vec<String> {
        let read = |name: &str| load(&folder.join(name)).ok();
        let model = &self.plan.files[0];
        let is_this_model = |plan: &Plan| {
            plan.files[0] == *model || (is_model_there && plan.files[0].path == model.path)
        };
        let plan = read(&self.plan_name()).and_then(|bytes| Plan::parse(&bytes).ok());
        let Some(plan) = plan.filter(is_this_model) else { return Vec::new() };
        let generated = || self.contents().skip(self.sources);
        let listed = plan.files.iter().chain(plan.companion_files());
        let own = listed.filter(|file| generated().any(|(new, _)| new.path == file.path));
        let intact =
            own.filter(|file| read(&file.path).is_some_and(|bytes| file.check(&bytes).is_ok()));
        intact.map(|file| file.path.clone()).chain([self.plan_name()]).collect()
    }
}

/// Whether a path is one of the inputs, under any spelling.
pub fn is_input(path: &Path, inputs: &[PathBuf]) -> bool {
    let mut inputs = inputs.iter().flat_map(|input| input.canonicalize());
    path.canonicalize().is_ok_and(|real| inputs.any(|input| input == real))
}

pub fn refuse_to_overwrite(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    if is_input(output, inputs) { Err(overwrites(output)) } else { Ok(()) }
}

fn overwrites(path: &Path) -> Error {
    Error::unreadable(format!("writing {path:?} would overwrite an input"), "choose another name")
}

fn occupied(path: &Path) -> Error {
    Error::unreadable(
        format!("{path:?} is in the way: it is neither this model nor what oneplan made of it"),
        "choose another folder, or pass --force to replace that file",
    )
}

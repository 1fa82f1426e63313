//! Puts a compiled plan into a folder: each file whole or not at all, and never over an input.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Compiled, Options, compile};
use crate::{Error, Result, read};

/// What to do when the folder already holds a different model under the same name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Existing {
    Keep,
    Replace,
}

/// Reads and compiles an ONNX file.
pub fn compile_file(model: impl AsRef<Path>, options: &Options) -> Result<Compiled> {
    compile(&read::read_file(model.as_ref())?, options)
}

impl Compiled {
    /// Writes the plan and its files, sparing `inputs`, and returns the plan's path.
    /// A plan cannot point outside its folder, so the model goes there too unless it is there.
    pub fn write(&self, folder: &Path, existing: Existing, inputs: &[PathBuf]) -> Result<PathBuf> {
        let sources = || self.plan.files.iter().zip(&self.files).take(self.sources);
        let mut files = Vec::new();
        for (file, bytes) in sources() {
            let copy = folder.join(&file.path);
            match std::fs::read(&copy) {
                Ok(present) if present == *bytes => {}
                Ok(_) if existing == Existing::Keep => return Err(occupied(&copy)),
                _ => files.push((copy, bytes.clone())),
            }
        }
        for (name, bytes) in self.generated() {
            if sources().any(|(file, _)| file.path == name) {
                return Err(overwrites(&folder.join(name)));
            }
            files.push((folder.join(name), bytes));
        }
        files.iter().try_for_each(|(path, _)| refuse_to_overwrite(path, inputs))?;

        // All are staged before any is renamed, so that a full disk leaves the old plan working.
        let staged = files.iter().map(|(path, bytes)| Ok((path, stage(path, bytes)?)));
        for (path, file) in staged.collect::<Result<Vec<_>>>()? {
            file.persist(path).map_err(|error| unwritable(path, &error.error))?;
        }
        Ok(folder.join(self.plan_name()))
    }
}

/// Writes a file so that a reader sees either the old contents or all of the new.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    stage(path, bytes)?.persist(path).map(drop).map_err(|error| unwritable(path, &error.error))
}

/// Fails if `output` is one of the inputs, under any spelling.
pub fn refuse_to_overwrite(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Ok(real) = output.canonicalize() else { return Ok(()) };
    if inputs.iter().flat_map(|input| input.canonicalize()).any(|input| input == real) {
        return Err(overwrites(output));
    }
    Ok(())
}

fn stage(path: &Path, bytes: &[u8]) -> Result<tempfile::NamedTempFile> {
    let write = || {
        let folder = Path::new(".").join(path.parent().unwrap_or(path));
        std::fs::create_dir_all(&folder)?;
        // Created like any other file, so that a web server may read it as the umask allows.
        let create = |path: &Path| std::fs::File::create_new(path);
        let mut file = tempfile::Builder::new().make_in(folder, create)?;
        file.write_all(bytes)?;
        Ok(file)
    };
    write().map_err(|error: io::Error| unwritable(path, &error))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::unreadable(format!("cannot write {path:?}: {error}"), "choose another place with -o")
}

fn overwrites(path: &Path) -> Error {
    Error::unreadable(format!("writing {path:?} would overwrite an input"), "choose another name")
}

fn occupied(path: &Path) -> Error {
    Error::unreadable(
        format!("the plan needs a copy of the model at {path:?}, where there is a different file"),
        "choose another folder, or pass --force to replace that file",
    )
}

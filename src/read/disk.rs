//! Loads a model's files from disk, and nothing else that its names or links may lead to.

use std::cell::Cell;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::graph::limits;

/// Reads a regular file of a permitted size. A mapping would be quicker, but it kills the process
/// if the file shrinks, and may change between being checked and being copied.
pub fn load(path: &Path) -> io::Result<Bytes> {
    // Opening a pipe would wait for its writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = fs::File::open(path)?;
    let before = file.metadata()?;
    if before.len() > limits::FILE_BYTES {
        return Err(ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(before.len() as usize)?;
    (&file).take(before.len()).read_to_end(&mut bytes)?;
    let after = file.metadata()?;
    if after.len() != bytes.len() as u64 || after.modified().ok() != before.modified().ok() {
        return Err(io::Error::other("it changed while it was being read"));
    }
    Ok(bytes.into())
}

/// Where the files that come with a model may really lie: under their folder, or under that of
/// the file that the model links to, as in a Hugging Face cache.
pub struct Confinement {
    folder: PathBuf,
    roots: Vec<PathBuf>,
    loaded_bytes: Cell<u64>,
}

impl Confinement {
    pub fn new(folder: &Path, model: &Path) -> Self {
        let folder = Path::new(".").join(folder);
        let roots =
            [folder.canonicalize(), model.canonicalize().map(|real| real.with_file_name(""))];
        Self { folder, roots: roots.into_iter().flatten().collect(), loaded_bytes: Cell::new(0) }
    }

    pub fn load(&self, name: &str) -> io::Result<Bytes> {
        let real = self.folder.join(name).canonicalize()?;
        let is_hidden =
            |path: &Path| path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let mut inner = self.roots.iter().flat_map(|root| real.strip_prefix(root)).peekable();
        if inner.peek().is_none() {
            return Err(io::Error::other("it is a link that leads out of the model's folder"));
        } else if is_hidden(Path::new(name)) || inner.all(is_hidden) {
            return Err(io::Error::other("it is a hidden file, which may be private"));
        }
        self.loaded_bytes
            .set(self.loaded_bytes.get() + fs::metadata(&real)?.len().min(limits::FILE_BYTES));
        if self.loaded_bytes.get() > limits::EXTERNAL_BYTES {
            let most = limits::EXTERNAL_BYTES;
            return Err(io::Error::other(format!(
                "the model's files exceed the limit of {most} bytes"
            )));
        }
        load(&real)
    }
}

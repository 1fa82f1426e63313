//! The files that a plan is pinned to.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Component, Path};

use sha2::{Digest, Sha256};

use crate::parse::MOST_PLAN_BYTES;
use crate::{Error, File, Plan, Result};

impl Plan {
    /// Reads a `.plan.json` file, and the contents of each file that it lists.
    pub fn read(path: &Path) -> Result<(Self, Vec<Vec<u8>>)> {
        let plan = Self::parse(&read(path, MOST_PLAN_BYTES as u64)?)?;
        let files = plan.read_files(&path.with_file_name(""))?;
        Ok((plan, files))
    }

    /// Reads each listed file from the plan's folder. [`File::check`] is still to be done.
    pub fn read_files(&self, folder: &Path) -> Result<Vec<Vec<u8>>> {
        self.files.iter().map(|file| file.read(folder)).collect()
    }

    /// The tokenizer that the plan pins, which is not among [`Plan::files`].
    pub fn tokenizer_file(&self) -> Option<&File> {
        self.tokenizer.as_ref()?.file.as_ref()
    }

    /// The files that the plan pins, but that a GPU player does not need.
    pub fn companion_files(&self) -> impl Iterator<Item = &File> {
        let template = self.pipeline.as_ref().and_then(|pipeline| pipeline.chat_template.as_ref());
        [self.tokenizer_file(), self.layers.as_ref(), template].into_iter().flatten()
    }
}

/// Stops just past `most` bytes, so that a wrong, huge file fails its check without filling memory.
fn read(path: &Path, most: u64) -> Result<Vec<u8>> {
    let read = || {
        let (file, most, mut bytes) =
            (std::fs::File::open(path)?, most.saturating_add(1), Vec::new());
        bytes.try_reserve_exact(file.metadata()?.len().min(most) as usize)?;
        file.take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    read().map_err(|cause| Error::Read { path: path.into(), cause })
}

impl File {
    /// The entry for a file with these contents.
    pub fn describing(path: &str, bytes: &[u8]) -> Self {
        let bytes = measured(path, bytes);
        let sha256 = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        Self { path: path.into(), size: bytes.len() as u64, sha256 }
    }

    /// Reads the file from the plan's folder. [`File::check`] is still to be done.
    pub fn read(&self, folder: &Path) -> Result<Vec<u8>> {
        // The slack leaves room for carriage returns, and for naming an impostor.
        let most = self.size.saturating_mul(2).saturating_add(MOST_PLAN_BYTES as u64);
        read(&folder.join(&self.path), most)
    }

    /// Checks that these are the bytes that the plan was compiled with.
    pub fn check(&self, bytes: &[u8]) -> Result<()> {
        let found = Self::describing(&self.path, bytes);
        if found == *self {
            return Ok(());
        }
        let mut difference =
            format!("its SHA-256 hash is {:.12}..., not {:.12}...", found.sha256, self.sha256);
        if found.size != self.size {
            difference += &format!(", and it has {} bytes, not {}", found.size, self.size);
        }
        let changed = Error::Changed { path: self.path.clone(), difference };
        Err(Error::impostor(&format!("{:?}", self.path), bytes).unwrap_or(changed))
    }

    /// Whether the path stays inside the plan's folder, as a file path and as a URL.
    pub(crate) fn is_confined(&self) -> bool {
        let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        !self.path.contains(|letter: char| letter == '\\' || letter.is_control())
            && !self.path.split('/').any(str::is_empty)
            && Path::new(&self.path).components().all(plain)
    }
}

/// A checkout may turn the line ends of text into CRLF, which changes nothing.
fn measured<'a>(path: &str, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    if path.ends_with(".wgsl") || path.ends_with(".tokenizer.json") {
        bytes.iter().copied().filter(|&byte| byte != b'\r').collect()
    } else {
        bytes.into()
    }
}

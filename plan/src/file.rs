//! The files that a plan is pinned to.

use std::borrow::Cow;
use std::path::{Component, Path};

use sha2::{Digest, Sha256};

use crate::{Error, File, Result};

impl File {
    /// The entry for a file with these contents.
    pub fn describing(path: &str, bytes: &[u8]) -> Self {
        let bytes = measured(path, bytes);
        let sha256 = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        Self { path: path.into(), size: bytes.len() as u64, sha256 }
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

/// A checkout may turn the line ends of WGSL into CRLF, which changes nothing.
fn measured<'a>(path: &str, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    if path.ends_with(".wgsl") {
        bytes.iter().copied().filter(|&byte| byte != b'\r').collect()
    } else {
        bytes.into()
    }
}

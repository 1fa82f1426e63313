//! The Markdown file that `check --summary` appends to.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Text that oneplan reads or writes, and that a table would break.
const OTHER_KINDS: [&str; 4] = ["json", "jsonl", "onnx", "wgsl"];

/// Fails if the path is an input or holds something else than prose, as after `--summary *.onnx`.
pub fn check(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    oneplan::refuse_to_overwrite(path, inputs)?;
    let mut start = Vec::new();
    if path.is_file() {
        let read =
            std::fs::File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start));
        read.with_context(|| format!("cannot read {path:?}"))?;
    }
    // The last character may have been cut in two.
    let is_text = str::from_utf8(&start).err().is_none_or(|error| error.error_len().is_none());
    let is_other = |kind| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(kind));
    ensure!(
        is_text && !start.contains(&0) && !OTHER_KINDS.into_iter().any(is_other),
        "--summary appends to a Markdown file, which {path:?} is not"
    );
    Ok(())
}

pub fn append(path: &Path, text: &str, inputs: &[PathBuf]) -> Result<()> {
    check(path, inputs)?;
    let file = std::fs::File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {path:?}"))
}

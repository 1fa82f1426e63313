//! The model file and its external data files.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use itertools::Itertools;
use oneplan_layers::tensor::Place;

use super::faults::{malformed, too_large};
use super::{container, proto};
use crate::error::Quoted;
use crate::graph::{File, limits};
use crate::{Error, Result};

/// Gives the bytes of an external data file, by its path relative to the model's folder.
pub type Sidecar<'a> = &'a dyn Fn(&str) -> io::Result<Bytes>;

const KEEP_TOGETHER: &str = "put the complete data file beside the model, under that name";

pub struct Files<'a> {
    opened: Vec<File>,
    /// The parts of external files that tensors lie in.
    claimed: Vec<(usize, Range<usize>)>,
    index_by_path: HashMap<String, usize>,
    sidecar: Sidecar<'a>,
}

impl<'a> Files<'a> {
    pub fn new(name: &str, bytes: Bytes, sidecar: Sidecar<'a>) -> Self {
        let index_by_path = HashMap::from([(name.to_owned(), 0)]);
        let model = File { path: name.to_owned(), bytes, stray_bytes: 0 };
        Self { opened: vec![model], claimed: Vec::new(), index_by_path, sidecar }
    }

    /// The files, each with a count of its bytes that are neither a tensor's nor padding.
    pub fn finish(mut self) -> Vec<File> {
        let ends = self.opened.iter().enumerate().skip(1);
        self.claimed.extend(ends.map(|(index, file)| (index, file.bytes.len()..file.bytes.len())));
        self.claimed.sort_by_key(|(file, range)| (*file, range.start));
        let mut reached = vec![0; self.opened.len()];
        for (index, range) in self.claimed {
            let File { bytes, stray_bytes, .. } = &mut self.opened[index];
            let gap = bytes.get(reached[index]..range.start).unwrap_or_default();
            *stray_bytes += gap.iter().filter(|&&byte| byte != 0).count();
            reached[index] = reached[index].max(range.end);
        }
        self.opened
    }

    /// Whether a tensor lies in an external file that is open already.
    pub fn holds(&self, tensor: &proto::Tensor) -> bool {
        let path = entry(tensor, "location").and_then(confined);
        tensor.is_external && path.is_some_and(|path| self.index_by_path.contains_key(&path))
    }

    /// The place of bytes that were decoded without copying, and so lie within the model file.
    pub fn place_in_model(&self, bytes: &[u8]) -> Option<Place> {
        let model = self.opened[0].bytes.as_ptr_range();
        let offset = || bytes.as_ptr().addr() - model.start.addr();
        model.contains(&bytes.as_ptr()).then(|| Place { file: 0, offset: offset() })
    }

    /// The data of an external tensor. Without a stated length it has the `needed` bytes.
    pub fn external(&mut self, tensor: &proto::Tensor, needed: usize) -> Result<(Bytes, Place)> {
        let name = Quoted(&tensor.name);
        let number = |key, default| match entry(tensor, key) {
            None => Ok(default),
            Some(text) => text.parse::<usize>().map_err(|_| {
                malformed(format!("tensor {name} has the external {key} {}", Quoted(text)))
            }),
        };
        let (offset, length) = (number("offset", 0)?, number("length", needed)?);
        let location = entry(tensor, "location")
            .ok_or_else(|| malformed(format!("external tensor {name} has no location")))?;
        let file = self.open(location)?;

        let File { path, bytes, .. } = &self.opened[file];
        let end = offset.saturating_add(length);
        if end > bytes.len() {
            let cause = format!(
                "the external data file {} is truncated: it has {} bytes, and tensor {name} ends at {end}",
                Quoted(path),
                bytes.len(),
            );
            return Err(Error::unreadable(cause, KEEP_TOGETHER));
        }
        self.claimed.extend((file > 0).then_some((file, offset..end)));
        Ok((bytes.slice(offset..end), Place { file, offset }))
    }

    fn open(&mut self, location: &str) -> Result<usize> {
        let path = confined(location).ok_or_else(|| {
            Error::unreadable(
                format!("the external data {} is not inside the model's folder", Quoted(location)),
                "save the model again with a relative location that has no `..`",
            )
        })?;
        if let Some(&index) = self.index_by_path.get(&path) {
            return Ok(index);
        }
        let bytes = (self.sidecar)(&path).map_err(|error| {
            let cause = format!("the external data file {} {}", Quoted(&path), described(&error));
            Error::unreadable(cause, KEEP_TOGETHER)
        })?;
        container::check_genuine(&path, &bytes)?;
        self.index_by_path.insert(path.clone(), self.opened.len());
        self.opened.push(File { path, bytes, stray_bytes: 0 });
        Ok(self.opened.len() - 1)
    }
}

/// What an external tensor says under a key. The last of several entries counts.
fn entry<'t>(tensor: &'t proto::Tensor, key: &str) -> Option<&'t str> {
    tensor.external_data.iter().rfind(|entry| entry.key == key).map(|entry| &*entry.value)
}

/// The path in its plainest spelling, if it stays inside a folder on every operating system.
fn confined(location: &str) -> Option<String> {
    let escapes = location.starts_with('/')
        || location.contains(|letter: char| matches!(letter, '\\' | ':') || letter.is_control())
        || location.split('/').any(|part| part == "..");
    let path = location.split('/').filter(|part| !matches!(*part, "" | ".")).join("/");
    (!escapes && !path.is_empty()).then_some(path)
}

pub fn unloadable(path: &Path, error: &io::Error) -> Error {
    if error.kind() == ErrorKind::FileTooLarge {
        return too_large("bytes in a file", limits::FILE_BYTES);
    }
    let cause = format!("{path:?} {}", described(error));
    Error::unreadable(cause, "pass the path of a readable .onnx file")
}

fn described(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => "does not exist".to_owned(),
        ErrorKind::FileTooLarge => format!("exceeds the limit of {} bytes", limits::FILE_BYTES),
        _ => format!("cannot be read: {error}"),
    }
}

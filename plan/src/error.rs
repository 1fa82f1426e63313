//! What can be wrong with a plan, its files or a call.

use std::io;
use std::path::PathBuf;

use crate::FORMAT;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "cannot read {path:?}: {cause}\n  remedy: check the path, and keep a plan's files beside it"
    )]
    Read { path: PathBuf, cause: io::Error },
    #[error("the plan is damaged: {0}\n  remedy: run `oneplan compile` on the model again")]
    Damaged(String),
    #[error(
        "the plan has format version {0}, but this runtime plays 1 to {FORMAT}\n  \
         remedy: update the runtime to the release that compiled the plan"
    )]
    Version(u64),
    #[error(
        "{0} is an HTML page, probably a server's error page\n  \
         remedy: check the address and fetch the file again"
    )]
    HtmlPage(String),
    #[error("{0} is a Git LFS pointer, not the file itself\n  remedy: run `git lfs pull`")]
    LfsPointer(String),
    #[error(
        "{path:?} has changed since the plan was compiled: {difference}\n  \
         remedy: restore the file, or run `oneplan compile` on the model again"
    )]
    Changed { path: String, difference: String },
    /// An input is missing or has the wrong shape.
    #[error("{0}")]
    Shape(String),
    #[error("input {input:?} holds {value}, but its values go from {} to {}", range[0], range[1])]
    Range { input: String, value: i64, range: [i32; 2] },
    /// A fraction where the input takes integers, or a float outside the input's range.
    #[error("input {input:?} holds {value}, but takes {kind} from {} to {}", range[0], range[1])]
    Number { input: String, value: f64, kind: &'static str, range: [i32; 2] },
    /// The text does not fit, or the model does not score text.
    #[error("{0}")]
    Text(String),
}

impl Error {
    /// Names the things that are often fetched in place of a file.
    pub fn impostor(name: &str, bytes: &[u8]) -> Option<Self> {
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]).to_ascii_lowercase();
        let start = start.trim_start_matches('\u{feff}').trim_start();
        if start.starts_with("<!doctype html") || start.starts_with("<html") {
            return Some(Self::HtmlPage(name.into()));
        }
        start.starts_with("version https://git-lfs").then(|| Self::LfsPointer(name.into()))
    }
}

/// Returns early with an error of the given kind unless the condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::$kind(format!($($message)*)));
        }
    };
}
pub(crate) use require;

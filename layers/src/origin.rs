//! Where in a model's file something came from, and how the file's own text is shown.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// A node of the file's main graph. The nodes of an expanded function or operator share one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Origin {
    /// Its position in the file, from 0.
    pub index: usize,
    pub op: Arc<str>,
    pub name: Arc<str>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "node {} (operator {}", self.index, Quoted(&self.op))?;
        if !self.name.is_empty() {
            write!(f, ", name {}", Quoted(&self.name))?;
        }
        write!(f, ")")
    }
}

/// Shows text from a model in quotes, with control characters escaped and long text cut short.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const MOST_CHARACTERS: usize = 120;
        match self.0.char_indices().nth(MOST_CHARACTERS) {
            Some((cut, _)) => write!(f, "{:?}...", &self.0[..cut]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

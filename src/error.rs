//! What can go wrong, each with its cause and its remedy.

use std::fmt;

use oneplan_layers::Origin;
pub use oneplan_layers::Quoted;
use serde::Serialize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input is missing, damaged, or not what was asked for.
    #[error("{cause}\n  remedy: {remedy}")]
    Unreadable { cause: String, remedy: String },
    /// The model is well formed, but oneplan cannot prove that it would run it correctly.
    #[error("{0}")]
    Refused(Box<Refusal>),
}

impl Error {
    pub fn unreadable(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unreadable { cause: cause.into(), remedy: remedy.into() }
    }

    pub fn bug(cause: impl Into<String>) -> Self {
        Self::refused(cause, "report this with the model")
    }

    /// A refusal of the model as a whole, which no single node is to blame for.
    pub fn refused(difference: impl Into<String>, remedy: impl Into<String>) -> Self {
        Refusal::new(difference, remedy).into()
    }
}

/// Why a model is not compiled.
#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub node: Option<Origin>,
    pub closest_pattern: Option<String>,
    /// The first difference between the model and what oneplan understands.
    pub difference: String,
    pub remedy: String,
}

impl Refusal {
    pub fn new(difference: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (difference, remedy) = (difference.into(), remedy.into());
        Self { node: None, closest_pattern: None, difference, remedy }
    }

    pub fn at(self, node: &Origin) -> Self {
        Self { node: Some(node.clone()), ..self }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the model is not supported")?;
        if let Some(node) = &self.node {
            let closest = self.closest_pattern.as_deref().unwrap_or("none");
            write!(f, "\n  at: {node}\n  closest pattern: {closest}")?;
        }
        write!(f, "\n  difference: {}\n  remedy: {}", self.difference, self.remedy)
    }
}

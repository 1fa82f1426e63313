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

    /// A refusal of the model as a whole, which no single node is to blame for.
    pub fn refused(code: Code, difference: impl Into<String>, remedy: impl Into<String>) -> Self {
        Refusal::new(code, difference, remedy).into()
    }

    /// The compiler has caught itself in a mistake, so the model may well be sound.
    pub fn bug(cause: impl Into<String>) -> Self {
        Self::refused(Code::CompilerBug, cause, REPORT_THE_BUG)
    }
}

pub const REPORT_THE_BUG: &str =
    "report this message with the model, and run the model with ONNX Runtime meanwhile";

/// The kind of a refusal. Scripts may rely on its name, as `docs/supported.md` lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    UnsupportedOperator,
    UnsupportedLayer,
    UnsupportedInterface,
    UnsupportedTarget,
    InvalidNode,
    DynamicSize,
    BadBound,
    BadWeights,
    TooLarge,
    PrecisionLoss,
    CompilerBug,
}

/// Why a model is not compiled.
#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub code: Code,
    pub node: Option<Origin>,
    pub closest_pattern: Option<String>,
    /// The first difference between the model and what oneplan understands.
    pub difference: String,
    /// The features that the model is seen to need, and that oneplan lacks.
    pub missing: Vec<String>,
    pub remedy: String,
}

impl Refusal {
    pub fn new(code: Code, difference: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (difference, remedy) = (difference.into(), remedy.into());
        Self { code, node: None, closest_pattern: None, difference, missing: Vec::new(), remedy }
    }

    pub fn at(self, node: &Origin) -> Self {
        Self { node: Some(node.clone()), ..self }
    }

    pub fn lacking<'a>(self, features: impl IntoIterator<Item = &'a str>) -> Self {
        Self { missing: features.into_iter().map(str::to_owned).collect(), ..self }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.code {
            Code::CompilerBug => "oneplan has a bug that keeps it from compiling this model",
            _ => "the model is not supported",
        })?;
        write!(f, "\n  code: ")?;
        self.code.serialize(&mut *f)?;
        let lines = [
            ("at", self.node.as_ref().map(Origin::to_string)),
            ("closest pattern", self.closest_pattern.clone()),
            ("difference", Some(self.difference.clone())),
        ];
        let missing = self.missing.iter().map(|feature| ("missing", Some(feature.clone())));
        for (label, text) in lines.into_iter().chain(missing) {
            text.map_or(Ok(()), |text| write!(f, "\n  {label}: {text}"))?;
        }
        write!(f, "\n  remedy: {}", self.remedy)
    }
}

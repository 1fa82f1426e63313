//! Builds web pages that compute with CSS and fonts, and no script.
//!
//! A [`Machine`] takes operations on vectors and lays them out as steps. Each step does its scalar
//! work in `calc()`, and gives one sum of products to a variable font. A [`Scorer`] or a [`Writer`]
//! then wraps the machine in controls and a display. The crate knows nothing of ONNX or of layers.

mod bank;
mod circuit;
mod expr;
mod font;
mod machine;
mod page;
mod primitives;
mod prompt;
mod scorer;
mod text;
mod units;
mod writer;

pub use bank::Bank;
pub use expr::Expr;
pub use machine::{Machine, Value};
pub use page::File;
pub use prompt::Vocabulary;
pub use scorer::{Choice, Field, Scorer};
pub use units::{Column, MOST_OUTPUTS};
pub use writer::{Sampling, Writer};

pub type Result<T> = std::result::Result<T, Error>;

/// Why a page cannot be built.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it needs {needed} {what}, and a page holds {most}")]
    TooLarge { what: &'static str, needed: usize, most: usize },
    #[error("a font cannot hold it: {0}")]
    Font(String),
}

fn at_most(most: usize, needed: usize, what: &'static str) -> Result<()> {
    if needed > most { Err(Error::TooLarge { what, needed, most }) } else { Ok(()) }
}

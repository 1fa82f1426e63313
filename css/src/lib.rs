//! Builds web pages that compute with CSS and fonts, and no script.
//!
//! A [`Machine`] takes operations on vectors and lays them out as steps. Scalar work is done in
//! `calc()`, and sums of products by variable fonts. A [`Scorer`] or a [`Writer`] then wraps the
//! machine in controls and a display. The crate knows nothing of ONNX or of layers.

mod bank;
mod circuit;
mod expr;
mod font;
mod geometry;
mod latch;
mod machine;
mod matrix;
mod page;
mod pick;
mod primitives;
mod prompt;
mod register;
mod relay;
mod sampling;
mod scorer;
mod step;
mod table;
mod text;
mod tile;
mod writer;

pub use bank::Bank;
pub use expr::Expr;
pub use geometry::BankUse;
pub use machine::{Machine, Value};
pub use matrix::{Column, MOST_OUTPUTS, Matrix};
pub use page::File;
pub use prompt::Vocabulary;
pub use sampling::Sampling;
pub use scorer::{Choice, Field, Scorer};
pub use writer::Writer;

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

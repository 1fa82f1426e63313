//! The plan format: buffers, uploads and dispatches, with no word of transformers.
//!
//! The compiler writes a [`Plan`] as JSON, and the Rust and JavaScript runtimes replay it.
//! This crate holds all that needs no GPU: parsing, checking files, and making a [`Call`]
//! from tensors or text.

pub mod pipeline;

mod batch;
mod call;
mod error;
mod file;
mod lists;
mod parse;
mod plan;
mod probe;
#[cfg(feature = "schema")]
mod schema;
mod sizes;
mod text;

pub use batch::{Batch, Share};
pub use call::{Call, Tensor};
pub use error::{Error, Result};
pub use plan::*;
pub use sizes::{batch_factor, element_count};
pub use text::{Choice, Question};

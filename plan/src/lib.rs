//! The plan format: buffers, uploads and dispatches, with no word of transformers.
//!
//! The compiler writes a [`Plan`] as JSON, and the Rust and JavaScript runtimes replay it.

mod plan;
mod probe;
mod sizes;

pub use plan::*;
pub use sizes::element_count;

//! Computes layers on the CPU, natively and in WebAssembly.
//!
//! A *step* is a layer with its weights laid out, and computes any tile of its result. There are
//! two ways through a model's steps:
//!
//! - The CPU player. A [`Program`] is all the steps, with a place in memory for each result. A
//!   [`Runner`] finds the rows of a call that reach an output and cuts them into tasks, which many
//!   threads may share, or which one thread may take a few at a time.
//! - The [`Evaluator`], with which the compiler looks at one layer's result after another.

pub mod numeric;

mod attention;
mod evaluator;
mod formula;
mod homes;
mod live;
mod loader;
mod program;
mod runner;
mod step;
mod tasks;

pub use evaluator::{Evaluator, Results};
pub use loader::Loader;
pub use program::Program;
pub use runner::Runner;
pub use step::Scratch;

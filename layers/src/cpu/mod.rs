//! Computes layers on the CPU, natively and in WebAssembly.
//!
//! A *step* is a layer with its weights laid out, and computes any tile of its result. A
//! [`Program`] is all the steps of a model, with a place in memory for each result. A [`Runner`]
//! takes one call through a program. It finds the rows that reach an output and cuts them into
//! tasks, which many threads may share, or which one thread may take a few at a time.

mod attention;
mod formula;
mod live;
mod program;
mod runner;
mod step;
mod tasks;

pub use program::{Loader, Program};
pub use runner::Runner;
pub use step::Scratch;
pub(crate) use step::{Given, Ready, Step};
pub(crate) use tasks::Tiling;

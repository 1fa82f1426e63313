//! An ahead-of-time compiler from small ONNX transformers to WebGPU plans.
//!
//! Data flows one way: [`read`] gives a [`graph`], [`tidy`] restates it as tensor algebra,
//! [`recognise`] covers that with [`layers`], [`schedule`] turns those into dispatches, and
//! [`emit`] writes the plan. [`reference`] gives the answers that every stage must reproduce.

pub mod cases;
pub mod error;
pub mod graph;

pub mod read;
pub mod reference;

pub mod recognise;
pub mod tidy;

#[cfg(feature = "css")]
pub mod css;
pub mod emit;
pub mod product;
pub mod quantize;
pub mod schedule;

mod compile;
#[cfg(not(target_family = "wasm"))]
mod disk;

pub use compile::*;
#[cfg(not(target_family = "wasm"))]
pub use disk::*;
pub use error::{Code, Error, Refusal, Result};
pub use oneplan_layers as layers;

/// The Rust in these documents runs as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/rust.md")]
struct Documents;

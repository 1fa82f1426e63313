//! Schedules layer graphs, plays their WGSL, and compares with the CPU's evaluator.

mod build;
#[path = "../common/mod.rs"]
mod common;
mod edges;
mod graphs;
mod weights;

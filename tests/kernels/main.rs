//! Schedules layer graphs, plays them on the GPU and the CPU player, and compares with the evaluator.

mod build;
#[path = "../common/mod.rs"]
mod common;
mod cpu;
mod edges;
mod graphs;
mod weights;

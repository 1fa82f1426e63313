//! The read stage and the reference interpreter.

#[path = "../common/mod.rs"]
mod common;

mod answers;
mod bad_files;
mod build;
mod fuzz;
mod limits;
mod numbers;
mod operators;
mod rules;

//! The read stage and the reference interpreter.

#[path = "../common/mod.rs"]
mod common;

mod answers;

//! The `oneplan` command as users run it, and the plans that it writes and plays.

mod action;
mod checking;
#[path = "../common/mod.rs"]
mod common;
mod compiling;
mod conformance;
mod cpu;
mod format;
mod generated;
mod injected;
mod playing;
mod publishing;
mod quantize;
mod released;
mod shipped;
mod text;
mod traps;
mod user;
mod zoo;

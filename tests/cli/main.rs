//! The `oneplan` command as users run it, and the plans that it writes and plays.

mod checking;
#[path = "../common/mod.rs"]
mod common;
mod compiling;
mod conformance;
mod format;
mod playing;
mod quantize;
mod shipped;
mod text;
mod user;
mod zoo;

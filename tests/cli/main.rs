//! The `oneplan` command as users run it, and the plans that it writes and plays.

#[path = "../common/mod.rs"]
mod common;
mod conformance;
mod format;

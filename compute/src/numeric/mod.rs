//! The arithmetic of the CPU, on whatever vectors it has.

mod bits;
mod floats;
mod matrix;
mod narrow;
pub(crate) mod product;
pub mod rows;
pub(crate) mod strips;
mod views;

use fearless_simd::{Level, dispatch};
pub use floats::Floats;
pub use matrix::Matrix;
pub use product::RUN_TERMS;
pub use views::{Rows, Tile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// The quickest that this CPU offers. The last bits vary between machines.
    Fast,
    /// Rounds every product and adds them in one order: the same bits on any CPU and in WebAssembly.
    Reproducible,
}

/// Runs `work` compiled for the widest vectors that this CPU has. Mark the closure and what it
/// calls `#[inline(always)]`. Results do not change: Rust neither fuses nor reorders float sums.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    dispatch!(Level::new(), _ => work())
}

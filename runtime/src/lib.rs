//! Plays a plan that the oneplan compiler wrote, on a GPU or on the CPU.
//!
//! ```no_run
//! use oneplan_runtime::{Player, Question};
//!
//! let mut player = Player::open("model.plan.json")?;
//! let choice = player.choose_blocking(&Question::new("Which way?", ["left", "right"]))?;
//! println!("option {} of {:?}", choice.index, choice.probabilities);
//! # Ok::<(), oneplan_runtime::Error>(())
//! ```
//!
//! Without the default feature `gpu`, the crate has no wgpu and plays on the CPU alone.
//!
//! A plan's WGSL is code. Play only plans that you would be willing to ship.

mod cpu;
mod error;
#[cfg(feature = "gpu")]
mod gpu;
mod player;

pub use error::{Error, Result};
pub use oneplan_format::{self as format, Call, Choice, Plan, Question, Tensor};
pub use player::{Backend, Player, Session};
#[cfg(feature = "gpu")]
pub use {gpu::Gpu, wgpu};

/// Which thread waits for an answer.
#[derive(Clone, Copy)]
enum Wait {
    Here,
    Elsewhere,
}

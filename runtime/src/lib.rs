//! Plays a plan that the oneplan compiler wrote, on a GPU.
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
//! A plan's WGSL is code. Play only plans that you would be willing to ship.

mod bindings;
mod error;
mod gpu;
mod kernels;
mod load;
mod player;
mod session;
mod timing;
mod variant;

pub use error::{Error, Result};
pub use gpu::Gpu;
pub use oneplan_format::{self as format, Call, Choice, Plan, Question, Tensor};
pub use player::Player;
pub use session::Session;
pub use wgpu;

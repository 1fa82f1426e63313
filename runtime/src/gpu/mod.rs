//! Replays a plan's dispatches on a GPU.

mod bindings;
mod device;
mod kernels;
mod load;
mod player;
mod state;
mod timing;
mod variant;

pub use device::Gpu;
pub(crate) use player::GpuPlayer;
pub(crate) use state::State;

//! Lays the weights out for the kernels, and makes the jobs that put them there at load.

mod half;
mod load;
mod memory;
mod packer;
mod recipe;
mod storage;

pub use self::half::{HALF_SCALE, rounded};
pub use self::memory::{Upload, UploadSource};
pub use self::packer::{Packed, Packer};
pub use self::storage::Storage;

//! What a user chooses about a schedule, and what WebGPU allows it.

use oneplan_format::TOLERANCE;
use serde::{Deserialize, Serialize};

/// The most bytes in one storage binding, by WebGPU's default limits.
pub const BINDING_BYTES: usize = 128 << 20;
/// The most workgroups along one axis of a dispatch, by the same limits.
pub const AXIS_WORKGROUPS: usize = 65_535;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub precision: Precision,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Every weight keeps the value that the model gives it.
    #[default]
    F32,
    /// Float matrices are rounded to 16 bits at load, which changes answers. Sums stay in `f32`.
    F16,
}

impl Precision {
    /// An output is right within this many times `max(1, |expected|)`.
    pub fn tolerance(self) -> f32 {
        match self {
            Self::F32 => TOLERANCE,
            // A weight keeps 11 bits, and its error grows through each later layer.
            Self::F16 => 2e-2,
        }
    }
}

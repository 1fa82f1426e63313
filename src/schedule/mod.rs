//! Turns layers into dispatches. Every decision about speed is made here.
//!
//! For each of a few [`capacity`] classes, [`lower`] fuses the layers into jobs, with tile sizes
//! from [`tiles`] and weights laid out by [`pack`]. Then [`order`] lets jobs of one shape share a
//! dispatch, and [`scratch`] lets tensors share memory.

mod capacity;
mod job;
pub(crate) mod kernel;
mod lower;
mod order;
mod pack;
mod probe;
mod scratch;
mod tiles;

use itertools::Itertools;
use oneplan_format::Count;
use oneplan_layers::Model;
use serde::{Deserialize, Serialize};

use self::capacity::Capacity;
pub(crate) use self::job::{Job, KernelKey};
use self::pack::Packer;
pub(crate) use self::pack::{HALF_SCALE, Packed, Upload, UploadSource};
use crate::error::{Error, Result};

/// The most bytes in one storage binding, by WebGPU's default limits.
pub(crate) const BINDING_BYTES: usize = 128 << 20;
/// The most workgroups along one axis of a dispatch, by the same limits.
const AXIS_WORKGROUPS: usize = 65_535;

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
            Self::F32 => 2e-4,
            // A weight keeps 11 bits, and its error grows through each later layer.
            Self::F16 => 2e-2,
        }
    }
}

/// All the work that a plan does, before any of it is spelled in WGSL.
#[derive(Debug)]
pub struct Schedule {
    pub(crate) precision: Precision,
    /// The model with its weights as the GPU holds them, if that rounds any.
    pub(crate) rounded: Option<Model>,
    pub(crate) weights: Packed,
    /// From the smallest to the roomiest.
    pub(crate) variants: Vec<Variant>,
}

/// The dispatches for calls up to some size.
#[derive(Debug)]
pub(crate) struct Variant {
    /// The most token rows in a call.
    pub rows: usize,
    /// The largest batch, given the other dimensions.
    pub batch: Count,
    /// The sizes in bytes of the call buffer, the result buffer and the scratch buffer.
    pub buffers: [usize; 3],
    /// The jobs of each dispatch, which have one shape and do not depend on each other.
    pub dispatches: Vec<Vec<Job>>,
    /// How many submits a call takes, if that can be more than one.
    pub submits: Option<Count>,
    /// The dimensions of a small call that takes every loop round more than once.
    pub probe: Vec<usize>,
}

/// Decides how a GPU computes a model.
pub fn schedule(model: &Model, options: &Options) -> Result<Schedule> {
    let mut packer = Packer::new(model, options.precision);
    let mut variants: Vec<Variant> = Vec::new();
    for capacity in Capacity::ladder(model).into_iter().dedup_by(|a, b| a.rows == b.rows) {
        let variant = fitted(model, capacity, &mut packer)?;
        if variants.last().is_none_or(|smaller| smaller.rows < variant.rows) {
            variants.push(variant);
        }
    }
    let rounded = (options.precision == Precision::F16).then(|| pack::rounded(model));
    Ok(Schedule { precision: options.precision, rounded, weights: packer.finish(), variants })
}

/// Halves the capacity until the variant is within WebGPU's default limits. A single case that
/// needs larger bindings gets them, and the plan will ask the device for that limit.
fn fitted(model: &Model, mut capacity: Capacity, packer: &mut Packer) -> Result<Variant> {
    loop {
        let lowered = lower::lower(model, &capacity, packer)?;
        let is_dispatchable =
            lowered.jobs.iter().all(|job| job.grid.longest_axis(&capacity) <= AXIS_WORKGROUPS);
        let mut dispatches = order::order(model, lowered.jobs);
        let scratch = scratch::place(&mut dispatches, &lowered.tensors);
        let buffers = [capacity.call_bytes(), capacity.result_bytes(), scratch];
        let largest = buffers.into_iter().fold(0, usize::max);
        match capacity.halved() {
            Some(half) if largest > BINDING_BYTES || !is_dispatchable => capacity = half,
            _ if is_dispatchable && i32::try_from(largest).is_ok() => {
                let (rows, batch, submits) = (capacity.rows, capacity.batch(), capacity.submits());
                let probe = probe::dims(model, &capacity, &lowered.loops);
                return Ok(Variant { rows, batch, buffers, dispatches, submits, probe });
            }
            _ => {
                return Err(Error::refused(
                    "a single case needs more memory or workgroups than WebGPU can address",
                    "bound its lengths more tightly with --dim NAME=MAX",
                ));
            }
        }
    }
}

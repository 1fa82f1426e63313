//! Turns layers into dispatches. Every decision about speed is made here.
//!
//! For each of a few `capacity` classes, `fuse` groups the layers into kernels, with tile sizes
//! from `tiles`. `lower` makes a job of each group, with weights laid out by `pack`. Then `order`
//! lets like jobs share a dispatch, and `scratch` lets tensors share memory.

mod capacity;
mod fuse;
mod job;
pub(crate) mod kernel;
mod live;
mod lower;
mod options;
mod order;
mod pack;
mod probe;
mod scratch;
mod show;
mod tiles;

use itertools::Itertools;
use oneplan_format::Count;
use oneplan_layers::{LayerId, Model};

use self::capacity::Capacity;
use self::fuse::Group;
pub(crate) use self::job::{Job, KernelKey};
use self::options::AXIS_WORKGROUPS;
pub(crate) use self::options::BINDING_BYTES;
pub use self::options::{Options, Precision};
pub(crate) use self::pack::{HALF_SCALE, Packed, Upload, UploadSource};
use self::pack::{Packer, Storage};
use crate::error::{Code, Error, Result};

/// All the work that a plan does, before any of it is spelled in WGSL.
#[derive(Debug)]
pub struct Schedule {
    pub(crate) precision: Precision,
    /// The model with its weights as the GPU holds them, if that rounds any.
    pub(crate) rounded: Option<Model>,
    pub(crate) weights: Packed,
    /// The size of the blocks of each layer whose matrix is quantized.
    pub(crate) blocks: Vec<(LayerId, [usize; 2])>,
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
    groups: Vec<Group>,
    /// The jobs of each dispatch, which have one kernel and do not depend on each other.
    pub dispatches: Vec<Vec<Job>>,
    /// How many submits a call takes, if that can be more than one.
    pub submits: Option<Count>,
    /// The dimensions of a small call that takes every loop round more than once.
    pub probe: Vec<usize>,
}

impl Schedule {
    /// A table for each variant, of the layers that each dispatch computes.
    pub fn show(&self, model: &Model) -> String {
        let table = |Variant { rows, groups, dispatches, .. }: &Variant| {
            let table = show::table(model, groups, dispatches);
            format!("variant for up to {rows} rows, in {} dispatches\n{table}", dispatches.len())
        };
        self.variants.iter().map(table).join("\n\n")
    }
}

/// Decides how a GPU computes a model.
pub fn schedule(model: &Model, options: &Options) -> Result<Schedule> {
    let storage = Storage::of(model);
    let mut packer = Packer::new(model, &storage, options.precision);
    let mut variants: Vec<Variant> = Vec::new();
    for capacity in Capacity::ladder(model).into_iter().dedup_by(|a, b| a.rows == b.rows) {
        let variant = fitted(model, capacity, &storage, &mut packer)?;
        if variants.last().is_none_or(|smaller| smaller.rows < variant.rows) {
            variants.push(variant);
        }
    }
    let rounded = (options.precision == Precision::F16).then(|| pack::rounded(model));
    let (weights, blocks) = (packer.finish(), storage.blocks(model));
    Ok(Schedule { precision: options.precision, rounded, weights, blocks, variants })
}

/// Halves the capacity until the variant is within WebGPU's default limits. A single case that
/// needs larger bindings gets them, and the plan will ask the device for that limit.
fn fitted(
    model: &Model,
    mut capacity: Capacity,
    storage: &Storage,
    packer: &mut Packer,
) -> Result<Variant> {
    loop {
        let groups = fuse::fuse(model, &capacity, storage)?;
        let lowered = lower::lower(model, &groups, &capacity, packer);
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
                return Ok(Variant { rows, batch, buffers, groups, dispatches, submits, probe });
            }
            _ => {
                return Err(Error::refused(
                    Code::TooLarge,
                    "a single case needs more memory or workgroups than WebGPU can address",
                    "bound its lengths more tightly with --dim NAME=MAX",
                ));
            }
        }
    }
}

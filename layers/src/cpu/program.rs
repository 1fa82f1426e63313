//! A model made ready for many calls: its weights laid out, and a home for each result.

use std::sync::Arc;

use bytes::Bytes;

use super::step::{Ready, Step};
use crate::describe::WeightUse;
use crate::file::{Error, LayersFile};
use crate::map::LayerId;
use crate::model::{BATCH, Dim, Input, Model, Output};
use crate::tensor::{Place, Stored};
use crate::weight::Weight;

/// Enough rows to pay for reading the weights, and few enough for results to stay in the cache.
const PIECE_ROWS: usize = 256;

pub struct Program {
    pub(super) dims: Vec<Dim>,
    pub(super) inputs: Vec<Input>,
    pub(super) outputs: Vec<Output>,
    pub(super) steps: Vec<Step>,
    pub(super) homes: Vec<Home>,
    weight_bytes: usize,
}

/// When a step runs, and where its result lies.
pub(super) struct Home {
    /// The first step of its wave. No step reads another of its own wave or shares its slot, so
    /// a wave's tasks may all run together, once the waves before it have finished.
    pub wave: LayerId,
    pub slot: usize,
    /// A bit for each input that it depends on.
    pub sources: u32,
    /// Whether its slot is its alone, since a reader may see new inputs while it sees none.
    pub is_kept: bool,
}

impl Program {
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    /// How many cases of a batch are best run at once.
    pub fn piece(&self, dims: &[usize]) -> usize {
        let rows = self.steps.iter().map(|step| step.layer.rows.at(dims)).fold(1, usize::max);
        let pieces = rows.div_ceil(PIECE_ROWS).min(dims[BATCH]);
        dims[BATCH].div_ceil(pieces.max(1))
    }

    /// About how many multiplications a call takes, if it can leave no row out.
    pub fn work(&self, dims: &[usize]) -> f64 {
        let work = |Step { layer, work, .. }: &Step| {
            layer.rows.at(dims) as f64 * layer.width as f64 * work.at(dims) as f64
        };
        self.steps.iter().map(work).sum()
    }

    pub fn weight_bytes(&self) -> usize {
        self.weight_bytes
    }
}

/// Makes a [`Program`] a layer at a time, so that a page stays responsive meanwhile.
pub struct Loader {
    file: LayersFile,
    steps: Vec<Step>,
    /// Layers may share a weight, which is then laid out once.
    ready: Vec<(WeightUse, Weight, Arc<Ready>)>,
}

impl Loader {
    /// Takes the contents of a plan's layers file.
    pub fn new(layers: &[u8]) -> Result<Self, Error> {
        Ok(Self { file: LayersFile::parse(layers)?, steps: Vec::new(), ready: Vec::new() })
    }

    /// Lays out the weights of one more layer, and says whether there was one. `read` gives so
    /// many bytes from a place in the plan's files, if they reach that far.
    pub fn advance(&mut self, read: &dyn Fn(Place, usize) -> Option<Bytes>) -> Result<bool, Error> {
        let id = self.steps.len();
        let Some(layer) = self.file.model.layers.get(id) else { return Ok(false) };
        let fetch = |stored: &Stored| {
            let Some(place) = stored.place else { return Ok(stored.clone().into()) };
            let bytes = read(place, stored.byte_count()).ok_or(Error::OutsideFiles)?;
            Ok(Stored { bytes, ..stored.clone() }.into())
        };
        let mut weights = Vec::new();
        for (usage, weight) in layer.kind.describe().weights {
            let earlier = self.ready.iter().position(|it| it.0 == usage && it.1 == *weight);
            if earlier.is_none() {
                let ready =
                    Ready::new(usage, &weight.try_with_stored(&fetch)?, self.file.block(id));
                self.ready.push((usage, weight.clone(), ready.into()));
            }
            weights.push(self.ready[earlier.unwrap_or(self.ready.len() - 1)].2.clone());
        }
        self.steps.push(Step::new(layer.clone(), weights));
        Ok(true)
    }

    /// # Panics
    ///
    /// If [`Loader::advance`] has layers left.
    pub fn finish(self) -> Program {
        let Self { file: LayersFile { model, .. }, steps, ready } = self;
        assert_eq!(steps.len(), model.layers.len(), "every layer is loaded");
        let (homes, weight_bytes) = (homes(&model), ready.iter().map(|it| it.2.size()).sum());
        let Model { dims, inputs, outputs, .. } = model;
        Program { dims, inputs, outputs, steps, homes, weight_bytes }
    }
}

fn homes(model: &Model) -> Vec<Home> {
    let mut homes: Vec<Home> = Vec::new();
    let mut last_wave = Vec::new();
    for (id, (layer, sources)) in model.layers.iter().zip(model.sources()).enumerate() {
        let (operands, open) = (layer.kind.operands(), homes.last().map_or(0, |home| home.wave));
        let wave = if operands.iter().any(|&operand| operand >= open) { id } else { open };
        let sources = sources.iter().fold(0, |bits, input| bits | 1 << input);
        for operand in operands {
            last_wave[operand] = wave;
            homes[operand].is_kept |= homes[operand].sources != sources;
        }
        last_wave.push(wave);
        homes.push(Home { wave, slot: 0, sources, is_kept: false });
    }
    model.outputs.iter().for_each(|output| last_wave[output.layer] = LayerId::MAX);

    // The latest layer in each slot. Layers of one shape share, so that no slot is too roomy.
    let mut tenants: Vec<LayerId> = Vec::new();
    for (id, layer) in model.layers.iter().enumerate() {
        let can_leave = |&tenant: &LayerId| {
            let theirs = &model.layers[tenant];
            last_wave[tenant] < homes[id].wave
                && !(homes[tenant].is_kept || homes[id].is_kept)
                && (&theirs.rows, theirs.width) == (&layer.rows, layer.width)
        };
        let slot = tenants.iter().position(can_leave).unwrap_or(tenants.len());
        tenants.resize(tenants.len().max(slot + 1), id);
        (tenants[slot], homes[id].slot) = (id, slot);
    }
    homes
}

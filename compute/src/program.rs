//! A model made ready for many calls: its weights laid out, and a home for each result.

use oneplan_layers::{BATCH, Dim, Input, LayerId, Model, Output};

use crate::step::Step;

/// Enough rows to pay for reading the weights, and few enough for results to stay in the cache.
const PIECE_ROWS: usize = 256;

pub struct Program {
    pub(crate) dims: Vec<Dim>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) steps: Vec<Step>,
    pub(crate) homes: Vec<Home>,
    weight_bytes: usize,
}

/// When a step runs, and where its result lies.
pub(crate) struct Home {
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
    pub(crate) fn new(model: &Model, steps: Vec<Step>, weight_bytes: usize) -> Self {
        let (dims, inputs, outputs) =
            (model.dims.clone(), model.inputs.clone(), model.outputs.clone());
        Self { dims, inputs, outputs, steps, homes: homes(model), weight_bytes }
    }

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

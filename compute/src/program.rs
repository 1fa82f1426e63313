//! A model made ready for many calls: its weights laid out, and a home for each result.

use oneplan_layers::{BATCH, Dim, Input, Model, Output};

use crate::homes::{Home, homes};
use crate::step::Step;

/// Enough rows to pay for reading the weights, and few enough for results to stay in the cache.
const PIECE_ROWS: usize = 128;

pub struct Program {
    pub(crate) dims: Vec<Dim>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) steps: Vec<Step>,
    pub(crate) homes: Vec<Home>,
    weight_bytes: usize,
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

//! Which of a model's matrices and tables are stored as integer codes.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use oneplan_layers::weight::{Quantized, Recipe, Weight};
use oneplan_layers::{Model, WeightUse};

/// A table with a scale for each column costs too much if its blocks have fewer rows than this.
pub const TALL_BLOCK: usize = 8;

/// A recipe's address and a shape, which tell a weight from others for as long as the model lives.
pub type Identity = (*const Recipe, Vec<usize>);

pub struct Storage(HashMap<Identity, Option<Quantized>>);

impl Storage {
    pub fn of(model: &Model) -> Self {
        let weights = model.layers.iter().flat_map(|layer| layer.kind.describe().weights);
        let matrices = weights.filter(|(usage, _)| *usage != WeightUse::Vector);
        let distinct = matrices.map(|(_, matrix)| matrix).unique_by(|matrix| identity(matrix));
        Self(distinct.map(|matrix| (identity(matrix), matrix.quantized())).collect())
    }

    pub fn quantized(&self, matrix: &Weight) -> Option<&Quantized> {
        self.0[&identity(matrix)].as_ref()
    }

    /// Whether matrices of one height can be laid out as one.
    pub fn can_join(&self, parts: &[&Weight]) -> bool {
        let mut formats = parts
            .iter()
            .map(|part| self.quantized(part).map(|q| (code_bits(q), q.range[0], q.block[0])));
        let has_tall_blocks =
            |format: Option<(_, _, usize)>| format.is_none_or(|f| f.2 >= TALL_BLOCK);
        formats.all_equal_value().is_ok_and(has_tall_blocks)
            && parts.iter().all(|part| part.shape[1].is_multiple_of(8))
    }
}

pub fn identity(weight: &Weight) -> Identity {
    (Arc::as_ptr(&weight.recipe), weight.shape.clone())
}

pub fn code_bits(quantized: &Quantized) -> usize {
    if quantized.range[1] - quantized.range[0] < 16 { 4 } else { 8 }
}

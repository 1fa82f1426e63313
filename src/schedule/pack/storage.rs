//! Which of a model's matrices and tables are stored as integer codes.

use std::collections::HashMap;

use itertools::Itertools;
use oneplan_layers::weight::{Identity, Quantized, Weight};
use oneplan_layers::{LayerId, Model, WeightUse};

/// A table with a scale for each column costs too much if its blocks have fewer rows than this.
pub const TALL_BLOCK: usize = 8;

pub struct Storage(HashMap<Identity, Option<Quantized>>);

impl Storage {
    pub fn of(model: &Model) -> Self {
        let weights = model.layers.iter().flat_map(|layer| layer.kind.describe().weights);
        let matrices = weights.filter(|(usage, _)| *usage != WeightUse::Vector);
        let distinct = matrices.map(|(_, matrix)| matrix).unique_by(|matrix| matrix.identity());
        Self(distinct.map(|matrix| (matrix.identity(), matrix.quantized())).collect())
    }

    pub fn quantized(&self, matrix: &Weight) -> Option<&Quantized> {
        self.0[&matrix.identity()].as_ref()
    }

    /// The layers whose matrix is quantized, each with the size of its blocks.
    pub fn blocks(&self, model: &Model) -> Vec<(LayerId, [usize; 2])> {
        let of_layer = |id: LayerId| {
            let mut weights = model.layers[id].kind.describe().weights.into_iter();
            let (_, matrix) = weights.find(|(usage, _)| *usage == WeightUse::Matrix)?;
            Some((id, self.quantized(matrix)?.block))
        };
        (0..model.layers.len()).filter_map(of_layer).collect()
    }

    /// Whether matrices of one height can be laid out as one.
    pub fn can_join(&self, parts: &[&Weight]) -> bool {
        let mut formats = parts
            .iter()
            .map(|part| self.quantized(part).map(|q| (q.bits(), q.range[0], q.block[0])));
        let has_tall_blocks =
            |format: Option<(_, _, usize)>| format.is_none_or(|f| f.2 >= TALL_BLOCK);
        formats.all_equal_value().is_ok_and(has_tall_blocks)
            && parts.iter().all(|part| part.shape[1].is_multiple_of(8))
    }
}

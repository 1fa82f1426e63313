//! What follows from the descriptions of a model's layers.

use std::ops::BitOr;

use crate::condition::{Condition, InputId};
use crate::describe::Description;
use crate::map::LayerId;
use crate::model::{Kind, Layer, Model};
use crate::size::Size;
use crate::weight::Weight;

impl Model {
    /// For each layer, a bit for each input that it depends on.
    pub fn sources(&self) -> Vec<u32> {
        let mut sources: Vec<u32> = Vec::new();
        for layer in &self.layers {
            let Description { operands, ids, conditions, .. } = layer.kind.describe();
            let own = conditions.into_iter().flat_map(Condition::inputs).chain(ids);
            let inherited = operands.iter().map(|operand| sources[operand.layer]);
            sources.push(own.map(|input| 1 << input).chain(inherited).fold(0, BitOr::bitor));
        }
        sources
    }

    /// For each layer, the last one that reads it. Outputs are read after them all.
    pub fn last_readers(&self) -> Vec<LayerId> {
        let mut last = vec![0; self.layers.len()];
        for (id, layer) in self.layers.iter().enumerate() {
            layer.kind.operands().into_iter().for_each(|operand| last[operand] = id);
        }
        self.outputs.iter().for_each(|output| last[output.layer] = LayerId::MAX);
        last
    }

    /// Whether an input chooses the entries of some table.
    pub fn looks_up(&self, input: InputId) -> bool {
        self.layers.iter().any(|layer| layer.kind.describe().ids == Some(input))
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.layers.iter().flat_map(|layer| layer.kind.describe().conditions)
    }

    pub fn sizes_mut(&mut self) -> impl Iterator<Item = &mut Size> {
        let inputs = self.inputs.iter_mut().flat_map(|input| &mut input.shape);
        let outputs = self.outputs.iter_mut().flat_map(|output| &mut output.shape);
        let layers = self.layers.iter_mut();
        let layers =
            layers.flat_map(|layer| layer.kind.runs_mut().into_iter().chain([&mut layer.rows]));
        inputs.chain(outputs).chain(layers)
    }
}

impl Layer {
    /// About how many multiplications each of its rows takes.
    pub fn work_per_row(&self) -> Size {
        &self.kind.describe().work * &self.width.into()
    }
}

impl Kind {
    /// The layers that this one reads.
    pub fn operands(&self) -> Vec<LayerId> {
        self.describe().operands.iter().map(|operand| operand.layer).collect()
    }

    pub fn weights(&self) -> Vec<&Weight> {
        self.describe().weights.into_iter().map(|(_, weight)| weight).collect()
    }

    /// The constant that it gives the rows that a mask leaves out.
    pub fn filler(&self) -> Option<f32> {
        if let Self::Map(map) = self { map.filler() } else { None }
    }

    /// The length of each run within which a place matters, to the layer or to its conditions.
    pub fn runs(&self) -> Vec<Size> {
        self.clone().runs_mut().into_iter().map(|run| run.clone()).collect()
    }

    fn runs_mut(&mut self) -> Vec<&mut Size> {
        let Description { runs, conditions, .. } = self.describe_mut();
        runs.into_iter().chain(conditions.into_iter().flat_map(Condition::periods_mut)).collect()
    }
}

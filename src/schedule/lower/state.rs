//! Where the results of earlier jobs lie.

use std::collections::HashMap;

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::{LayerId, Model, Operand};

use crate::schedule::capacity::Capacity;
use crate::schedule::kernel::{Argument, Condition, Instruction, Tensor};
use crate::schedule::live::{Live, live_rows};
use crate::schedule::pack::Packer;
use crate::schedule::probe::Loop;
use crate::schedule::tiles::quads;

pub struct Lowering<'m, 's> {
    pub model: &'m Model,
    pub capacity: &'m Capacity<'m>,
    pub packer: &'m mut Packer<'s>,
    live: Vec<Option<Live>>,
    pub stored: HashMap<LayerId, Tensor>,
    /// The last step of each layer that its job leaves to the reader.
    pub unfinished: HashMap<LayerId, Instruction>,
    /// The copies with padded heads, by attention and by the place of its operand.
    pub padded: HashMap<(LayerId, usize), Tensor>,
    pub tensors: Vec<usize>,
    pub loops: Vec<Loop>,
}

impl<'m, 's> Lowering<'m, 's> {
    pub fn new(model: &'m Model, capacity: &'m Capacity<'m>, packer: &'m mut Packer<'s>) -> Self {
        let (stored, unfinished, padded, tensors, loops) = Default::default();
        let live = live_rows(model);
        Self { model, capacity, packer, live, stored, unfinished, padded, tensors, loops }
    }

    /// A new scratch tensor, as its writer and as its readers see it.
    pub fn tensor(&mut self, rows: &Size, quads: usize) -> (Tensor, Tensor) {
        let tensor = self.tensors.len();
        self.tensors.push(self.capacity.most(rows).saturating_mul(quads));
        let view = |at| Tensor { at, pitch: quads.into(), wrap: None };
        (view(Argument::Write(tensor)), view(Argument::Read { tensor, column: 0 }))
    }

    /// Makes room for a layer, which the caller must write.
    pub fn room_for(&mut self, id: LayerId) -> Tensor {
        let layer = &self.model.layers[id];
        let (write, read) = self.tensor(&layer.rows, quads(layer.width));
        self.stored.insert(id, read);
        write
    }

    /// A layer in scratch memory, for a reader that expects `rows` rows.
    pub fn read(&self, id: LayerId, rows: &Size) -> Tensor {
        let own = &self.model.layers[id].rows;
        Tensor { wrap: (own != rows).then(|| own.into()), ..self.stored[&id].clone() }
    }

    /// Each operand of a layer, with the rows that the layer expects of it.
    pub fn operands(&self, id: LayerId) -> Vec<(LayerId, Size)> {
        let layer = &self.model.layers[id];
        let with_rows = |Operand { layer: x, access }| {
            (x, access.rows(&layer.rows).expect("fusion has checked that runs are whole"))
        };
        layer.kind.describe().operands.into_iter().map(with_rows).collect()
    }

    /// What a job asks of its tile's rows before it computes `layers`, if whole tiles may be dead.
    pub fn live(&self, layers: &[LayerId], tile_rows: usize) -> Option<Condition> {
        let live = layers.iter().map(|&id| &self.live[id]).all_equal_value().ok()?;
        let (condition, _) =
            live.as_ref().filter(|(_, run)| self.capacity.most(run) > tile_rows)?;
        Some(self.condition(condition, &self.model.layers[layers[0]].rows))
    }
}

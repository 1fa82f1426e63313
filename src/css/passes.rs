//! Sorts layers into passes. A page works on one row at a time, so a layer that reads all rows of
//! another must wait for a later pass, unless it only ever looks back.

use std::collections::BTreeSet;

use itertools::Itertools;
use oneplan_css::BankUse;
use oneplan_layers::{Access, Attention, Hidden, Kind, LayerId, Mask, Model, Operand};

use super::refusal::{self, neither};
use super::tabulate::Tables;
use crate::Result;

/// A hidden key's score must be at least this far down for the key to get no weight.
const HIDING: f32 = -1e4;

pub struct Passes<'m> {
    pub model: &'m Model,
    pub dims: &'m [usize],
    /// The layers that are looked up, and so need no operands.
    pub tables: Tables,
    /// The layers that the first output needs, in the order that they run.
    pub order: Vec<LayerId>,
    /// How many passes must end before each layer runs.
    levels: Vec<usize>,
}

/// The operands of which a layer reads its own row, and those that it reads across rows, with the
/// rows that it expects of them and the way that it reads them.
type Reads = (Vec<LayerId>, Vec<(LayerId, usize, BankUse)>);

impl<'m> Passes<'m> {
    pub fn of_scorer(model: &'m Model, dims: &'m [usize], tables: Tables) -> Result<Self> {
        let passes = Self::new(model, dims, tables, 1)?;
        match model.layers[model.outputs[0].layer].width {
            1 => Ok(passes),
            _ => Err(neither("its first output is not one score for each option")),
        }
    }

    pub fn of_writer(model: &'m Model, dims: &'m [usize]) -> Result<Self> {
        let passes = Self::new(model, dims, Tables::new(), 0)?;
        let rows = passes.rows(model.outputs[0].layer);
        let looks_back = |id: LayerId| match &model.layers[id].kind {
            Kind::Attention(Attention {
                mask: Some(Mask { causal, hidden, .. }), keys, ..
            }) => {
                let hides = match *hidden {
                    Hidden::Excluded => true,
                    Hidden::Replaced(score) | Hidden::Shifted(score) => score <= HIDING,
                };
                *causal && hides && keys.at(dims) == rows
            }
            _ => passes.reads(id).1.is_empty(),
        };
        if !passes.order.iter().all(|&id| passes.rows(id) == rows && looks_back(id)) {
            return Err(neither("its positions can see later ones, or its batch is fixed above 1"));
        }
        Ok(passes)
    }

    /// `wait` is the number of passes by which reading across rows lags behind.
    fn new(model: &'m Model, dims: &'m [usize], tables: Tables, wait: usize) -> Result<Self> {
        let mut passes = Self { model, dims, tables, order: Vec::new(), levels: Vec::new() };
        for id in 0..model.layers.len() {
            let (own, across) = passes.reads(id);
            let across = across.iter().map(|&(operand, ..)| passes.levels[operand] + wait);
            let level =
                own.iter().map(|&operand| passes.levels[operand]).chain(across).fold(0, usize::max);
            passes.levels.push(level);
        }
        let mut pending = BTreeSet::from([model.outputs[0].layer]);
        let mut order = Vec::new();
        while let Some(id) = pending.pop_last() {
            passes.admit(id)?;
            let (own, across) = passes.reads(id);
            pending.extend(own.into_iter().chain(across.into_iter().map(|read| read.0)));
            order.push(id);
        }
        order.sort_by_key(|&id| (passes.pass(id), id));
        Ok(Self { order, ..passes })
    }

    pub fn rows(&self, layer: LayerId) -> usize {
        self.model.layers[layer].rows.at(self.dims)
    }

    /// The same for the layers of one pass, and less for those of an earlier one.
    pub fn pass(&self, layer: LayerId) -> (usize, usize) {
        (self.levels[layer], self.rows(layer))
    }

    /// The ways in which a layer is read from outside its own row and pass.
    pub fn stores(&self, layer: LayerId) -> BTreeSet<BankUse> {
        let mut uses = BTreeSet::new();
        for &reader in &self.order {
            let (own, across) = self.reads(reader);
            let is_later = own.contains(&layer) && self.pass(reader) != self.pass(layer);
            uses.extend(is_later.then_some(BankUse::Rows));
            uses.extend(across.iter().filter(|read| read.0 == layer).map(|read| read.2));
        }
        uses
    }

    /// The width that most layers have.
    pub fn usual_width(&self) -> usize {
        let counts = self.order.iter().map(|&id| self.model.layers[id].width).counts();
        counts.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(1, |most| most.0)
    }

    fn reads(&self, id: LayerId) -> Reads {
        let (layer, mut reads) = (&self.model.layers[id], Reads::default());
        let operands = layer.kind.describe().operands.into_iter();
        for Operand { layer: operand, access } in
            operands.filter(|_| !self.tables.contains_key(&id))
        {
            let usage = match &access {
                // No page runs a layer that reads elements, and lowering says so.
                Access::OwnRow | Access::Elements => {
                    reads.0.push(operand);
                    continue;
                }
                Access::First { .. } => BankUse::Rows,
                Access::Summed { .. } => BankUse::Values(1),
                Access::Keys(run) => BankUse::Keys(run.heads),
                Access::Values(run) => BankUse::Values(run.heads),
            };
            let rows = access.rows(&layer.rows).map_or(0, |rows| rows.at(self.dims));
            reads.1.push((operand, rows, usage));
        }
        reads
    }

    fn admit(&self, id: LayerId) -> Result<()> {
        let (own, across) = self.reads(id);
        let is_whole = own.iter().all(|&operand| self.rows(operand) == self.rows(id))
            && across.iter().all(|&(operand, rows, _)| self.rows(operand) == rows);
        let layer = &self.model.layers[id];
        if !is_whole {
            return Err(refusal::of_layer(layer, "shares an operand between rows"));
        }
        // Its filler would swamp the precision of whatever carried it further.
        if layer.kind.filler().is_some() && id != self.model.outputs[0].layer {
            return Err(refusal::of_layer(layer, "can only be a page's last layer"));
        }
        Ok(())
    }
}

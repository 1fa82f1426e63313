//! Sorts layers into passes. A page works on one row at a time, so a layer that reads all rows of
//! another must wait for a later pass, unless it only ever looks back.

use std::collections::BTreeSet;

use itertools::Itertools;
use oneplan_css::BankUse;
use oneplan_layers::size::Size;
use oneplan_layers::{Attention, Hidden, Ids, Kind, LayerId, Mask, Model};

use super::neither;
use super::tabulate::Tables;
use crate::error::Quoted;
use crate::{Error, Refusal, Result};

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
        let runs = |x: &LayerId, length: &Size, usage| {
            (Vec::new(), vec![(*x, self.rows(id) * length.at(self.dims), usage)])
        };
        match &self.model.layers[id].kind {
            _ if self.tables.contains_key(&id) => Reads::default(),
            Kind::Attention(Attention { query, key, value, queries, keys, heads, .. }) => {
                let rows = self.rows(id) / queries.at(self.dims) * keys.at(self.dims);
                let (keys, values) = (BankUse::Keys(*heads), BankUse::Values(*heads));
                (vec![*query], vec![(*key, rows, keys), (*value, rows, values)])
            }
            Kind::Mean { x, length, .. } => runs(x, length, BankUse::Values(1)),
            Kind::First { x, length } => runs(x, length, BankUse::Rows),
            kind => (kind.operands(), Vec::new()),
        }
    }

    fn admit(&self, id: LayerId) -> Result<()> {
        let (own, across) = self.reads(id);
        let is_whole = own.iter().all(|&operand| self.rows(operand) == self.rows(id))
            && across.iter().all(|&(operand, rows, _)| self.rows(operand) == rows);
        let layer = &self.model.layers[id];
        let trouble = match layer.kind {
            _ if !is_whole => "shares an operand between rows",
            Kind::Embed { ids: Ids::Count { .. }, .. }
            | Kind::Softmax { .. }
            | Kind::UnitLength { .. } => "has no counterpart in CSS",
            // Its value would swamp the precision of whatever carried it further.
            Kind::Fill { .. } if id != self.model.outputs[0].layer => {
                "can only be a page's last layer"
            }
            _ => return Ok(()),
        };
        let difference = format!("a layer of the pattern {} {trouble}", Quoted(&layer.pattern));
        let refusal =
            Refusal::new(difference, "compile it for WebGPU, which is the default target");
        Err(Error::from(Refusal {
            node: layer.nodes.first().cloned(),
            closest_pattern: Some(layer.pattern.clone()),
            ..refusal
        }))
    }
}

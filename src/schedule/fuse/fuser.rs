//! The state of the pass, and its rules for the layers that have no kernel of their own.

use oneplan_layers::size::Size;
use oneplan_layers::{Attention, Kind, LayerId, Model, Operand};

use super::group::{Destination, Group, RowReduction, Source};
use crate::error::Code;
use crate::schedule::capacity::Capacity;
use crate::schedule::live::{Reader, readers};
use crate::schedule::pack::Storage;
use crate::schedule::tiles::MeanTile;
use crate::{Error, Result};

/// The most layers that are computed in line, which bounds the size of a kernel.
pub const MOST_INLINED: usize = 8;

/// What a kind of layer needs of the kernel that computes it.
pub enum Placement<'m> {
    /// Nothing: any thread can compute any of its quads.
    ElementWise,
    /// A loop over the first `taken` rows of a run.
    Pooling {
        taken: Size,
    },
    /// A workgroup that holds the whole row.
    RowReduction,
    Product {
        x: LayerId,
    },
    Attention(&'m Attention),
    Softmax {
        x: LayerId,
        length: &'m Size,
    },
}

/// Where a layer's value is to be had.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// No group computes it yet.
    Open,
    /// The body of the group that is being made computes it.
    InHand,
    Stored,
    Unfinished,
    /// It never leaves the group that computes it.
    Fused,
}

pub struct Fuser<'m> {
    pub model: &'m Model,
    pub capacity: &'m Capacity<'m>,
    pub storage: &'m Storage,
    pub readers: Vec<Vec<Reader>>,
    pub states: Vec<State>,
    pub groups: Vec<Group>,
}

impl<'m> Fuser<'m> {
    pub fn new(model: &'m Model, capacity: &'m Capacity<'m>, storage: &'m Storage) -> Self {
        let states = vec![State::Open; model.layers.len()];
        Self { model, capacity, storage, readers: readers(model), states, groups: Vec::new() }
    }

    pub fn placement(&self, id: LayerId) -> Placement<'m> {
        match &self.model.layers[id].kind {
            Kind::Embed { .. } | Kind::Map(_) => Placement::ElementWise,
            Kind::Mean { length, .. } => Placement::Pooling { taken: length.clone() },
            Kind::First { .. } => Placement::Pooling { taken: Size::ONE },
            Kind::Norm { .. } | Kind::UnitLength { .. } | Kind::Dot { .. } => {
                Placement::RowReduction
            }
            Kind::Linear { x, .. } => Placement::Product { x: *x },
            Kind::Attention(attention) => Placement::Attention(attention),
            Kind::Softmax { x, length } => Placement::Softmax { x: *x, length },
        }
    }

    pub fn rows(&self, id: LayerId) -> &'m Size {
        &self.model.layers[id].rows
    }

    pub fn operands(&self, id: LayerId) -> Vec<LayerId> {
        self.model.layers[id].kind.operands()
    }

    pub fn is_open(&self, id: LayerId) -> bool {
        self.states[id] == State::Open
    }

    /// Whether the one reader of a layer, which expects `rows` rows, may compute it for itself.
    fn is_private(&self, id: LayerId, rows: &Size) -> bool {
        self.readers[id].len() == 1 && self.states[id] != State::Stored && self.rows(id) == rows
    }

    /// The one reader of a layer, if it has as many rows and no group computes it yet.
    pub fn follower(&self, id: LayerId) -> Option<LayerId> {
        let [Reader::Layer(reader, _)] = self.readers[id][..] else { return None };
        (self.rows(reader) == self.rows(id) && self.is_open(reader)).then_some(reader)
    }

    /// How many layers a group would compute in line to get this one.
    pub fn inlined(&self, id: LayerId) -> usize {
        let open = self.operands(id).into_iter().filter(|&x| self.is_open(x));
        1 + open.map(|x| self.inlined(x)).sum::<usize>()
    }

    /// Makes sure that a layer is in scratch memory.
    pub fn store(&mut self, id: LayerId) {
        let (reduction, value) = self.row_work(id);
        self.store_as(reduction, value);
    }

    fn store_as(&mut self, reduction: Option<RowReduction>, value: Source) {
        self.states[value.layer()] = State::Stored;
        if !matches!(value, Source::Stored(_)) {
            self.groups.push(Group::Rows { reduction, value, destination: Destination::Scratch });
        }
    }

    pub fn stored(&mut self, id: LayerId) -> Source {
        self.store(id);
        Source::Stored(id)
    }

    pub fn output(&mut self, index: usize) -> Result<()> {
        let output = &self.model.outputs[index];
        let (id, elements) = (output.layer, output.shape.iter().product());
        let rows = quotient(&elements, &self.model.layers[id].width.into())?;
        let (reduction, value) =
            if self.is_private(id, &rows) { self.row_work(id) } else { (None, self.stored(id)) };
        self.groups.push(Group::Rows { reduction, value, destination: Destination::Output(index) });
        Ok(())
    }

    pub fn softmax(&mut self, id: LayerId, x: LayerId, length: &Size) -> Result<()> {
        quotient(&(self.rows(id) * &self.model.layers[id].width.into()), length)?;
        self.store(x);
        self.groups.push(Group::SoftmaxStatistics { layer: id });
        self.states[id] = State::Unfinished;
        Ok(())
    }

    /// How a group with no matrix computes a layer.
    fn row_work(&mut self, id: LayerId) -> (Option<RowReduction>, Source) {
        let reduction = self.reduction_under(id).map(|layer| {
            let sources = self.operand_sources(layer);
            self.states[layer] = State::InHand;
            RowReduction { layer, sources }
        });
        (reduction, self.source(id))
    }

    /// The row reduction that a layer is, or of which it is an element-wise function alone.
    fn reduction_under(&self, id: LayerId) -> Option<LayerId> {
        match (self.placement(id), &self.operands(id)[..]) {
            _ if !self.is_open(id) => None,
            (Placement::RowReduction, _) => Some(id),
            (Placement::ElementWise, &[x]) if self.is_private(x, self.rows(id)) => {
                self.reduction_under(x)
            }
            _ => None,
        }
    }

    /// How a group computes a layer for itself, as far as that can be done in line.
    pub fn source(&mut self, id: LayerId) -> Source {
        let source = match (self.states[id], self.placement(id)) {
            (State::InHand, _) => Source::Accumulator(id),
            (State::Unfinished, _) => Source::Unfinished(id),
            (State::Open, Placement::ElementWise) => Source::Inline(id, self.operand_sources(id)),
            (State::Open, Placement::Pooling { taken }) => return self.pooled(id, &taken),
            (State::Open, Placement::RowReduction) => return self.stored(id),
            (State::Stored, _) => return Source::Stored(id),
            (State::Open | State::Fused, _) => unreachable!("layer {id} is not there to be read"),
        };
        self.states[id] = State::Fused;
        source
    }

    fn operand_sources(&mut self, id: LayerId) -> Vec<Source> {
        let layer = &self.model.layers[id];
        let source = |Operand { layer: x, access }| match access.rows(&layer.rows) {
            Some(rows) if self.is_private(x, &rows) => self.source(x),
            _ => self.stored(x),
        };
        layer.kind.describe().operands.into_iter().map(source).collect()
    }

    fn pooled(&mut self, id: LayerId, taken: &Size) -> Source {
        let mut source = self.operand_sources(id).remove(0);
        // One loop inside another would compute the inner mean again at every turn.
        if self.pools(&source) {
            let x = source.layer();
            self.store_as(None, source);
            source = Source::Stored(x);
        }
        let Some(tile) = MeanTile::choose(self.capacity.most(taken)) else {
            self.states[id] = State::Fused;
            return Source::Inline(id, vec![source]);
        };
        self.groups.push(Group::Mean { layer: id, source, tile });
        self.states[id] = State::Stored;
        Source::Stored(id)
    }

    fn pools(&self, source: &Source) -> bool {
        let Source::Inline(id, operands) = source else { return false };
        matches!(self.placement(*id), Placement::Pooling { .. })
            || operands.iter().any(|operand| self.pools(operand))
    }
}

pub fn quotient(size: &Size, divisor: &Size) -> Result<Size> {
    size.divided_by(divisor).ok_or_else(|| {
        Error::refused(
            Code::DynamicSize,
            "a tensor does not split into whole rows at every size of its dynamic axes",
            "export the model with those axes fixed",
        )
    })
}

//! The result of fusion: the layers that each job computes, with no address and no code.

use oneplan_layers::LayerId;

use crate::schedule::tiles::{AttentionTile, MeanTile, PanelTile, ProductTile, Tile};

/// How a kernel comes by a quad of a layer.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// An earlier group has written it to scratch memory.
    Stored(LayerId),
    /// An earlier group has left a last step to its reader, such as adding up split-K sums.
    Unfinished(LayerId),
    /// The body of the kernel has just computed it.
    Accumulator(LayerId),
    /// It is computed here, from a source for each of its operands.
    Inline(LayerId, Vec<Source>),
}

#[derive(Clone, Debug)]
pub enum Group {
    /// Work on whole rows. `value` is the epilogue of the reduction, if there is one.
    Rows {
        reduction: Option<RowReduction>,
        value: Source,
        destination: Destination,
    },
    Panel(PanelGroup),
    Tiled(TiledGroup),
    /// Attention, and perhaps the linear layer that projects its heads.
    Attention {
        layer: LayerId,
        tile: AttentionTile,
        projection: Option<(LayerId, ProductTile)>,
    },
    /// Copies one operand of an attention, with each head padded to whole quads.
    PadHeads {
        attention: LayerId,
        operand: usize,
    },
    /// Pooling over a long run of rows.
    Mean {
        layer: LayerId,
        source: Source,
        tile: MeanTile,
    },
    /// The first pass of a softmax, which leaves the division to its reader.
    SoftmaxStatistics {
        layer: LayerId,
    },
}

/// A layer that looks at a whole row, and a source for each of its operands.
#[derive(Clone, Debug)]
pub struct RowReduction {
    pub layer: LayerId,
    pub sources: Vec<Source>,
}

#[derive(Clone, Copy, Debug)]
pub enum Destination {
    Scratch,
    Output(usize),
}

#[derive(Clone, Debug)]
pub struct PanelGroup {
    pub source: Source,
    /// Whether the source is written out for its other readers.
    pub saves_source: bool,
    pub products: Products,
    /// A linear layer of the epilogue's result, which is left as split-K sums.
    pub second: Option<LayerId>,
    pub tile: PanelTile,
}

#[derive(Clone, Debug)]
pub struct TiledGroup {
    /// It is in scratch memory.
    pub source: LayerId,
    pub products: Products,
    pub tile: Tile,
}

/// Linear layers of one operand, computed side by side.
#[derive(Clone, Debug)]
pub struct Products {
    /// The norm that the source goes through first.
    pub norm: Option<FusedNorm>,
    pub layers: Vec<LayerId>,
    /// Just the accumulator, if there are several layers.
    pub epilogue: Source,
}

#[derive(Clone, Copy, Debug)]
pub struct FusedNorm {
    pub layer: LayerId,
    /// Whether it is written out for its other readers.
    pub is_saved: bool,
}

impl Source {
    pub fn layer(&self) -> LayerId {
        match *self {
            Self::Stored(id) | Self::Unfinished(id) | Self::Accumulator(id) => id,
            Self::Inline(id, _) => id,
        }
    }
}

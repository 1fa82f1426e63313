//! The types of a model, and what each kind of layer computes.

use oneplan_format::Role;
use serde::{Deserialize, Serialize};

use crate::condition::{Condition, InputId};
use crate::map::{LayerId, Map};
use crate::origin::Origin;
use crate::size::{DimId, Size};
use crate::tensor::Dtype;
use crate::weight::Weight;

/// The dimension along which cases are independent. A model that has none bounds it by 1.
pub const BATCH: DimId = 0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub dims: Vec<Dim>,
    pub inputs: Vec<Input>,
    /// Each layer follows the layers that it reads, and some output depends on it.
    pub layers: Vec<Layer>,
    pub outputs: Vec<Output>,
    /// How text fills each input, if the model is an option scorer over bytes.
    #[serde(skip)]
    pub text: Option<Vec<Role>>,
}

/// A size from 1 to `max` that a call chooses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dim {
    pub name: String,
    pub max: usize,
}

/// Each axis of an input or output is fixed or a multiple of one dimension.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<Size>,
    /// The values for which the layers equal the ONNX graph. Zero is always among them.
    pub range: [i32; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub shape: Vec<Size>,
    pub layer: LayerId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layer {
    pub kind: Kind,
    pub rows: Size,
    pub width: usize,
    /// The pattern that recognised it.
    #[serde(skip)]
    pub pattern: String,
    /// The ONNX nodes behind it.
    #[serde(skip)]
    pub nodes: Vec<Origin>,
}

/// What a layer computes. Its weights are floats; vectors have the shape `[width]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kind {
    /// `table[ids[r], c]`, for a table of `[entries, width]`.
    Embed {
        ids: Ids,
        table: Weight,
    },
    Map(Map),
    /// `(x - mean) / sqrt(variance + epsilon) * gain + shift`, over each row.
    Norm {
        x: LayerId,
        gain: Weight,
        shift: Option<Weight>,
        epsilon: f32,
    },
    /// `sum(k) x[r, k] * matrix[k, c] + bias[c]`.
    Linear {
        x: LayerId,
        matrix: Weight,
        bias: Option<Weight>,
    },
    Attention(Attention),
    /// Over each run of `length` rows: the sum of the counted rows / `max(their number, floor)`.
    /// Without a condition all rows count. The divisor is never 0.
    Mean {
        x: LayerId,
        length: Size,
        counted: Option<Condition>,
        floor: f32,
    },
    /// The first of each run of `length` rows.
    First {
        x: LayerId,
        length: Size,
    },
    /// `scale * sum(k) a[r, k] * b[r, k]`, of width 1.
    Dot {
        a: LayerId,
        b: LayerId,
        scale: f32,
    },
    /// A softmax over each run of `length` consecutive elements.
    Softmax {
        x: LayerId,
        length: Size,
    },
    /// `x / max(sqrt(sum(c) x * x), floor)`, over each row.
    UnitLength {
        x: LayerId,
        floor: f32,
    },
}

/// Which entry of a table each row looks up. It is always in range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ids {
    Input(InputId),
    /// Numbers the counted rows of each run of `length` from `offset + 1`; others get `offset`.
    Count {
        counted: Condition,
        length: Size,
        offset: usize,
    },
}

/// `softmax(k)(scale * query . key) . value`, per group of rows and per head.
///
/// The rows are `groups * queries` for the query and the result, and `groups * keys` for the key,
/// the value and the mask. Each width holds `heads` equal runs of features; the value's runs may
/// differ in size from the query's and key's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attention {
    pub query: LayerId,
    pub key: LayerId,
    pub value: LayerId,
    pub queries: Size,
    pub keys: Size,
    pub heads: usize,
    pub scale: f32,
    pub mask: Option<Mask>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mask {
    /// Judged on the key's row.
    pub visible: Condition,
    /// Whether a key is also hidden from the queries whose place in their run is before its own.
    pub causal: bool,
    pub hidden: Hidden,
}

/// What happens to the score of a key that is not visible.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hidden {
    /// The key gets no weight. A query that sees no key at all gives zeros.
    Excluded,
    /// The score becomes this finite number, so a query that sees no key averages them all.
    Replaced(f32),
    /// This finite number is added to the score.
    Shifted(f32),
}

impl Hidden {
    pub fn applied_to(self, score: f32) -> f32 {
        match self {
            Self::Excluded => f32::NEG_INFINITY,
            Self::Replaced(number) => number,
            Self::Shifted(number) => score + number,
        }
    }

    /// Whether the key gets a weight of exactly 0 from a query that sees another. Only a score
    /// near -1e8 could change that, and rounding would have left nothing of such scores' softmax.
    pub fn is_total(self) -> bool {
        matches!(self, Self::Excluded | Self::Replaced(..=-1e8) | Self::Shifted(..=-1e8))
    }

    /// Whether a query that sees no key gets noise. Adding a number such as -10,000 to all of its
    /// scores rounds off their last digits, and no two engines agree on the result.
    pub fn is_noisy(self) -> bool {
        matches!(self, Self::Shifted(-1e8..-256.0))
    }
}

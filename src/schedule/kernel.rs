//! What a kernel does, as the template of the same name reads it.
//!
//! Kernels work on quads, which are four neighbouring floats of a row. A row whose width is no
//! multiple of four ends in zeros.

use oneplan_layers::size::{DimId, Size};
use serde::{Deserialize, Serialize};

use super::tiles::{AttentionTile, MeanTile, ProductTile, RowTile, Tile};

/// A number that may differ between the jobs that share a kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "slot", content = "value")]
pub enum Slot {
    Number(u32),
    /// Where a column of a scratch tensor starts. It is a number once scratch is laid out.
    Read {
        tensor: usize,
        column: usize,
    },
    Write(usize),
    /// A buffer of weights.
    Page(usize),
    /// Marks an input that the job depends on.
    Input(usize),
}

impl From<usize> for Slot {
    fn from(number: usize) -> Self {
        Self::Number(number as u32)
    }
}

#[derive(Debug, Serialize)]
#[serde(tag = "template", rename_all = "snake_case")]
pub enum Kernel {
    /// Work on whole rows, with no matrix.
    Rows {
        rows: Rows,
        then: Vec<Step>,
        sink: Sink,
    },
    /// For few rows: prepares them, multiplies by a slice of a matrix, and may go on to multiply
    /// that slice by a second matrix, which leaves one partial sum per slice.
    Panel {
        rows: Rows,
        first: Product,
        bias: Matrix,
        then: Vec<Step>,
        second: Option<Product>,
        out: Tensor,
    },
    /// For many rows: a matrix product in tiles.
    Tiled(Tiled),
    Attention(Attention),
    /// A mean over more rows than one thread should add up.
    Mean {
        mean: Mean,
        runs: Amount,
        quads: usize,
        tile: MeanTile,
        out: Tensor,
    },
    /// Writes a weight in the layout that the other kernels read.
    Load(super::pack::Load),
}

/// A size that a kernel computes from the call's dimensions.
#[derive(Clone, Debug, Serialize)]
pub struct Amount {
    pub factor: Slot,
    pub dims: Vec<DimId>,
}

impl From<&Size> for Amount {
    fn from(size: &Size) -> Self {
        Self { factor: size.factor().into(), dims: size.dims().to_vec() }
    }
}

/// Rows of quads in scratch memory.
#[derive(Clone, Debug, Serialize)]
pub struct Tensor {
    pub at: Slot,
    pub pitch: Slot,
    /// Its rows, if the batch shares them.
    pub wrap: Option<Amount>,
}

/// Integers in the call buffer, one for each row.
#[derive(Clone, Debug, Serialize)]
pub struct Input {
    pub id: Slot,
    /// The terms of its distance from the header's end.
    pub at: Vec<Amount>,
    pub wrap: Option<Amount>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Sink {
    Scratch { tensor: Tensor },
    Result { at: Vec<Amount>, width: usize },
}

/// A weight as [`super::pack`] lays it out: lines of 16-byte units.
#[derive(Clone, Debug, Serialize)]
pub struct Matrix {
    /// More than one if it outgrows a binding.
    pub pages: Vec<Slot>,
    pub at: Slot,
    pub pitch: Slot,
    pub format: Format,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Format {
    /// A unit is one quad.
    Float,
    /// A unit is a quad of each of two rows.
    Half,
    /// A unit is four rows of one quad at 8 bits, or of two quads at 4 bits.
    Codes(Box<Codes>),
}

/// A weight is `(code + least - zero) * scale`.
#[derive(Clone, Debug, Serialize)]
pub struct Codes {
    pub bits: usize,
    pub least: Slot,
    pub scale: Factor,
    pub zero: Factor,
    /// The rows that share an entry of the factors' tables.
    pub block_rows: BlockRows,
    /// The quads that share one.
    pub block_quads: usize,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Factor {
    Same { bits: Slot },
    Table { table: Matrix },
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", content = "count", rename_all = "snake_case")]
pub enum BlockRows {
    All,
    /// So many times four.
    Fours(Slot),
    Ones(Slot),
}

/// One change to a quad that starts as zero, or as a product's sum.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Step {
    /// Adds the partial sums that lie side by side in a row. An ordinary tensor has one.
    Add {
        tensor: Tensor,
        parts: usize,
        quads: usize,
    },
    AddEntry {
        table: Matrix,
        entry: Entry,
    },
    AddMean(Mean),
    /// Adds `heads` runs of `size` floats, which lie `from` apart there and `to` apart here.
    AddHeads {
        tensor: Tensor,
        heads: usize,
        size: usize,
        from: usize,
        to: usize,
    },
    /// Adds the greatest of a run of elements, and the sum of their exponentials below it.
    AddPeak {
        tensor: Tensor,
        width: usize,
        run: Amount,
    },
    AddSoftmax {
        tensor: Tensor,
        width: usize,
        run: Amount,
        peaks: Tensor,
    },
    Multiply {
        tensor: Tensor,
    },
    Apply {
        formula: Formula,
    },
    Fill {
        kept: Condition,
        value: f32,
    },
    /// Clears the floats past the row's end.
    Trim {
        width: usize,
    },
}

/// The mean of the counted ones among the first `taken` rows of each run.
#[derive(Clone, Debug, Serialize)]
pub struct Mean {
    pub of: Vec<Step>,
    pub run: Amount,
    pub taken: Amount,
    pub counted: Condition,
    pub floor: f32,
}

/// Which row of a table a row looks up.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    Only,
    Input { input: Input },
    Position { period: Amount },
    Count { counted: Condition, run: Amount, offset: usize },
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Condition {
    Always { holds: bool },
    Equals { input: Input, value: i32 },
    Below { input: Input, value: i32 },
    Starts { period: Amount },
    If { test: Box<Condition>, then: Box<Condition>, otherwise: Box<Condition> },
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Formula {
    X,
    Number { value: f32 },
    Infix { operator: char, a: Box<Formula>, b: Box<Formula> },
    Call { function: String, of: Box<Formula> },
}

/// The rows that a workgroup prepares.
#[derive(Debug, Serialize)]
pub struct Rows {
    pub count: Amount,
    pub width: usize,
    pub tile: RowTile,
    pub source: Vec<Step>,
    /// Saves the source for its other readers.
    pub keep: Option<Tensor>,
    pub reduction: Option<Reduction>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reduction {
    Norm(Box<Norm>),
    UnitLength { floor: f32 },
    Sum { scale: f32 },
}

#[derive(Debug, Serialize)]
pub struct Norm {
    pub gain: Matrix,
    pub shift: Matrix,
    pub epsilon: f32,
    /// Saves the result for its other readers.
    pub keep: Option<Tensor>,
}

/// The product of a few rows in workgroup memory with a block of a matrix.
#[derive(Debug, Serialize)]
pub struct Product {
    pub matrix: Matrix,
    /// The whole matrix's rows and columns, in quads.
    pub depth: Slot,
    pub quads: Slot,
    pub tile: ProductTile,
    /// Whether a block may reach past the matrix.
    pub is_ragged: bool,
}

#[derive(Debug, Serialize)]
pub struct Tiled {
    pub count: Amount,
    /// A tile without a row for which this holds is skipped.
    pub live: Option<Condition>,
    pub x: Tensor,
    /// The norm that `x` goes through first, and its width.
    pub norm: Option<(Norm, usize)>,
    pub matrix: Matrix,
    pub depth: Slot,
    pub quads: Slot,
    pub tile: Tile,
    pub bias: Matrix,
    pub then: Vec<Step>,
    pub out: Tensor,
}

#[derive(Debug, Serialize)]
pub struct Attention {
    pub query: Tensor,
    pub key: Tensor,
    pub value: Tensor,
    pub heads: Slot,
    pub runs: Amount,
    pub queries: Amount,
    /// A tile without a query for which this holds is skipped.
    pub live: Option<Condition>,
    pub keys: Amount,
    /// The size of one head of the key and of the value, in quads.
    pub key_quads: usize,
    pub value_quads: usize,
    pub scale: f32,
    pub visible: Condition,
    pub is_causal: bool,
    pub hidden: Hidden,
    pub tile: AttentionTile,
    /// Multiplies each head by its rows of a matrix, which leaves one partial sum per head.
    pub projection: Option<Product>,
    pub out: Tensor,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", content = "score", rename_all = "snake_case")]
pub enum Hidden {
    Excluded,
    Replaced(f32),
    Shifted(f32),
}

impl Step {
    pub fn add(tensor: Tensor) -> Self {
        Self::Add { tensor, parts: 1, quads: 0 }
    }

    pub fn add_vector(table: Matrix) -> Self {
        Self::AddEntry { table, entry: Entry::Only }
    }

    /// Whether it adds something to the quad that does not depend on the quad.
    pub fn is_term(&self) -> bool {
        !matches!(
            self,
            Self::Multiply { .. } | Self::Apply { .. } | Self::Fill { .. } | Self::Trim { .. }
        )
    }
}

pub fn quads(width: usize) -> usize {
    width.div_ceil(4)
}

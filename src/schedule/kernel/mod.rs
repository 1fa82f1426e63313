//! What a kernel does. Each variant's fields are the parameters of the template of its name.
//!
//! Kernels work on quads, which are four neighbouring floats of a row. A row whose width is no
//! multiple of four ends in zeros.

mod load;
mod memory;
mod program;

use serde::Serialize;

pub use self::load::{Load, Packing, RecipeOp, RecipeValue};
pub use self::memory::{
    Amount, Argument, BlockRows, Codes, Factor, Format, Input, Matrix, Sink, Tensor,
};
pub use self::program::{
    ACCUMULATOR, Condition, Entry, Expression, Instruction, Mean, Program, Register,
};
use super::tiles::{AttentionTile, MeanTile, ProductTile, RowTile, Tile};

#[derive(Debug, Serialize)]
#[serde(tag = "template", rename_all = "snake_case")]
pub enum Kernel {
    /// Work on whole rows, with no matrix.
    Rows {
        prologue: Prologue,
        epilogue: Program,
        sink: Sink,
    },
    Panel(Panel),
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
    Load(Load),
}

/// For few rows: multiplies them by a slice of a matrix, and may go on to multiply the result by
/// a second matrix, which leaves one split-K sum for each slice.
#[derive(Debug, Serialize)]
pub struct Panel {
    pub prologue: Prologue,
    pub product: Product,
    pub bias: Matrix,
    pub epilogue: Program,
    pub second: Option<Product>,
    pub out: Tensor,
}

/// For many rows: a matrix product in tiles.
#[derive(Debug, Serialize)]
pub struct Tiled {
    pub rows: Amount,
    /// A tile without a row for which this holds is skipped.
    pub live: Option<Condition>,
    pub x: Tensor,
    /// The norm that `x` goes through first, and its width.
    pub norm: Option<(Norm, usize)>,
    pub matrix: Matrix,
    pub depth: Argument,
    pub quads: Argument,
    pub tile: Tile,
    pub bias: Matrix,
    pub epilogue: Program,
    pub out: Tensor,
}

#[derive(Debug, Serialize)]
pub struct Attention {
    pub query: Tensor,
    pub key: Tensor,
    pub value: Tensor,
    pub heads: Argument,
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
    /// Multiplies each head by its rows of a matrix, which leaves one split-K sum for each.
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

/// How a workgroup computes the whole rows that it works on.
#[derive(Debug, Serialize)]
pub struct Prologue {
    pub rows: Amount,
    pub width: usize,
    pub tile: RowTile,
    pub source: Program,
    /// Saves the source for its other readers.
    pub save: Option<Tensor>,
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
    pub save: Option<Tensor>,
}

/// The product of a few rows in workgroup memory with a block of a matrix.
#[derive(Debug, Serialize)]
pub struct Product {
    pub matrix: Matrix,
    /// The whole matrix's rows and columns, in quads.
    pub depth: Argument,
    pub quads: Argument,
    pub tile: ProductTile,
    /// Whether a block may reach past the matrix.
    pub is_ragged: bool,
}

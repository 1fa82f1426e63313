//! Where a kernel finds its numbers, tensors and weights.

use oneplan_layers::size::{DimId, Size};
use serde::{Deserialize, Serialize};

/// A number that may differ between the jobs that share a kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "argument", content = "value")]
pub enum Argument {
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

impl From<usize> for Argument {
    fn from(number: usize) -> Self {
        Self::Number(number as u32)
    }
}

/// A size that a kernel computes from the call's dimensions.
#[derive(Clone, Debug, Serialize)]
pub struct Amount {
    pub factor: Argument,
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
    pub at: Argument,
    pub pitch: Argument,
    /// Its rows, if the batch shares them.
    pub wrap: Option<Amount>,
}

/// Integers in the call buffer, one for each row.
#[derive(Clone, Debug, Serialize)]
pub struct Input {
    pub id: Argument,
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

/// A weight as the packer lays it out: lines of 16-byte units.
#[derive(Clone, Debug, Serialize)]
pub struct Matrix {
    /// More than one if it outgrows a binding.
    pub pages: Vec<Argument>,
    pub at: Argument,
    pub pitch: Argument,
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
    pub least: Argument,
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
    Same { bits: Argument },
    Table { table: Matrix },
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", content = "count", rename_all = "snake_case")]
pub enum BlockRows {
    All,
    /// So many times four.
    Fours(Argument),
    Ones(Argument),
}

//! The kernel that writes a weight into its place, once.

use oneplan_layers::tensor::Dtype;
use serde::Serialize;

use super::memory::Argument;

/// How elements fill a unit of 16 bytes.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Packing {
    Float,
    Half,
    Codes { bits: usize, least: Argument },
}

impl Packing {
    /// The rows and columns that one unit holds.
    pub fn unit(self) -> [usize; 2] {
        match self {
            Self::Float => [1, 4],
            Self::Half => [2, 4],
            Self::Codes { bits, .. } => [4, 32 / bits],
        }
    }
}

/// Writes the first `columns` of each of a weight's `rows`, which are `length` long.
#[derive(Debug, Serialize)]
pub struct Load {
    pub packing: Packing,
    pub unit: [usize; 2],
    pub groups: usize,
    /// Where its first unit goes, counted from the page's start, which it may lie before.
    pub at: Argument,
    pub rows: Argument,
    pub columns: Argument,
    pub length: Argument,
    /// The columns of the whole matrix, of which this weight may be a part.
    pub all_columns: Argument,
    pub recipe: Vec<RecipeOp>,
}

/// The number of an earlier instruction, counted from 1. Number 0 is the element's index.
pub type RecipeValue = usize;

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RecipeOp {
    /// The index into a view's source. Each digit is its size and its stride.
    Locate {
        index: RecipeValue,
        offset: Argument,
        digits: Vec<[Argument; 2]>,
    },
    Read {
        index: RecipeValue,
        pages: Vec<Argument>,
        byte: Argument,
        stored: Type,
    },
    Constant {
        bits: Argument,
        to: Type,
    },
    Cast {
        of: RecipeValue,
        to: Type,
    },
    /// An operator on floats or on integers. Its result goes through a cast.
    Compute {
        operator: String,
        of: Vec<RecipeValue>,
        is_float: bool,
    },
}

/// Floats compute as `f32`, and integers as `i32`.
#[derive(Debug, Serialize)]
pub struct Type {
    name: String,
    bits: usize,
    is_float: bool,
    is_signed: bool,
}

impl From<Dtype> for Type {
    fn from(dtype: Dtype) -> Self {
        let (is_float, is_signed) = (dtype.is_float(), dtype.is_signed_integer());
        Self { name: format!("{dtype:?}"), bits: dtype.bits(), is_float, is_signed }
    }
}

//! Tensors as a file stores them, and as numbers in memory.

use std::sync::Arc;

use bytes::Bytes;
use ndarray::{ArcArray, IxDyn};

/// An ONNX element type. All floats compute as `f32`; all others as `i64`, wrapped to their width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dtype {
    Bool,
    U2,
    I4,
    U4,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Dtype {
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }
}

/// A constant in ONNX's raw layout: row-major, little-endian, narrow types packed low bits first.
#[derive(Clone, Debug)]
pub struct Stored {
    /// Its name in the model, or empty. For reports and rewriting, never for recognition.
    pub name: Arc<str>,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Bytes,
    /// Where a file holds exactly these bytes. Varint fields and folded constants have no place.
    pub place: Option<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// An index into [`Graph::files`](crate::graph::Graph::files).
    pub file: usize,
    pub offset: usize,
}

pub type Array<T> = ArcArray<T, IxDyn>;

/// Numbers in memory. Cloning is cheap.
#[derive(Clone, Debug, PartialEq)]
pub enum Tensor {
    Float(Array<f32>),
    /// Integers or booleans of the given type.
    Int(Array<i64>, Dtype),
}

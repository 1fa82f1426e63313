//! The operators that remain after reading.

use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::Dtype;

use super::{Equation, Permutation};

/// An operator with the inputs and meaning of ONNX opset 23. Reading restates older versions in
/// these terms, and expands every compound operator that is not listed into those that are.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Unary(Unary),
    Binary(Binary),
    Where,
    /// A cast to a narrower float does not round: models are judged by their `f32` upcast.
    Cast(Dtype),
    CastLike,

    MatMul,
    Einsum(Equation),
    Reduce {
        reduction: Reduction,
        keep_dims: bool,
        noop_with_empty_axes: bool,
    },
    CumSum {
        exclusive: bool,
        reverse: bool,
    },
    Softmax {
        axis: i64,
    },
    /// Its first output alone.
    LayerNormalization {
        axis: i64,
        epsilon: f32,
    },
    /// `block` is 0 unless the scales are blocked.
    DequantizeLinear {
        axis: i64,
        block: usize,
    },

    Shape {
        start: i64,
        end: Option<i64>,
    },
    Range,
    Identity,
    Reshape {
        allow_zero: bool,
    },
    Flatten {
        axis: i64,
    },
    Transpose(Permutation),
    Squeeze,
    Unsqueeze,
    Expand,
    Tile,
    Slice,
    /// It has as many pieces as its node has outputs.
    Split {
        axis: i64,
    },
    Concat {
        axis: i64,
    },
    Gather {
        axis: i64,
    },
    GatherElements {
        axis: i64,
    },
    GatherND {
        batch_dims: usize,
    },
    ScatterElements {
        axis: i64,
    },
    ScatterND,
    Trilu {
        upper: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
    Product,
}

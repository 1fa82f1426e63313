//! What the reader remembers of values that mean something only together with later nodes.

use crate::graph::ValueId;

/// One of the values into which dynamic quantization splits an activation.
#[derive(Clone, Copy)]
pub struct Rounded {
    pub part: Part,
    /// The value that was quantized.
    pub activation: ValueId,
    pub stand_in: ValueId,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Codes,
    Zero,
    /// The activation's scale, perhaps times other factors.
    Scale,
    /// A matrix product that has yet to be multiplied by that scale.
    Product,
}

/// How a sequence was cut from a tensor.
#[derive(Clone, Copy)]
pub struct Pieces {
    pub source: ValueId,
    pub axis: i64,
    /// A size for all pieces, or one for each. Without sizes, every piece has length 1.
    pub sizes: Option<ValueId>,
    pub keep_axis: bool,
}

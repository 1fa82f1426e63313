//! Sizes, once a call has chosen its dimensions.

use crate::{Count, Extent, Operator};

impl Count {
    /// The number when dimension `d` is `dims[d]`. It saturates, and dividing by 0 gives 0.
    pub fn at(&self, dims: &[u32]) -> u32 {
        u32::try_from(self.wide(dims)).unwrap_or(u32::MAX)
    }

    fn wide(&self, dims: &[u32]) -> u64 {
        match self {
            Self::Fixed(count) => u64::from(*count),
            Self::Dim([dim]) => u64::from(dims[*dim]),
            Self::Formula(formula) => {
                let (left, right) = (formula.0.wide(dims), formula.2.wide(dims));
                match formula.1 {
                    Operator::Add => left.saturating_add(right),
                    Operator::Multiply => left.saturating_mul(right),
                    _ if right == 0 => 0,
                    Operator::DivideRoundingUp => left.div_ceil(right),
                    Operator::DivideRoundingDown => left / right,
                }
            }
        }
    }
}

impl Extent {
    /// The length when dimension `d` is `dims[d]`.
    pub fn at(self, dims: &[u32]) -> usize {
        match self {
            Self::Fixed(length) => length as usize,
            Self::Scaled(factor, dim) => (factor as usize).saturating_mul(dims[dim] as usize),
        }
    }
}

/// How many elements a shape has when dimension `d` is `dims[d]`. It saturates.
pub fn element_count(shape: &[Extent], dims: &[u32]) -> usize {
    shape.iter().fold(1, |count, extent| count.saturating_mul(extent.at(dims)))
}

/// How many rows a shape has for each unit of the batch, unless the whole batch shares it.
pub fn batch_factor(shape: &[Extent]) -> Option<usize> {
    match shape.first()? {
        Extent::Scaled(factor, 0) => Some(*factor as usize),
        _ => None,
    }
}

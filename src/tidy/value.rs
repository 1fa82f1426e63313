//! What is known of an ONNX value while its graph is being tidied.

use oneplan_layers::size::Size;
use oneplan_layers::tensor::Dtype;
use oneplan_layers::weight::Weight;

use super::algebra::View;
use super::indices::Indices;
use super::sizes::Sizes;

#[derive(Clone, Debug)]
pub enum Value {
    Constant(Weight),
    /// Shape plumbing that mentions a dynamic dimension.
    Sizes(Sizes),
    /// Integers that count along their own dimensions.
    Indices(Indices),
    /// Several of those, joined along a last dimension.
    Coordinates(Vec<Indices>),
    Computed(Computed),
    /// The use of integer codes whose scale is still to come, and will be moved onto them.
    Unscaled(Unscaled),
}

#[derive(Clone, Debug)]
pub struct Computed {
    pub view: View,
    pub dtype: Dtype,
}

#[derive(Clone, Debug)]
pub struct Unscaled {
    /// The ids that look up rows of the codes, or the activations that they multiply.
    pub operand: Computed,
    pub codes: Weight,
}

impl Unscaled {
    pub fn is_lookup(&self) -> bool {
        !self.operand.dtype.is_float()
    }
}

impl Value {
    pub fn computed(view: View, dtype: Dtype) -> Self {
        Self::Computed(Computed { view, dtype })
    }

    pub fn shape(&self) -> Vec<Size> {
        match self {
            Self::Constant(weight) => sized(&weight.shape),
            Self::Sizes(sizes) => sized(&sizes.shape),
            Self::Indices(indices) => indices.layout.shape(),
            Self::Coordinates(all) => [all[0].layout.shape(), vec![all.len().into()]].concat(),
            Self::Computed(computed) => computed.view.layout.shape(),
            Self::Unscaled(unscaled) => {
                let mut shape = unscaled.operand.view.layout.shape();
                if !unscaled.is_lookup() {
                    shape.pop();
                }
                [shape, sized(&unscaled.codes.shape[1..])].concat()
            }
        }
    }

    pub fn dtype(&self) -> Dtype {
        match self {
            Self::Constant(weight) | Self::Unscaled(Unscaled { codes: weight, .. }) => weight.dtype,
            Self::Sizes(_) | Self::Indices(_) | Self::Coordinates(_) => Dtype::I64,
            Self::Computed(computed) => computed.dtype,
        }
    }

    pub fn as_constant(&self) -> Option<&Weight> {
        match self {
            Self::Constant(weight) => Some(weight),
            _ => None,
        }
    }
}

pub fn sized(shape: &[usize]) -> Vec<Size> {
    shape.iter().map(|&length| length.into()).collect()
}

pub fn fixed(shape: &[Size]) -> Option<Vec<usize>> {
    shape.iter().map(Size::fixed).collect()
}

//! Which matrices the GPU holds in 16 bits, and what that does to them.

use half::f16;
use oneplan_layers::tensor::{Dtype, Stored};
use oneplan_layers::weight::Weight;
use oneplan_layers::{Model, WeightUse};

use crate::schedule::options::Precision;

/// WGSL may flush a subnormal f16 to zero, so weights are held times this, which leaves none.
pub const HALF_SCALE: f32 = 1024.0;

pub fn fits(matrix: &Weight, precision: Precision) -> bool {
    (precision == Precision::F16 || matrix.is_stored_as_half()) && is_in_range(&matrix.floats())
}

fn is_in_range(values: &[f32]) -> bool {
    values.iter().all(|value| value.abs() <= f16::MAX.to_f32() / HALF_SCALE)
}

/// The model that a plan of [`Precision::F16`] computes.
pub fn rounded(model: &Model) -> Model {
    let mut model = model.clone();
    let weights = model.layers.iter_mut().flat_map(|layer| layer.kind.describe_mut().weights);
    for (_, matrix) in weights.filter(|(usage, _)| *usage != WeightUse::Vector) {
        let floats = matrix.quantized().is_none().then(|| matrix.floats());
        if let Some(floats) = floats.filter(|floats| is_in_range(floats)) {
            let halves = floats.into_iter().flat_map(|x| f16::from_f32(x).to_le_bytes());
            let (shape, bytes) = (matrix.shape.clone(), halves.collect());
            *matrix =
                Stored { name: "".into(), dtype: Dtype::F16, shape, bytes, place: None }.into();
        }
    }
    model
}

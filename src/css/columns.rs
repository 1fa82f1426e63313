//! Turns weights into the whole numbers that fonts hold.

use oneplan_css::Column;
use oneplan_layers::weight::Weight;

use crate::error::Code;
use crate::{Error, Result};

pub fn finite(weight: &Weight) -> Result<Vec<f32>> {
    let floats = weight.floats();
    if !floats.iter().all(|x| x.is_finite()) {
        return Err(Error::refused(
            Code::BadWeights,
            "it has weights that are not finite",
            "check its weights",
        ));
    }
    Ok(floats)
}

/// A vector of weights, or zeros for none.
pub fn or_zeros(weight: &Option<Weight>, width: usize) -> Result<Vec<f32>> {
    weight.as_ref().map_or_else(|| Ok(vec![0.0; width]), finite)
}

/// The columns and the bias. A matrix that is quantized with one scale to a column keeps its codes.
pub fn of_linear(matrix: &Weight, bias: &Option<Weight>) -> Result<(Vec<Column>, Vec<f32>)> {
    let (depth, width) = (matrix.shape[0], matrix.shape[1]);
    let quantized = matrix.quantized().filter(|quantized| quantized.block[0] >= depth);
    let scales = quantized.map(|quantized| (quantized.scale.floats(), quantized.block[1]));
    let column = |at: usize, weights: &[f32]| {
        let scale = scales.as_ref().map(|(scales, block)| scales[at / block]);
        scale
            .and_then(|scale| Column::exact(weights, scale))
            .unwrap_or_else(|| Column::rounded(weights))
    };
    Ok((each_column(&finite(matrix)?, width, column), or_zeros(bias, width)?))
}

/// The first entries of each channel of a table.
pub fn of_table(table: &Weight, entries: usize) -> Result<Vec<Vec<f32>>> {
    let width = table.shape[1];
    Ok(each_column(&finite(table)?[..entries * width], width, |_, entries| entries.to_vec()))
}

fn each_column<T>(elements: &[f32], width: usize, make: impl Fn(usize, &[f32]) -> T) -> Vec<T> {
    let column = |at| elements[at..].iter().step_by(width).copied().collect::<Vec<_>>();
    (0..width).map(|at| make(at, &column(at))).collect()
}

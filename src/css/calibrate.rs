//! Finds how large each channel of each layer gets.

use ndarray::Axis;
use oneplan_compute::numeric::Arithmetic;
use oneplan_compute::{Evaluator, Results};
use oneplan_layers::{Feed, Model};
use rayon::prelude::*;

use crate::error::Code;
use crate::{Error, Result};

/// How far an input may go beyond the samples. Each doubling costs one of a bank's 14 bits.
const HEADROOM: f32 = 4.0;

/// For each layer, a bound on the size of each channel, from the inputs of some calls.
pub fn ranges(model: &Model, dims: &[usize], samples: Vec<Vec<Vec<i32>>>) -> Result<Vec<Vec<f32>>> {
    let evaluator = Evaluator::new(model, Arithmetic::Reproducible);
    let mut results = vec![Results::new(); samples.len()];
    let layer = |id: usize| {
        (samples.par_iter().zip(&mut results))
            .for_each(|(inputs, results)| evaluator.advance(Feed { dims, inputs }, results));
        let mut largest = vec![0.0_f32; model.layers[id].width];
        for row in
            results.iter().flat_map(|results| &results[id]).flat_map(|x| x.axis_iter(Axis(0)))
        {
            if !row.iter().all(|x| x.is_finite()) {
                return Err(Error::refused(
                    Code::BadWeights,
                    "it gives numbers that are not finite",
                    "check its weights",
                ));
            }
            largest.iter_mut().zip(row).for_each(|(largest, x)| *largest = largest.max(x.abs()));
        }
        // A channel that was quiet in the samples need not stay so.
        let usual = (largest.iter().sum::<f32>() / largest.len() as f32).max(1e-20);
        Ok(largest.iter().map(|largest| HEADROOM * largest.max(usual)).collect())
    };
    (0..model.layers.len()).map(layer).collect()
}

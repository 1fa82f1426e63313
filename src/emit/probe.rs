//! The known answer that a plan carries.

use itertools::Itertools;
use oneplan_format::{Count, Plan, Probe};

use crate::error::{Error, Result};
use crate::layers::{BATCH, Evaluator, Model};
use crate::numeric::Arithmetic;

/// Long enough to fill several tiles and leave a partial one, and short enough to be quick.
const LENGTH: usize = 19;
const SAMPLES: usize = 7;

/// A probe of one case, for a variant that holds `batch` and for every roomier one.
pub fn probe(model: &Model, plan: &Plan, batch: &Count) -> Result<Probe> {
    let dims_at = |length: usize| {
        let size = |(dim, bound): (_, &crate::layers::Dim)| {
            if dim == BATCH { 1 } else { bound.max.min(length) as u32 }
        };
        model.dims.iter().enumerate().map(size).collect_vec()
    };
    let dims = (2..=LENGTH).rev().map(dims_at).find(|dims| batch.at(dims) > 0);
    let mut probe =
        Probe { seed: 1, dims: dims.unwrap_or_else(|| dims_at(1)), samples: Vec::new() };

    let sizes = probe.dims.iter().map(|&size| size as usize).collect_vec();
    let outputs = Evaluator::new(model, Arithmetic::Reproducible).run(&sizes, &probe.inputs(plan));
    let results = outputs.concat();
    if !results.iter().all(|result| result.is_finite()) {
        return Err(Error::refused(
            "the model's answer to a generated input is not finite, and WebGPU has no such numbers",
            "check that its weights are those that it was trained to",
        ));
    }
    let indices = (0..SAMPLES).map(|sample| sample * (results.len() - 1) / (SAMPLES - 1)).dedup();
    probe.samples = indices.map(|index| (index as u32, results[index])).collect();
    Ok(probe)
}

//! Compares the recognised layers with the original nodes, on generated inputs.

use oneplan_compute::Evaluator;
use oneplan_compute::numeric::Arithmetic;
use oneplan_format::{Call, Plan, Tensor};
use oneplan_layers::Model;
use oneplan_layers::size::Size;
use rayon::prelude::*;

use super::Oracle;
use crate::cases::Trials;
use crate::emit::interface;
use crate::error::{Code, Quoted};
use crate::graph::Graph;
use crate::schedule::{Precision, Schedule};
use crate::{Error, Result};

/// Fails unless a model's layers, and their weights as the schedule rounds them, agree with a graph.
pub fn self_check(graph: &Graph, model: &Model, schedule: &Schedule) -> Result<()> {
    let (dims, inputs) = (interface::dims(model), interface::inputs(model)?);
    let probed = schedule.variants.iter().flat_map(|variant| &variant.probe[1..]);
    let least = probed.max().map_or(0, |&length| length as u32);
    let calls = Trials::new(graph, &dims, &inputs, Some(model)).calls(least, []);
    let oracle = Oracle::unchanged(graph)?;
    // Collected first, so that the call that gets the blame does not depend on timing.
    let verdicts = calls.par_iter().map(|call| trial(&oracle, model, schedule, call));
    verdicts.collect::<Vec<_>>().into_iter().collect()
}

fn trial(oracle: &Oracle, model: &Model, schedule: &Schedule, call: &Call) -> Result<()> {
    let dims = Vec::from_iter(call.dims.iter().map(|&size| size as usize));
    let shape = |shape: &[Size]| Vec::from_iter(shape.iter().map(|size| size.at(&dims)));
    let inputs = model.inputs.iter().zip(&call.inputs);
    let inputs =
        inputs.map(|(input, data)| Tensor { shape: shape(&input.shape), data: data.clone() });
    let shapes = model.outputs.iter().map(|output| shape(&output.shape)).collect();
    let answer = |model| Evaluator::new(model, Arithmetic::Fast).run(&dims, &call.inputs);
    let (expected, found) =
        rayon::join(|| oracle.answer(&Vec::from_iter(inputs), shapes), || answer(model));
    let expected = expected?;

    if let Some(difference) = difference(model, &expected, &found, Precision::F32.tolerance()) {
        return Err(Error::bug(format!(
            "the self-check failed: by the recognised layers, {difference}"
        )));
    }
    // Other inputs will lose more than these few, so these get half of the tolerance.
    let tolerance = schedule.precision.tolerance() / 2.0;
    let rounded = schedule.rounded.as_ref().map(answer);
    match rounded.and_then(|found| difference(model, &expected, &found, tolerance)) {
        Some(difference) => Err(Error::refused(
            Code::PrecisionLoss,
            format!("its weights do not bear rounding to f16: {difference}"),
            "compile it without --precision f16",
        )),
        None => Ok(()),
    }
}

fn difference(
    model: &Model,
    expected: &[Tensor<f32>],
    found: &[Vec<f32>],
    tolerance: f32,
) -> Option<String> {
    itertools::izip!(&model.outputs, expected, found).find_map(|(output, expected, found)| {
        let (name, expected) = (Quoted(&output.name), &expected.data);
        if expected.len() != found.len() {
            return Some(format!(
                "output {name} has {} elements, not {}",
                found.len(),
                expected.len()
            ));
        }
        // NaN and infinity are beyond any tolerance, on either side.
        let mut pairs = expected.iter().zip(found);
        let (expected, found) =
            pairs.find(|&(&expected, &found)| Plan::error(expected, found) > tolerance)?;
        Some(format!("output {name} is {found}, but the original nodes give {expected}"))
    })
}

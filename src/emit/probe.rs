//! The known answers that a plan carries.

use itertools::Itertools;
use oneplan_compute::Evaluator;
use oneplan_compute::numeric::Arithmetic;
use oneplan_format::{Plan, Probe};
use oneplan_layers::{Attention, Condition, Feed, Kind, Model, Test};

use crate::error::{Code, Error, Result};
use crate::schedule::Variant;

/// Spread over the outputs, and over their rows.
const SAMPLES: usize = 12;
/// A seed may hide every key from a query, or leave every slot empty. Then the next is tried.
const SEEDS: u32 = 32;

/// A probe for each variant, which is that of a smaller variant if that reaches as far.
pub fn probes(model: &Model, plan: &Plan, variants: &[Variant]) -> Result<Vec<Probe>> {
    let mut probes: Vec<Probe> = Vec::new();
    for Variant { probe: dims, .. } in variants {
        let reaches = |probe: &&Probe| probe.dims.iter().zip(dims).all(|(&a, &b)| a as usize >= b);
        let earlier = probes.iter().find(reaches).cloned();
        probes.push(earlier.map_or_else(|| probe(model, plan, dims), Ok)?);
    }
    Ok(probes)
}

fn probe(model: &Model, plan: &Plan, dims: &[usize]) -> Result<Probe> {
    let sizes = dims.iter().map(|&size| size as u32).collect();
    let mut probe = Probe { seed: 0, dims: sizes, greatest: greatest(model), samples: Vec::new() };
    let fills = Vec::from_iter(model.layers.iter().filter_map(|layer| layer.kind.filler()));
    while probe.samples.is_empty() {
        probe.seed += 1;
        let (inputs, is_last) = (probe.inputs(plan), probe.seed == SEEDS);
        if !is_last && gives_noise(model, Feed { dims, inputs: &inputs }) {
            continue;
        }
        let outputs = Evaluator::new(model, Arithmetic::Reproducible).run(dims, &inputs);
        if !outputs.iter().flatten().all(|result| result.is_finite()) {
            return Err(Error::refused(
                Code::BadWeights,
                "the model's answer to a generated input is not finite, and WebGPU has no such numbers",
                "check that its weights are those that it was trained to",
            ));
        }
        // A buffer holds zeros before any work is done.
        let is_computed = |value: f32| value != 0.0 && !fills.contains(&value);
        probe.samples = samples(&outputs, |value| is_computed(value) || is_last);
    }
    Ok(probe)
}

/// Whether some query sees no key, under a mask that then leaves only rounding noise.
fn gives_noise(model: &Model, feed: Feed) -> bool {
    model.layers.iter().any(|layer| {
        let Kind::Attention(Attention { queries, keys, mask: Some(mask), .. }) = &layer.kind else {
            return false;
        };
        let (runs, keys) = (layer.rows.at(feed.dims) / queries.at(feed.dims), keys.at(feed.dims));
        let within_sight = if mask.causal { 1 } else { keys };
        let is_blind =
            |run| (0..within_sight).all(|key| !feed.holds(&mask.visible, run * keys + key));
        mask.hidden.is_noisy() && (0..runs).any(is_blind)
    })
}

/// From each stretch of each output, the element whose size is nearest to a half. That keeps away
/// from where an activation saturates, and from probabilities too small for the tolerance.
fn samples(outputs: &[Vec<f32>], is_eligible: impl Fn(f32) -> bool) -> Vec<(u32, f32)> {
    let stretches = SAMPLES.div_ceil(outputs.len()).max(2);
    let (mut samples, mut indices) = (Vec::new(), 0..);
    for stretch in outputs.iter().flat_map(|all| all.chunks(all.len().div_ceil(stretches))) {
        let elements = stretch.iter().zip(&mut indices).map(|(&value, index)| (index, value));
        let distance = |&(_, value): &(u32, f32)| (value.abs() - 0.5).abs();
        let eligible = elements.filter(|&(_, value)| is_eligible(value));
        samples.extend(eligible.min_by(|a, b| distance(a).total_cmp(&distance(b))));
    }
    samples
}

/// The most that each input should hold, or nothing if the ends of their ranges will do. They will
/// not for a mask that may hold any number and is compared with 1: a draw would never be that.
fn greatest(model: &Model) -> Vec<u32> {
    let conditions = model.conditions();
    let mut compared = vec![None; model.inputs.len()];
    for test in conditions.flat_map(Condition::tests) {
        if let Test::Equals { input, value: value @ 1.. }
        | Test::Below { input, value: value @ 2.. } = *test
            && model.inputs[input].range[1] > 1
            && !model.looks_up(input)
        {
            compared[input] = compared[input].max(Some(value));
        }
    }
    let ends = model.inputs.iter().map(|input| input.range[1]);
    let chosen =
        ends.clone().zip(compared).map(|(end, most)| most.map_or(end, |most| most.min(end)));
    let chosen = chosen.collect_vec();
    if ends.eq(chosen.iter().copied()) {
        vec![]
    } else {
        chosen.into_iter().map(i32::unsigned_abs).collect()
    }
}

//! Compares the recognised layers with the original nodes, on generated inputs.

use oneplan_format::{Plan, Tensor};
use rayon::prelude::*;

use super::Oracle;
use crate::cases::{Generator, Padding};
use crate::error::Quoted;
use crate::graph::Graph;
use crate::layers::{BATCH, Evaluator, Model};
use crate::numeric::Arithmetic;
use crate::size::Size;
use crate::{Error, Result};

const TOLERANCE: f32 = 2e-4;

pub fn run(graph: &Graph, model: &Model) -> Result<()> {
    // An encoder's answer to a wholly padded text is rounding noise around its mask value,
    // whereas a scorer meets empty slots all the time.
    let hardest = if model.text.is_some() { Padding::EmptyRows } else { Padding::Ragged };
    let oracle = Oracle::unchanged(graph)?;
    let trials = [(1, Padding::Ragged), (2, hardest)];
    // Collected first, so that the trial that gets the blame does not depend on timing.
    let verdicts = trials.par_iter().map(|&(batch, padding)| trial(&oracle, model, batch, padding));
    verdicts.collect::<Vec<_>>().into_iter().collect()
}

fn trial(oracle: &Oracle, model: &Model, batch: usize, padding: Padding) -> Result<()> {
    // Small, and unequal so that two dimensions cannot pass for each other.
    let size = |dim| if dim == BATCH { batch } else { 2 * dim + 3 * batch };
    let dims: Vec<_> =
        model.dims.iter().enumerate().map(|(at, dim)| size(at).min(dim.max)).collect();
    let shape = |shape: &[Size]| shape.iter().map(|size| size.at(&dims)).collect::<Vec<_>>();

    let mut generator = Generator::new(batch as u64);
    let generate = |input: &crate::layers::Input| {
        let shape = shape(&input.shape);
        Tensor { data: generator.input(&shape, input.range, padding), shape }
    };
    let inputs: Vec<_> = model.inputs.iter().map(generate).collect();
    let elements: Vec<_> = inputs.iter().map(|tensor| tensor.data.clone()).collect();
    let shapes = model.outputs.iter().map(|output| shape(&output.shape)).collect();
    let (expected, found) = rayon::join(
        || oracle.answer(&inputs, shapes),
        || Evaluator::new(model, Arithmetic::Fast).run(&dims, &elements),
    );

    for ((output, expected), found) in model.outputs.iter().zip(expected?).zip(found) {
        if let Some(difference) = difference(&expected.data, &found) {
            return Err(Error::refused(
                format!("the self-check failed: output {} {difference}", Quoted(&output.name)),
                "run the model with ONNX Runtime for now, and report this with the model",
            ));
        }
    }
    Ok(())
}

fn difference(expected: &[f32], found: &[f32]) -> Option<String> {
    if expected.len() != found.len() {
        return Some(format!("has {} elements, not {}", found.len(), expected.len()));
    }
    // NaN and infinity are beyond any tolerance, on either side.
    let mut pairs = expected.iter().zip(found);
    let (expected, found) =
        pairs.find(|&(&wanted, &found)| Plan::error(wanted, found) > TOLERANCE)?;
    Some(format!("is {found} by the recognised layers, but {expected} by the original nodes"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layers::Kind;

    /// Each fault that a recogniser could make in a layer of this kind.
    fn faults(kind: &Kind) -> Vec<Kind> {
        let mut faults = vec![kind.clone(); 2];
        match &mut faults[..] {
            [Kind::Attention(scaled), Kind::Attention(unmasked)] => {
                scaled.scale *= 1.1;
                unmasked.mask = None;
            }
            [Kind::Linear { bias: bias @ Some(_), .. }, _] => *bias = None,
            [Kind::Norm { epsilon, .. }, _] => *epsilon += 0.5,
            [Kind::Mean { counted, .. }, _] => *counted = None,
            [Kind::Fill { value, .. }, _] => *value = 0.0,
            _ => return Vec::new(),
        }
        faults.truncate(if matches!(kind, Kind::Attention(_)) { 2 } else { 1 });
        faults
    }

    #[test]
    fn catches_a_fault_in_any_layer() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/models/base.onnx");
        let graph = crate::read::read_file(path.as_ref()).unwrap();
        let model = crate::recognise::recognise(&graph, &Default::default()).unwrap();
        run(&graph, &model).unwrap();
        let mut missed = Vec::new();
        for (index, layer) in model.layers.iter().enumerate() {
            for kind in faults(&layer.kind) {
                let mut faulty = model.clone();
                faulty.layers[index].kind = kind;
                missed.extend(run(&graph, &faulty).is_ok().then_some(index));
            }
        }
        // A softmax ignores what a bias adds to all its keys alike, so those are no faults.
        let is_key = |index: &usize| {
            let key = |kind: &Kind| matches!(kind, Kind::Attention(it) if it.key == *index);
            model.layers.iter().any(|layer| key(&layer.kind))
        };
        assert!(missed.iter().all(is_key), "faults went unseen in layers {missed:?}");
    }
}

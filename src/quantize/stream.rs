//! Many cases on their way through a model whose weights can change between layers.

use ndarray::ArrayView2;
use oneplan_compute::{Evaluator, Results};
use oneplan_layers::{Feed, LayerId, Model};
use rayon::prelude::*;

use super::ARITHMETIC;
use super::encoding::Packed;
use super::feedback::{Feedback, Moments};
use super::samples::Batch;
use super::targets::Target;

#[derive(Clone)]
pub struct Stream<'a> {
    model: Model,
    batches: &'a [Batch],
    results: Vec<Results>,
}

impl<'a> Stream<'a> {
    pub fn new(model: &Model, batches: &'a [Batch]) -> Self {
        Self { model: model.clone(), batches, results: vec![Results::new(); batches.len()] }
    }

    /// Runs every layer before `layer` that has not yet run.
    pub fn advance_to(&mut self, layer: LayerId) {
        let evaluator = Evaluator::new(&self.model, ARITHMETIC).keeping_weights();
        self.results.par_iter_mut().zip(self.batches).for_each(|(results, batch)| {
            while results.len() < layer {
                evaluator.advance(Feed { dims: &batch.dims, inputs: &batch.inputs }, results);
            }
        });
    }

    /// Makes the layers that are still to run use a packed tensor.
    pub fn replace(&mut self, target: &Target, packed: &Packed) {
        target.replace(packed, &mut self.model);
    }

    /// How to round a target whose first reader is the next layer to run. Given the `original`
    /// model at the same layer, the rounding also makes up for the errors of earlier layers.
    pub fn feedback(
        &self,
        target: &Target,
        original: Option<&Self>,
        damping: f32,
    ) -> Option<Feedback> {
        let (input, mut moments) = (target.input?, Moments::new(target.shape[target.depth_axis]));
        for batch in 0..self.batches.len() {
            moments
                .add(self.result(batch, input), original.map(|stream| stream.result(batch, input)));
        }
        moments.feedback(damping)
    }

    /// Runs the remaining layers, and gives the outputs of each batch.
    pub fn finish(mut self) -> Vec<Vec<Vec<f32>>> {
        self.advance_to(self.model.layers.len());
        let evaluator = Evaluator::new(&self.model, ARITHMETIC);
        let outputs = |(batch, results): (&Batch, _)| evaluator.outputs(&batch.dims, results);
        self.batches.iter().zip(&self.results).map(outputs).collect()
    }

    fn result(&self, batch: usize, layer: LayerId) -> ArrayView2<'_, f32> {
        self.results[batch][layer].as_ref().expect("its reader is still to run").view()
    }
}

//! Takes a model's layers one at a time, for a compiler that looks at each result or changes
//! weights on the way.

use std::sync::{Arc, OnceLock};

use ndarray::Array2;
use oneplan_layers::{Feed, LayerId, Model, Output};

use crate::numeric::{Arithmetic, Rows, Tile};
use crate::step::{Given, Ready, Scratch, Step};
use crate::tasks::Tiling;

/// The result of each layer that has run, and that a later layer or an output still needs.
pub type Results = Vec<Option<Array2<f32>>>;

/// Computes every row of every layer. It lays a weight out only while its layer runs.
pub struct Evaluator<'m> {
    model: &'m Model,
    arithmetic: Arithmetic,
    last_reader: Vec<LayerId>,
    kept: Option<Vec<OnceLock<Arc<Step>>>>,
}

impl<'m> Evaluator<'m> {
    pub fn new(model: &'m Model, arithmetic: Arithmetic) -> Self {
        Self { model, arithmetic, last_reader: model.last_readers(), kept: None }
    }

    /// Keeps each matrix once it is laid out, which trades memory for speed over many runs.
    pub fn keeping_weights(self) -> Self {
        Self { kept: Some(vec![OnceLock::new(); self.model.layers.len()]), ..self }
    }

    /// The elements of each output. The inputs must have the model's shapes and ranges.
    pub fn run(&self, dims: &[usize], inputs: &[Vec<i32>]) -> Vec<Vec<f32>> {
        let mut results = Results::new();
        while results.len() < self.model.layers.len() {
            self.advance(Feed { dims, inputs }, &mut results);
        }
        self.outputs(dims, &results)
    }

    /// The elements of each output, once every layer has run.
    pub fn outputs(&self, dims: &[usize], results: &Results) -> Vec<Vec<f32>> {
        let elements = |output: &Output| {
            let count = output.shape.iter().map(|size| size.at(dims)).product();
            let result = results[output.layer].as_ref().expect("outputs are kept");
            result.iter().copied().cycle().take(count).collect()
        };
        self.model.outputs.iter().map(elements).collect()
    }

    /// Runs the first layer that `results` lacks, and drops the results that only it needed.
    pub fn advance(&self, feed: Feed, results: &mut Results) {
        let id = results.len();
        let result = self.layer(id, feed, results);
        results.push(Some(result));
        for operand in self.model.layers[id].kind.operands() {
            results[operand].take_if(|_| self.last_reader[operand] == id);
        }
    }

    fn layer(&self, id: LayerId, feed: Feed, results: &Results) -> Array2<f32> {
        let result = |operand: LayerId| {
            let result = results[operand].as_ref().expect("operands come first");
            Rows::dense(result.as_slice().expect("results are dense"), result.ncols())
        };
        let (step, given) = (
            self.step(id),
            Given { feed, arithmetic: self.arithmetic, result: &result, in_tile: None },
        );
        let (rows, width) = (Vec::from_iter(0..step.layer.rows.at(feed.dims)), step.layer.width);
        let (mut elements, mut scratch) = (vec![0.0; rows.len() * width], Scratch::default());
        let tiling = Tiling::new(&step, feed.dims, rows.len(), 1);
        for (own, columns) in (0..tiling.count()).map(|nth| tiling.tile(nth)) {
            let mut tile = Tile::new(&mut elements, width, &rows[own], columns);
            step.compute(given, &mut tile, &mut scratch);
        }
        Array2::from_shape_vec((rows.len(), width), elements).expect("rows are whole")
    }

    fn step(&self, id: LayerId) -> Arc<Step> {
        let layer = &self.model.layers[id];
        let ready = |(usage, weight)| Ready::new(usage, weight, None).into();
        let weights = || layer.kind.describe().weights.into_iter().map(ready).collect();
        let step = || Arc::new(Step::new(layer.clone(), weights()));
        self.kept.as_ref().map_or_else(step, |kept| kept[id].get_or_init(step).clone())
    }
}

//! Runs a model's layers on the CPU.

use std::sync::OnceLock;

use ndarray::{ArcArray2, Array1, Array2, ArrayView2, Axis, CowArray, Ix2, Zip, s};

use crate::evaluate_map;
use crate::feed::Feed;
use crate::map::LayerId;
use crate::model::{Kind, Model, Output};
use crate::numeric::{Arithmetic, matmul};
use crate::rows::{attend, mean, normalise, softmax, unit_length};
use crate::weight::Weight;

/// The result of each layer that has run and that a later layer or an output still needs.
pub type Results = Vec<Option<Array2<f32>>>;

/// Computes exactly what [`Kind`] documents. It decodes a weight only while its layer runs.
pub struct Evaluator<'m> {
    model: &'m Model,
    arithmetic: Arithmetic,
    /// For each layer, the last one that reads it. Outputs are read after them all.
    last_reader: Vec<LayerId>,
    kept: Option<Vec<OnceLock<ArcArray2<f32>>>>,
}

impl<'m> Evaluator<'m> {
    pub fn new(model: &'m Model, arithmetic: Arithmetic) -> Self {
        let mut last_reader = vec![0; model.layers.len()];
        for (id, layer) in model.layers.iter().enumerate() {
            layer.kind.operands().into_iter().for_each(|operand| last_reader[operand] = id);
        }
        model.outputs.iter().for_each(|output| last_reader[output.layer] = LayerId::MAX);
        Self { model, arithmetic, last_reader, kept: None }
    }

    /// Keeps each matrix once it is decoded, which trades memory for speed over many runs.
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
        let layer = &self.model.layers[id];
        let (rows, width) = (layer.rows.at(feed.dims), layer.width);
        let result = |operand: LayerId| results[operand].as_ref().expect("operands come first");
        let read = |operand, rows| repeated(result(operand).view(), rows);
        let changed = |operand, change: &dyn Fn(&mut [f32])| {
            let mut y = read(operand, rows).as_standard_layout().into_owned();
            change(y.as_slice_mut().expect("the layout is standard"));
            y
        };
        match &layer.kind {
            Kind::Embed { ids, table } => {
                let entry = |id: usize| table.floats_in(id * width..(id + 1) * width);
                matrix(width, feed.ids(ids, rows).into_iter().flat_map(entry).collect())
            }
            Kind::Map(map) => {
                let dense = map.operands.iter().map(|&x| result(x).as_standard_layout());
                let dense = Vec::from_iter(dense);
                let operands = dense.iter().map(|x| x.as_slice().expect("the layout is standard"));
                let operands = Vec::from_iter(operands);
                matrix(width, evaluate_map::evaluate(map, feed, &operands, [rows, width]))
            }
            Kind::Norm { x, gain, shift, epsilon } => {
                let shift = shift.as_ref().map_or_else(|| vec![0.0; width], Weight::floats);
                changed(*x, &|y| normalise(y, &gain.floats(), &shift, *epsilon))
            }
            Kind::Linear { x, matrix, bias } => {
                let y =
                    matmul(read(*x, rows).view(), self.matrix(id, matrix).view(), self.arithmetic);
                bias.iter().fold(y, |y, bias| y + Array1::from(bias.floats()))
            }
            Kind::Attention(attention) => {
                let queries = attention.queries.at(feed.dims);
                let keys = rows / queries * attention.keys.at(feed.dims);
                let query = read(attention.query, rows);
                let [key, value] = [attention.key, attention.value].map(|x| read(x, keys));
                attend(attention, feed, [query.view(), key.view(), value.view()], self.arithmetic)
            }
            Kind::Mean { x, length, counted, floor } => {
                let length = length.at(feed.dims);
                let counts = |row| counted.as_ref().is_none_or(|counted| feed.holds(counted, row));
                mean(read(*x, rows * length).view(), length, counts, *floor)
            }
            Kind::First { x, length } => {
                let length = length.at(feed.dims);
                read(*x, rows * length).slice(s![..;length, ..]).to_owned()
            }
            Kind::Dot { a, b, scale } => Zip::from(read(*a, rows).rows())
                .and(read(*b, rows).rows())
                .map_collect(|a, b| scale * a.dot(&b))
                .insert_axis(Axis(1)),
            Kind::Softmax { x, length } => changed(*x, &|y| {
                y.chunks_mut(length.at(feed.dims)).for_each(softmax);
            }),
            Kind::UnitLength { x, floor } => {
                changed(*x, &|y| y.chunks_mut(width).for_each(|row| unit_length(row, *floor)))
            }
        }
    }

    fn matrix(&self, id: LayerId, weight: &Weight) -> ArcArray2<f32> {
        let decode = || matrix(self.model.layers[id].width, weight.floats()).into_shared();
        self.kept.as_ref().map_or_else(decode, |kept| kept[id].get_or_init(decode).clone())
    }
}

fn matrix(width: usize, elements: Vec<f32>) -> Array2<f32> {
    Array2::from_shape_vec((elements.len() / width, width), elements).expect("rows are whole")
}

/// Shares an operand that has fewer rows than its reader.
fn repeated(x: ArrayView2<f32>, rows: usize) -> CowArray<f32, Ix2> {
    if x.nrows() == rows {
        return x.into();
    }
    let mut repeated = Array2::zeros((rows, x.ncols()));
    for (r, mut row) in repeated.outer_iter_mut().enumerate() {
        row.assign(&x.row(r % x.nrows()));
    }
    repeated.into()
}

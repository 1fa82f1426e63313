//! One layer with its weights laid out, and what each kind computes.

use std::sync::Arc;

use itertools::izip;
use oneplan_layers::size::Size;
use oneplan_layers::weight::Weight;
use oneplan_layers::{Feed, Kind, Layer, LayerId, Operand, WeightUse};

use crate::numeric::product::strip_width;
use crate::numeric::{Arithmetic, Floats, Matrix, Rows, Tile, rows, vectorised};
use crate::{attention, formula};

pub struct Step {
    /// Its own weights are never read, and may lack their bytes.
    pub layer: Layer,
    pub operands: Vec<Operand>,
    /// About how many multiplications each element takes.
    pub work: Size,
    /// In the order of [`Kind::describe`].
    weights: Vec<Arc<Ready>>,
}

/// A weight, laid out for its use.
pub enum Ready {
    Matrix(Matrix),
    /// A call reads few of its rows, so it stays as the file has it.
    Table(Weight),
    Vector(Vec<f32>),
}

/// One thread's working memory, which grows to what its tasks need.
#[derive(Default)]
pub struct Scratch {
    floats: Floats,
    attention: attention::Scratch,
}

/// What a step reads besides its weights.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub feed: Feed<'a>,
    pub arithmetic: Arithmetic,
    pub result: &'a dyn Fn(LayerId) -> Rows<'a>,
    /// The operand of a map that the tile itself holds, and that `result` must not be asked for.
    pub in_tile: Option<LayerId>,
}

impl Ready {
    /// `block` is that of [`Weight::quantized`], for a matrix that is to stay in codes.
    pub fn new(usage: WeightUse, weight: &Weight, block: Option<[usize; 2]>) -> Self {
        match usage {
            WeightUse::Matrix => match block.and_then(|block| weight.quantized_in(block)) {
                Some(quantized) => Self::Matrix(Matrix::of_codes(&quantized)),
                None => Self::Matrix(Matrix::of(weight)),
            },
            WeightUse::Table => Self::Table(weight.clone()),
            WeightUse::Vector => Self::Vector(weight.floats()),
        }
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        match self {
            Self::Matrix(matrix) => matrix.size(),
            Self::Table(table) => table.stored().iter().map(|stored| stored.bytes.len()).sum(),
            Self::Vector(vector) => size_of_val(&vector[..]),
        }
    }

    pub fn vector(&self) -> &[f32] {
        let Self::Vector(vector) = self else { unreachable!("it is described as a vector") };
        vector
    }

    /// Copies a part of one row of a table.
    pub fn look_up(&self, row: usize, first_column: usize, y: &mut [f32]) {
        let Self::Table(table) = self else { unreachable!("it is described as a table") };
        let first = row * table.shape[1] + first_column;
        y.copy_from_slice(&table.floats_in(first..first + y.len()));
    }

    fn matrix(&self) -> &Matrix {
        let Self::Matrix(matrix) = self else { unreachable!("it is described as a matrix") };
        matrix
    }
}

impl Step {
    pub fn new(layer: Layer, weights: Vec<Arc<Ready>>) -> Self {
        let description = layer.kind.describe();
        let (operands, work) = (description.operands, description.work);
        Self { layer, operands, work, weights }
    }

    /// A tile's columns must start at a multiple of this, and end at one or with the row.
    pub fn grain(&self) -> usize {
        match &self.layer.kind {
            Kind::Linear { .. } => strip_width(),
            Kind::Attention(attention) => self.layer.width / attention.heads,
            _ => self.layer.width,
        }
    }

    /// Computes exactly what [`Kind`] documents. No element depends on the tile that it is in.
    pub fn compute(&self, given: Given, tile: &mut Tile, scratch: &mut Scratch) {
        let Given { feed, arithmetic, result, .. } = given;
        let optional = |index: usize| self.weights.get(index).map(|weight| weight.vector());
        match &self.layer.kind {
            Kind::Embed { ids, table: _ } => {
                let ids = feed.ids(ids, tile.rows().last().map_or(0, |last| last + 1));
                tile.fill_rows(|row, y| self.weights[0].look_up(ids[row], 0, y));
            }
            Kind::Map(map) => formula::apply(map, &self.weights, given, tile, &mut scratch.floats),
            Kind::Norm { x, gain: _, shift: _, epsilon } => {
                let (x, gain, shift) = (result(*x), self.weights[0].vector(), optional(1));
                tile.fill_rows(|row, y| normalise(x.row(row), gain, shift, *epsilon, y));
            }
            Kind::Linear { x, matrix: _, bias: _ } => {
                let matrix = self.weights[0].matrix();
                matrix.multiply(result(*x), optional(1), arithmetic, tile, &mut scratch.floats);
            }
            Kind::Attention(attention) => {
                attention::attend(attention, given, tile, &mut scratch.attention);
            }
            Kind::Mean { x, length, counted, floor } => {
                let (x, length) = (result(*x), length.at(feed.dims));
                tile.fill_rows(|run, y| {
                    mean(
                        feed.counted(counted.as_ref(), run, length).map(|row| x.row(row)),
                        *floor,
                        y,
                    );
                });
            }
            Kind::First { x, length } => {
                let (x, length) = (result(*x), length.at(feed.dims));
                tile.fill_rows(|run, y| y.copy_from_slice(x.row(run * length)));
            }
            Kind::Dot { a, b, scale } => {
                let (a, b) = (result(*a), result(*b));
                tile.fill_rows(|row, y| y[0] = scale * rows::dot(a.row(row), b.row(row)));
            }
            Kind::Softmax { x, length } => {
                softmax(result(*x), scratch.floats.room(length.at(feed.dims)), tile);
            }
            Kind::UnitLength { x, floor } => {
                let x = result(*x);
                tile.fill_rows(|row, y| {
                    let length = rows::dot(x.row(row), x.row(row)).sqrt().max(*floor);
                    izip!(y, x.row(row)).for_each(|(y, x)| *y = x / length);
                });
            }
        }
    }
}

fn normalise(x: &[f32], gain: &[f32], shift: Option<&[f32]>, epsilon: f32, y: &mut [f32]) {
    vectorised(
        #[inline(always)]
        || {
            let (mean, scale) = rows::mean_and_scale(x, epsilon);
            for (y, x, gain) in izip!(&mut *y, x, gain) {
                *y = (x - mean) * scale * gain;
            }
            for (y, shift) in y.iter_mut().zip(shift.unwrap_or_default()) {
                *y += shift;
            }
        },
    );
}

fn mean<'a>(rows: impl Iterator<Item = &'a [f32]>, floor: f32, y: &mut [f32]) {
    y.fill(0.0);
    let mut count = 0;
    for row in rows {
        izip!(&mut *y, row).for_each(|(y, x)| *y += x);
        count += 1;
    }
    let divisor = floor.max(count as f32);
    y.iter_mut().for_each(|y| *y /= divisor);
}

/// `run` is room for one run of elements, which may begin and end anywhere among the rows.
fn softmax(x: Rows, run: &mut [f32], tile: &mut Tile) {
    let (width, length, mut held) = (x.width(), run.len(), None);
    tile.fill_rows(|row, y| {
        for (element, y) in (row * width..).zip(y) {
            let first = element - element % length;
            if held.replace(first) != Some(first) {
                izip!(&mut *run, first..).for_each(|(to, at)| *to = x.row(at / width)[at % width]);
                attention::softmax(run);
            }
            *y = run[element - first];
        }
    });
}

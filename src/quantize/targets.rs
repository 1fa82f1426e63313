//! Finds the stored tensors behind a model's layers, and which way round each is used.

use std::collections::HashSet;

use itertools::Itertools;
use ndarray::{Array2, ArrayView2};
use oneplan_layers::tensor::{Dtype, Stored, Tensor};
use oneplan_layers::weight::Weight;
use oneplan_layers::{LayerId, Model, WeightUse};

use super::encoding::{Encoding, Packed, largest};
use crate::error::{Code, Quoted};
use crate::{Error, Result};

/// An f32 initializer that layers read.
#[derive(Debug)]
pub struct Target {
    pub stored: Stored,
    pub usage: WeightUse,
    /// The tensor as a matrix: its leading axes by its trailing ones.
    pub shape: [usize; 2],
    /// The axis of that matrix that a channel's weights run along. A product sums over it.
    pub depth_axis: usize,
    /// The first layer that multiplies by it, or else the first that reads it.
    pub first_reader: LayerId,
    /// The layer whose result it multiplies, if that is its only use outside a table.
    pub input: Option<LayerId>,
    largest: f32,
}

/// The targets among the initializers, in the order of their first readers.
pub fn find(model: &Model, initializers: &HashSet<String>) -> Result<Vec<Target>> {
    let mut reads = Vec::new();
    for (id, layer) in model.layers.iter().enumerate() {
        let input = layer.kind.operands().first().copied();
        for (usage, weight) in layer.kind.describe().weights {
            let read = Read { layer: id, input, usage, weight: weight.clone() };
            read.refuse_if_narrow()?;
            reads.push(read);
        }
    }
    let tensors =
        reads.iter().flat_map(|read| read.weight.stored()).unique_by(|stored| &stored.name);
    let is_target = |stored: &&Stored| {
        stored.dtype == Dtype::F32
            && stored.element_count() > 1
            && initializers.contains(&*stored.name)
    };
    let target = |stored: &Stored| {
        let names_it =
            |read: &&Read| read.weight.stored().iter().any(|own| own.name == stored.name);
        Target::new(stored, &reads.iter().filter(names_it).collect_vec())
    };
    Ok(tensors.filter(is_target).map(target).sorted_by_key(|target| target.first_reader).collect())
}

/// Each stored matrix that only repeats a stored table, turned over, and that table. Exporters
/// write tied weights so.
pub fn copies(model: &Model) -> Vec<[Stored; 2]> {
    let (mut matrices, mut tables) = (Vec::new(), Vec::new());
    for (usage, weight) in model.layers.iter().flat_map(|layer| layer.kind.describe().weights) {
        match usage {
            WeightUse::Matrix => matrices.extend(weight.stored()),
            WeightUse::Table => tables.extend(weight.stored()),
            WeightUse::Vector => {}
        }
    }
    let table_of = |matrix: &Stored| {
        let repeats = |table: &&&Stored| {
            [table.dtype, matrix.dtype] == [Dtype::F32; 2]
                && Weight::from((**table).clone()).is_transpose_of(&matrix.clone().into())
        };
        let is_table = tables.iter().any(|table| table.name == matrix.name);
        tables
            .iter()
            .find(repeats)
            .filter(|_| !is_table)
            .map(|&table| [matrix.clone(), table.clone()])
    };
    matrices.into_iter().unique_by(|matrix| &matrix.name).filter_map(table_of).collect()
}

/// One weight of one layer.
struct Read {
    layer: LayerId,
    input: Option<LayerId>,
    usage: WeightUse,
    weight: Weight,
}

impl Read {
    fn refuse_if_narrow(&self) -> Result<()> {
        let is_narrow = |stored: &&Stored| stored.dtype.bits() < 32 && stored.shape.len() > 1;
        let Some(narrow) = self.weight.stored().into_iter().find(is_narrow) else { return Ok(()) };
        let (name, bits) = (Quoted(&narrow.name), narrow.dtype.bits());
        Err(Error::refused(
            Code::PrecisionLoss,
            format!("it is already quantized: tensor {name} has {bits}-bit elements"),
            "quantize the original f32 model, since rounding twice loses more than rounding once",
        ))
    }

    /// Whether row `k` of this matrix comes from entry `k` along one axis of `stored`, taken as
    /// `shape`. It numbers those entries and follows the recipe, so any spelling will do.
    fn sums_over(&self, stored: &Stored, shape: [usize; 2], axis: usize) -> bool {
        if self.usage != WeightUse::Matrix || self.weight.shape[0] != shape[axis] {
            return false;
        }
        let mut line = [1, 1];
        line[axis] = shape[axis];
        let numbers = Tensor::floats(&line, (1..=shape[axis]).map(|k| k as f32).collect());
        let numbered = Weight::from(numbers.to_stored()).broadcast(&shape);
        let found = self.weight.substituted(&stored.name, &numbered).floats();
        let mut rows = found.chunks(self.weight.shape[1]);
        let first = rows.next().unwrap_or_default();
        rows.zip(2..).all(|(row, k)| {
            row.iter().zip(first).all(|(x, first)| (x / first - k as f32).abs() < 0.25)
        })
    }
}

impl Target {
    fn new(stored: &Stored, reads: &[&Read]) -> Self {
        let product = reads.iter().find(|read| read.usage == WeightUse::Matrix);
        let (count, first) = (stored.element_count(), product.unwrap_or(&reads[0]));
        let split = |at: usize| {
            [&stored.shape[..at], &stored.shape[at..]].map(|part| part.iter().product())
        };
        let rank = stored.shape.len();
        let mut layouts = (1..rank).rev().map(split).cartesian_product([0, 1]);
        let summed = layouts.find(|&(shape, axis)| first.sums_over(stored, shape, axis));
        let (shape, depth_axis) = summed.unwrap_or((split(rank - 1), 1));
        let is_alike = |read: &&Read| {
            read.usage == WeightUse::Table
                || read.layer == first.layer && read.usage == first.usage
                || read.input == first.input && read.sums_over(stored, shape, depth_axis)
        };
        // A factor of a matrix, such as a gain for each column, is no matrix itself.
        let is_line = first.usage != WeightUse::Table && summed.is_none() && shape.contains(&count);
        Self {
            stored: stored.clone(),
            usage: if is_line { WeightUse::Vector } else { reads[0].usage },
            shape,
            depth_axis,
            first_reader: first.layer,
            input: first.input.filter(|_| summed.is_some() && reads.iter().all(is_alike)),
            largest: largest(&Weight::from(stored.clone()).floats()),
        }
    }

    pub fn floats(&self) -> Vec<f32> {
        Weight::from(self.stored.clone()).floats()
    }

    /// The weights, with a column for each channel.
    pub fn matrix(&self) -> Array2<f32> {
        let matrix =
            Array2::from_shape_vec(self.shape, self.floats()).expect("the shape is the tensor's");
        if self.depth_axis == 0 { matrix } else { matrix.reversed_axes() }
    }

    /// Turns something that has a column for each channel the way that the file has it.
    pub fn as_stored<'a, T>(&self, matrix: ArrayView2<'a, T>) -> ArrayView2<'a, T> {
        if self.depth_axis == 0 { matrix } else { matrix.reversed_axes() }
    }

    pub fn blank(&self, encoding: Encoding) -> Packed {
        Packed::blank(encoding, self.matrix().view())
    }

    pub fn fits(&self, encoding: Encoding) -> bool {
        encoding.holds(self.largest)
    }

    /// Makes a model's layers read the packed tensor in place of this one.
    pub fn replace(&self, packed: &Packed, model: &mut Model) {
        let decoded = packed.decoded(self.matrix().view());
        let floats = self.as_stored(decoded.view()).iter().copied().collect();
        let replacement = Tensor::floats(&self.stored.shape, floats).to_stored().into();
        let layers = model.layers.iter_mut();
        for (_, weight) in layers.flat_map(|layer| layer.kind.describe_mut().weights) {
            *weight = weight.substituted(&self.stored.name, &replacement);
        }
    }
}

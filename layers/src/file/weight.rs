//! A weight in the file: the steps of its recipe in a flat list, each after its operands.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::scalar::{Binary, Unary};
use crate::tensor::{Dtype, Place, Stored};
use crate::weight::{Recipe, ViewAxis, Weight};

/// The shape and type of a result, and how it comes from the results before it.
type Step = (Vec<usize>, Dtype, Operation);

#[derive(Serialize, Deserialize)]
enum Operation {
    /// An index into the plan's files, and an offset.
    Read(usize, usize),
    Bytes(Vec<u8>),
    /// An offset, and the size and stride of each axis.
    View(usize, Vec<[usize; 2]>),
    Cast,
    Unary(Unary),
    Binary(Binary),
    Where,
    Gather,
}

impl Serialize for Weight {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut steps = Vec::new();
        list(self, &mut steps);
        steps.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Weight {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        follow(Vec::deserialize(deserializer)?)
            .ok_or_else(|| Error::custom("a weight lacks a step"))
    }
}

fn list(weight: &Weight, steps: &mut Vec<Step>) {
    weight.recipe.operands().into_iter().for_each(|operand| list(operand, steps));
    let operation = match &*weight.recipe {
        Recipe::Stored(Stored { place: Some(at), .. }) => Operation::Read(at.file, at.offset),
        Recipe::Stored(Stored { place: None, bytes, .. }) => Operation::Bytes(bytes.to_vec()),
        Recipe::View { source: _, offset, axes } => {
            Operation::View(*offset, axes.iter().map(|axis| [axis.size, axis.stride]).collect())
        }
        Recipe::Cast(_) => Operation::Cast,
        Recipe::Unary(op, _) => Operation::Unary(*op),
        Recipe::Binary(op, ..) => Operation::Binary(*op),
        Recipe::Where(..) => Operation::Where,
        Recipe::Gather { .. } => Operation::Gather,
    };
    steps.push((weight.shape.clone(), weight.dtype, operation));
}

fn follow(steps: Vec<Step>) -> Option<Weight> {
    let mut results = Vec::new();
    for (shape, dtype, operation) in steps {
        let stored = |bytes: Vec<u8>, place| {
            let (name, shape, bytes) = ("".into(), shape.clone(), bytes.into());
            Recipe::Stored(Stored { name, dtype, shape, bytes, place })
        };
        let recipe = match operation {
            Operation::Read(file, offset) => stored(Vec::new(), Some(Place { file, offset })),
            Operation::Bytes(bytes) => stored(bytes, None),
            Operation::View(offset, axes) => {
                let axes = axes.into_iter().map(|[size, stride]| ViewAxis { size, stride });
                Recipe::View { source: results.pop()?, offset, axes: axes.collect() }
            }
            Operation::Cast => Recipe::Cast(results.pop()?),
            Operation::Unary(op) => Recipe::Unary(op, results.pop()?),
            Operation::Binary(op) => last(&mut results).map(|[a, b]| Recipe::Binary(op, a, b))?,
            Operation::Where => last(&mut results).map(|[flag, a, b]| Recipe::Where(flag, a, b))?,
            Operation::Gather => {
                last(&mut results).map(|[table, indices]| Recipe::Gather { table, indices })?
            }
        };
        results.push(Weight::new(shape, dtype, recipe));
    }
    results.pop()
}

fn last<const N: usize>(results: &mut Vec<Weight>) -> Option<[Weight; N]> {
    results.split_off(results.len().checked_sub(N)?).try_into().ok()
}

//! What an operator is given, and how it fails.

use itertools::Itertools;
use oneplan_compute::numeric::Arithmetic;
use oneplan_layers::tensor::{Array, Tensor};

use crate::error::Code;
use crate::graph::{self, Node, limits};
use crate::{Error, Refusal};

pub type Outcome<T = Tensor> = Result<T, Fault>;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Invalid(String),
    #[error("a result of shape {shape:?} exceeds the limit of {room} elements")]
    TooLarge { shape: Vec<usize>, room: usize },
}

impl Fault {
    pub fn at(self, node: &Node) -> Error {
        let (code, remedy) = match self {
            Self::Invalid(_) => (
                Code::InvalidNode,
                "check that the inputs suit the model, and that ONNX Runtime runs it",
            ),
            Self::TooLarge { .. } => (Code::TooLarge, "use a smaller batch or shorter inputs"),
        };
        Refusal::new(code, format!("it cannot be evaluated: {self}"), remedy)
            .at(&node.origin)
            .into()
    }
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::Invalid(reason)
    }
}

/// Leaves an operator with a formatted reason unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(format!($($reason)+).into());
        }
    };
}
pub(super) use require;

/// Applies one generic expression to the array in a tensor, and keeps the tensor's type.
macro_rules! rearranged {
    ($tensor:expr, |$array:ident| $result:expr) => {
        match $tensor {
            Tensor::Float($array) => Tensor::Float($result),
            Tensor::Int($array, dtype) => Tensor::Int($result, dtype),
        }
    };
}
pub(super) use rearranged;

/// `f32` or `i64`.
pub trait Element: Copy + Default {
    fn array(tensor: Tensor) -> Outcome<Array<Self>>;
}

impl Element for f32 {
    fn array(tensor: Tensor) -> Outcome<Array<Self>> {
        match tensor {
            Tensor::Float(array) => Ok(array),
            Tensor::Int(_, dtype) => Err(format!("it needs floats, but is given {dtype:?}").into()),
        }
    }
}

impl Element for i64 {
    fn array(tensor: Tensor) -> Outcome<Array<Self>> {
        match tensor {
            Tensor::Int(array, _) => Ok(array),
            Tensor::Float(_) => Err("it needs integers, but is given floats".to_owned().into()),
        }
    }
}

/// The most elements that a result may have.
#[derive(Clone, Copy)]
pub struct Room(usize);

impl Room {
    /// The number of elements of a result that is about to be made.
    pub fn check(self, shape: &[usize]) -> Outcome<usize> {
        require!(shape.len() <= limits::RANK, "a result has more than {} axes", limits::RANK);
        limits::elements_within(shape, self.0)
            .ok_or_else(|| Fault::TooLarge { shape: shape.to_vec(), room: self.0 })
    }
}

pub struct Operands {
    tensors: Vec<Option<Tensor>>,
    pub room: Room,
    pub arithmetic: Arithmetic,
}

impl Operands {
    pub fn new(tensors: Vec<Option<Tensor>>, room: usize, arithmetic: Arithmetic) -> Self {
        Self { tensors, room: Room(room), arithmetic }
    }

    pub fn optional(&mut self, position: usize) -> Option<Tensor> {
        self.tensors.get_mut(position)?.take()
    }

    pub fn take(&mut self, position: usize) -> Outcome {
        Ok(self.optional(position).ok_or_else(|| format!("input {position} is missing"))?)
    }

    /// One or more.
    pub fn all(&mut self) -> Outcome<Vec<Tensor>> {
        (0..self.tensors.len().max(1)).map(|position| self.take(position)).collect()
    }

    pub fn array<T: Element>(&mut self, position: usize) -> Outcome<Array<T>> {
        T::array(self.take(position)?)
    }

    pub fn scalar<T: Element>(&mut self, position: usize) -> Outcome<T> {
        let array = self.array::<T>(position)?;
        let only = array.first().copied().filter(|_| array.len() == 1);
        Ok(only.ok_or_else(|| format!("input {position} is not a single number"))?)
    }

    pub fn is_given(&self, position: usize) -> bool {
        matches!(self.tensors.get(position), Some(Some(_)))
    }

    /// A list with at most one entry per axis.
    pub fn list(&mut self, position: usize) -> Outcome<Vec<i64>> {
        let array = self.array::<i64>(position)?;
        let most = limits::RANK;
        require!(
            array.ndim() <= 1 && array.len() <= most,
            "input {position} is not a list of up to {most}"
        );
        Ok(array.iter().copied().collect())
    }

    pub fn optional_list(&mut self, position: usize) -> Outcome<Option<Vec<i64>>> {
        self.is_given(position).then(|| self.list(position)).transpose()
    }
}

/// Numbers that stand for lengths.
pub fn sizes<'a>(values: impl IntoIterator<Item = &'a i64>) -> Outcome<Vec<usize>> {
    let size =
        |&value| usize::try_from(value).map_err(|_| format!("{value} is not a length").into());
    values.into_iter().map(size).collect()
}

/// Distinct axes, in the order given.
pub fn axes(listed: &[i64], rank: usize) -> Outcome<Vec<usize>> {
    let axes = listed.iter().map(|&axis| graph::axis(axis, rank));
    let axes = axes.collect::<Result<Vec<_>, _>>()?;
    require!(axes.iter().all_unique(), "the axes {listed:?} repeat");
    Ok(axes)
}

//! An ONNX model after reading: typed operators in topological order, free of opsets.

mod axes;
mod equation;
pub mod limits;
mod op;
mod prune;

use bytes::Bytes;
pub use oneplan_layers::Origin;
use oneplan_layers::tensor::{Dtype, Stored};

use crate::error::Quoted;
pub use axes::{Permutation, axis, slice_range, split_sizes};
pub use equation::Equation;
pub use op::{Op, Reduction};

/// An index into [`Graph::values`].
pub type ValueId = usize;
/// An index into [`Graph::nodes`].
pub type NodeId = usize;

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The model file, and then each external data file that it uses.
    pub files: Vec<File>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub values: Vec<Value>,
    /// The nodes that an output depends on, each after the nodes that it reads.
    pub nodes: Vec<Node>,
    /// Where this reading differs on purpose from ONNX Runtime's, in words for the user.
    pub notes: Vec<String>,
}

impl Graph {
    /// The name of each dynamic axis of each input.
    pub fn dynamic_axes(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().flat_map(|input| &input.shape).filter_map(|extent| match extent {
            Extent::Named(name) => Some(name.as_str()),
            Extent::Fixed(_) => None,
        })
    }

    pub fn constants(&self) -> impl Iterator<Item = &Stored> {
        self.values.iter().filter_map(|value| match value {
            Value::Constant(stored) => Some(stored),
            _ => None,
        })
    }
}

#[derive(Clone, Debug)]
pub struct File {
    /// Relative to the model's folder.
    pub path: String,
    pub bytes: Bytes,
    /// How many of them belong to no tensor, and are not zeros that pad one.
    pub stray_bytes: usize,
}

impl File {
    /// Fails if a copy of the file, or of its tensors, might publish something else than weights.
    pub fn accounted(&self) -> crate::Result<()> {
        match self.stray_bytes {
            0 => Ok(()),
            stray => Err(crate::Error::unreadable(
                format!(
                    "the external data file {} has {stray} bytes that the model does not account \
                     for, so it may be a private file, and nothing is copied from it",
                    Quoted(&self.path)
                ),
                "load the model with onnx.load, and save it into an empty folder",
            )),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<Extent>,
    pub value: ValueId,
}

/// The declared length of an input's axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    Fixed(usize),
    /// An axis that the model leaves unnamed is called `INPUT.AXIS`, as in `ids.1`.
    Named(String),
}

#[derive(Clone, Debug)]
pub struct Output {
    pub name: String,
    pub value: ValueId,
}

/// Where a value comes from.
#[derive(Clone, Debug)]
pub enum Value {
    /// An index into [`Graph::inputs`].
    Input(usize),
    /// An initializer, a Constant node or a former attribute.
    Constant(Stored),
    Result(NodeId),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    /// `None` is an optional input that is left out.
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<ValueId>,
    pub origin: Origin,
}

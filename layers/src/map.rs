//! Element-wise layers: one formula over the elements that share a row and a column.

use serde::{Deserialize, Serialize};

use crate::condition::Condition;
use crate::size::Size;
use crate::weight::Weight;

/// An index into [`Model::layers`](crate::Model::layers).
pub type LayerId = usize;

/// Activations, residual sums, positions, gates and masked fills are all this.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Map {
    pub formula: Formula,
    /// Layers of the map's own width.
    pub operands: Vec<LayerId>,
    pub weights: Vec<MapWeight>,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MapWeight {
    /// `vector[c]`.
    Vector(Weight),
    /// `table[r % period, c]`, for a table of `[at least period, width]`.
    Table { table: Weight, period: Size },
}

/// Its indices are into the lists of its [`Map`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Formula {
    Operand(usize),
    Weight(usize),
    /// 1 in the rows for which a condition holds, and 0 in the others.
    Holds(usize),
    /// It is finite.
    Number(f32),
    Apply(Function, Vec<Formula>),
}

/// Each has the meaning of the ONNX operator of its name. Truth is anything but 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Function {
    Add,
    Mul,
    Max,
    /// Condition, then, otherwise.
    Where,
    Erf,
    IsNaN,
    Reciprocal,
    Relu,
    Sigmoid,
    Softplus,
    Sqrt,
    Tanh,
}

impl Function {
    pub fn of<const N: usize>(self, arguments: [Formula; N]) -> Formula {
        Formula::Apply(self, arguments.into())
    }

    pub fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::Max)
    }
}

impl Map {
    /// A map with no weights and no conditions.
    pub fn new(formula: Formula, operands: impl Into<Vec<LayerId>>) -> Self {
        Self { formula, operands: operands.into(), weights: Vec::new(), conditions: Vec::new() }
    }

    /// The constant that it gives the rows that a condition leaves out, if it is such a map.
    pub fn filler(&self) -> Option<f32> {
        use Formula::{Apply, Holds, Number};
        let Apply(function, arguments) = &self.formula else { return None };
        match (function, &arguments[..]) {
            (Function::Where, [Holds(_), _, Number(filler)]) => Some(*filler),
            (Function::Mul, [_, Holds(_)] | [Holds(_), _]) => Some(0.0),
            _ => None,
        }
    }
}

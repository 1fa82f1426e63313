//! The expressions of the pattern language.

use std::fmt;

use oneplan_layers::Function;
use oneplan_layers::scalar::Unary;

use crate::tidy::Operation;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Literal(f64),
    /// Something that a match binds. While a file is being checked it may also be a definition.
    Slot(Slot),
    Apply(Function, Vec<Expr>),
    /// An operator that runs along an axis. A pick has its index as a second operand.
    Along(Runner, String, Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub name: String,
    pub axes: Vec<String>,
    pub class: Option<Class>,
}

/// What a slot accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The result of another layer.
    Tensor,
    Weight,
    Mask,
    /// An input of the model.
    Input,
    Number,
    /// Whatever is no mask and no number. Only a pattern that builds no layer may have one.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    Sum,
    Mean,
    Pick,
    Softmax,
    RunningSum,
}

pub const RUNNERS: [(&str, Runner); 5] = [
    ("sum", Runner::Sum),
    ("mean", Runner::Mean),
    ("pick", Runner::Pick),
    ("softmax", Runner::Softmax),
    ("cumsum", Runner::RunningSum),
];

/// Each function's name, meaning and number of operands.
pub const FUNCTIONS: [(&str, Function, usize); 9] = [
    ("where", Function::Where, 3),
    ("max", Function::Max, 2),
    ("erf", Function::Erf, 1),
    ("isnan", Function::IsNaN, 1),
    ("relu", Function::Relu, 1),
    ("sigmoid", Function::Sigmoid, 1),
    ("softplus", Function::Softplus, 1),
    ("sqrt", Function::Sqrt, 1),
    ("tanh", Function::Tanh, 1),
];

/// What the tidy graph calls a function.
pub fn operation_of(function: Function) -> Operation {
    match function {
        Function::Add => Operation::Add,
        Function::Mul => Operation::Mul,
        Function::Max => Operation::Max,
        Function::Where => Operation::Select,
        Function::Erf => Operation::Apply(Unary::Erf),
        Function::IsNaN => Operation::Apply(Unary::IsNaN),
        Function::Reciprocal => Operation::Apply(Unary::Reciprocal),
        Function::Relu => Operation::Apply(Unary::Relu),
        Function::Sigmoid => Operation::Apply(Unary::Sigmoid),
        Function::Softplus => Operation::Apply(Unary::Softplus),
        Function::Sqrt => Operation::Apply(Unary::Sqrt),
        Function::Tanh => Operation::Apply(Unary::Tanh),
    }
}

impl Expr {
    pub fn operands(&self) -> &[Self] {
        match self {
            Self::Literal(_) | Self::Slot(_) => &[],
            Self::Apply(_, operands) | Self::Along(_, _, operands) => operands,
        }
    }

    /// The operands of a product, however they are bracketed.
    pub fn factors(&self) -> Vec<&Self> {
        match self {
            Self::Apply(Function::Mul, operands) => {
                operands.iter().flat_map(Self::factors).collect()
            }
            _ => vec![self],
        }
    }

    /// The factors that are not numbers. Those may stand anywhere in the model's product.
    pub fn tensor_factors(&self) -> Vec<&Self> {
        self.factors().into_iter().filter(|factor| !factor.is_number()).collect()
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Literal(_)) || self.as_number_slot().is_some()
    }

    /// The number slot that it is or divides by, and whether it divides.
    pub fn as_number_slot(&self) -> Option<(&Slot, bool)> {
        match self {
            Self::Slot(slot) if slot.class == Some(Class::Number) => Some((slot, false)),
            Self::Apply(Function::Reciprocal, operands) => {
                operands[0].as_number_slot().map(|(slot, divides)| (slot, !divides))
            }
            _ => None,
        }
    }

    /// How many operators and slots a match of it accounts for. Numbers count for nothing.
    pub fn size(&self) -> usize {
        match self {
            _ if self.is_number() => 0,
            Self::Apply(Function::Mul, _) => {
                let sizes = self.tensor_factors().into_iter().map(|factor| 1 + factor.size());
                sizes.sum::<usize>().saturating_sub(1)
            }
            _ => 1 + self.operands().iter().map(Self::size).sum::<usize>(),
        }
    }

    pub fn slots(&self) -> Vec<&Slot> {
        match self {
            Self::Slot(slot) => vec![slot],
            _ => self.operands().iter().flat_map(Self::slots).collect(),
        }
    }
}

impl Runner {
    pub fn name(self) -> &'static str {
        RUNNERS.iter().find(|(_, runner)| *runner == self).map_or("", |(name, _)| name)
    }

    pub fn operation(self) -> Operation {
        match self {
            Self::Sum | Self::Mean => Operation::Sum,
            Self::Pick => Operation::Pick,
            Self::Softmax => Operation::Softmax,
            Self::RunningSum => Operation::RunningSum,
        }
    }
}

impl Slot {
    /// As in "the weight `matrix[k,c]`".
    pub fn described(&self) -> String {
        format!("the {:?} {self}", self.class.unwrap_or(Class::Tensor)).to_lowercase()
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.axes[..] {
            [] => write!(f, "`{}`", self.name),
            axes => write!(f, "`{}[{}]`", self.name, axes.join(",")),
        }
    }
}

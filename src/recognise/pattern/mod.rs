//! Patterns: the mathematics of each layer over named axes, loaded from `patterns/`.

mod check;
mod parse;

use std::fmt;
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use oneplan_layers::Function;
use oneplan_layers::scalar::Unary;

use crate::tidy::Operation;

#[derive(Debug)]
pub struct Pattern {
    pub name: String,
    /// The kind of layer that a match becomes.
    pub layer: String,
    pub rows: Vec<String>,
    /// The axes of the result: its rows and then its features.
    pub axes: Vec<String>,
    /// The result, written out once for each choice among the pattern's alternatives.
    pub forms: Vec<Expr>,
}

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    Sum,
    Mean,
    Pick,
    Softmax,
    RunningSum,
}

/// Why a pattern file does not load.
#[derive(Debug, thiserror::Error)]
#[error("{pattern}.pattern, line {line}: {fault}")]
pub struct PatternError {
    pub pattern: String,
    pub line: usize,
    pub fault: String,
}

const RUNNERS: [(&str, Runner); 5] = [
    ("sum", Runner::Sum),
    ("mean", Runner::Mean),
    ("pick", Runner::Pick),
    ("softmax", Runner::Softmax),
    ("cumsum", Runner::RunningSum),
];

/// Each function's name, meaning and number of operands.
const FUNCTIONS: [(&str, Function, usize); 9] = [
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

/// The patterns that are built into the compiler, in order of name.
pub fn built_in() -> &'static [Pattern] {
    static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/patterns");
    static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
        let load = |file: &include_dir::File| {
            let name = file.path().to_str()?.strip_suffix(".pattern")?;
            Some(
                Pattern::load(name, file.contents_utf8()?)
                    .unwrap_or_else(|error| panic!("{error}")),
            )
        };
        let mut patterns = Vec::from_iter(FILES.files().filter_map(load));
        patterns.sort_by(|a, b| a.name.cmp(&b.name));
        patterns
    });
    &PATTERNS
}

impl Pattern {
    /// Parses and checks the text of a pattern file.
    pub fn load(name: &str, text: &str) -> Result<Self, PatternError> {
        let error = |line, fault| PatternError { pattern: name.to_owned(), line, fault };
        let mut checker = check::Checker::default();
        let mut last = 1;
        for (number, line) in (1..).zip(text.lines()) {
            let code = line.split('#').next().unwrap_or_default().trim();
            if !code.is_empty() {
                last = number;
                let added = parse::line(code).and_then(|line| checker.add(line));
                added.map_err(|fault| error(number, fault))?;
            }
        }
        checker.finish(name).map_err(|fault| error(last, fault))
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

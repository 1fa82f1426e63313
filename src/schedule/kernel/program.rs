//! Straight-line code for one quad: the prologue or the epilogue of a kernel.

use oneplan_layers::Function;
use serde::Serialize;

use super::memory::{Amount, Input, Matrix, Tensor};

/// The result of an instruction, counted from 1.
pub type Register = usize;
/// What the kernel has in hand when the program starts, such as the sum of a product.
pub const ACCUMULATOR: Register = 0;

/// Its value is that of its last instruction, or the accumulator if it has none.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Program(Vec<Instruction>);

impl Program {
    pub fn push(&mut self, instruction: Instruction) -> Register {
        self.0.push(instruction);
        self.0.len()
    }

    /// Makes it leave zeros past the end of a row.
    pub fn trimmed(mut self, width: usize) -> Self {
        if !width.is_multiple_of(4) {
            self.push(Instruction::Trim { of: self.0.len(), width });
        }
        self
    }
}

impl From<Instruction> for Program {
    fn from(instruction: Instruction) -> Self {
        Self(vec![instruction])
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Instruction {
    Load {
        tensor: Tensor,
    },
    /// Finishes a split-K product, whose partial sums lie side by side in each row.
    SplitK {
        tensor: Tensor,
        parts: usize,
        quads: usize,
        bias: Matrix,
    },
    Vector {
        vector: Matrix,
    },
    LookUp {
        table: Matrix,
        entry: Entry,
    },
    Mean(Mean),
    /// Moves `heads` runs of `size` floats, which lie `from` apart there and `to` apart here.
    Heads {
        tensor: Tensor,
        heads: usize,
        size: usize,
        from: usize,
        to: usize,
    },
    /// The greatest of a run of elements, and the sum of their exponentials below it.
    SoftmaxStatistics {
        tensor: Tensor,
        width: usize,
        run: Amount,
    },
    Softmax {
        tensor: Tensor,
        width: usize,
        run: Amount,
        statistics: Tensor,
    },
    /// 1 or 0.
    Holds {
        condition: Condition,
    },
    Compute {
        expression: Expression,
    },
    /// Clears the floats past the row's end.
    Trim {
        of: Register,
        width: usize,
    },
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Expression {
    Register { register: Register },
    Number { value: f32 },
    Apply { function: Function, of: Vec<Expression> },
}

impl Expression {
    /// Sorts the registers of a sum or product, so that `a + b` and `b + a` share a kernel.
    pub fn apply(function: Function, mut of: Vec<Self>) -> Self {
        if let [Self::Register { register: a }, Self::Register { register: b }] = &of[..]
            && function.commutes()
            && a > b
        {
            of.reverse();
        }
        Self::Apply { function, of }
    }
}

impl From<Register> for Expression {
    fn from(register: Register) -> Self {
        Self::Register { register }
    }
}

/// The mean of the counted ones among the first `taken` rows of each run.
#[derive(Clone, Debug, Serialize)]
pub struct Mean {
    pub of: Program,
    pub run: Amount,
    pub taken: Amount,
    pub counted: Condition,
    pub floor: f32,
}

/// Which row of a table a row looks up.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    Input { input: Input },
    Position { period: Amount },
    Count { counted: Condition, run: Amount, offset: usize },
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Condition {
    Always { holds: bool },
    Equals { input: Input, value: i32 },
    Below { input: Input, value: i32 },
    Starts { period: Amount },
    If { test: Box<Condition>, then: Box<Condition>, otherwise: Box<Condition> },
}

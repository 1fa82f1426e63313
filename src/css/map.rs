//! A map's formula in `calc()`.

use oneplan_css::Expr;
use oneplan_layers::{Formula, Function};

/// What a formula's leaves are in the current row.
pub struct Leaves {
    pub operands: Vec<Vec<Expr>>,
    pub weights: Vec<Vec<Expr>>,
    pub flags: Vec<Expr>,
}

/// Such a formula spells each leaf once, so its leaves may be long expressions.
pub fn is_sum_or_choice(formula: &Formula) -> bool {
    let Formula::Apply(function, arguments) = formula else { return true };
    matches!(function, Function::Add | Function::Where) && arguments.iter().all(is_sum_or_choice)
}

impl Leaves {
    /// `None` if the formula asks whether a number is NaN.
    pub fn element(&self, formula: &Formula, column: usize) -> Option<Expr> {
        let (function, arguments) = match formula {
            Formula::Operand(index) => return Some(self.operands[*index][column].clone()),
            Formula::Weight(index) => return Some(self.weights[*index][column].clone()),
            Formula::Holds(index) => return Some(self.flags[*index].clone()),
            Formula::Number(number) => return Some((*number).into()),
            Formula::Apply(function, arguments) => (function, arguments),
        };
        let argument = |index: usize| self.element(&arguments[index], column);
        let x = argument(0)?;
        Some(match function {
            Function::Add => x + argument(1)?,
            Function::Mul => x * argument(1)?,
            Function::Max => x.max(argument(1)?),
            Function::Where => match arguments[0] {
                Formula::Holds(_) => x.select(argument(1)?, argument(2)?),
                _ => x.equals(0).select(argument(2)?, argument(1)?),
            },
            Function::Erf => x.erf(),
            Function::IsNaN => return None,
            Function::Reciprocal => Expr::from(1) / x,
            Function::Relu => x.max(0),
            Function::Sigmoid => x.sigmoid(),
            Function::Softplus => x.softplus(),
            Function::Sqrt => x.sqrt(),
            Function::Tanh => x.tanh(),
        })
    }
}

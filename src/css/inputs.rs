//! The model's inputs as the page knows them, and conditions on them.

use oneplan_css::Expr;
use oneplan_layers::{Condition, InputId, Test};

pub struct Inputs<'d> {
    pub elements: Vec<Vec<Expr>>,
    pub dims: &'d [usize],
}

impl Inputs<'_> {
    pub fn at(&self, input: InputId, row: usize) -> Expr {
        self.elements[input][row % self.elements[input].len()].clone()
    }

    pub fn holds(&self, condition: &Condition, row: usize) -> Expr {
        let (test, then, otherwise) = match condition {
            Condition::Always(answer) => return usize::from(*answer).into(),
            Condition::If { test, then, otherwise } => (test, then, otherwise),
        };
        let passes = match test {
            Test::Equals { input, value } => self.at(*input, row).equals(*value as f32),
            Test::Below { input, value } => self.at(*input, row).below(*value as f32),
            Test::Starts { period } => usize::from(row.is_multiple_of(period.at(self.dims))).into(),
        };
        passes.select(self.holds(then, row), self.holds(otherwise, row))
    }
}

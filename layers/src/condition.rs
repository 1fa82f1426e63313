//! What the inputs of a call decide about each row.

use serde::{Deserialize, Serialize};

use crate::size::Size;

/// An index into [`Model::inputs`](crate::Model::inputs).
pub type InputId = usize;

/// A yes or no for each row, as a decision tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    Always(bool),
    If { test: Test, then: Box<Condition>, otherwise: Box<Condition> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    /// `input[r] == value`.
    Equals { input: InputId, value: i32 },
    /// `input[r] < value`.
    Below { input: InputId, value: i32 },
    /// `r % period == 0`.
    Starts { period: Size },
}

impl From<Test> for Condition {
    fn from(test: Test) -> Self {
        Self::If { test, then: Self::Always(true).into(), otherwise: Self::Always(false).into() }
    }
}

impl Condition {
    pub fn tests(&self) -> Vec<&Test> {
        let Self::If { test, then, otherwise } = self else { return vec![] };
        [vec![test], then.tests(), otherwise.tests()].concat()
    }

    pub fn inputs(&self) -> Vec<InputId> {
        let input = |test: &Test| match *test {
            Test::Equals { input, .. } | Test::Below { input, .. } => Some(input),
            Test::Starts { .. } => None,
        };
        self.tests().into_iter().filter_map(input).collect()
    }

    pub(crate) fn periods_mut(&mut self) -> Vec<&mut Size> {
        let Self::If { test, then, otherwise } = self else { return vec![] };
        let own = if let Test::Starts { period } = test { Some(period) } else { None };
        own.into_iter().chain(then.periods_mut()).chain(otherwise.periods_mut()).collect()
    }
}

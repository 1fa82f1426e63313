//! From the truth tables of the algebra to the conditions of layers.

use itertools::Itertools;

use crate::layers::{self, Condition, InputId};
use crate::size::Size;
use crate::tidy::Test;

/// A number for each row: the entry whose index has bit `i` set if test `i` holds there.
#[derive(Clone, Debug, PartialEq)]
pub struct MaskTable {
    pub tests: Vec<RowTest>,
    pub entries: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowTest {
    Passes { input: InputId, test: Test, is_shared: bool },
    Starts { period: Size },
}

impl MaskTable {
    /// Holds in the rows whose entry is `wanted`.
    pub fn equals(&self, wanted: f32) -> Condition {
        decision(&self.tests, &self.entries, wanted)
    }

    /// The entry of all the rows whose entry is not `usual`, if they have the same one.
    pub fn other_than(&self, usual: f32) -> Option<f32> {
        self.entries.iter().copied().filter(|&entry| entry != usual).all_equal_value().ok()
    }
}

fn decision(tests: &[RowTest], entries: &[f32], wanted: f32) -> Condition {
    let Some((test, rest)) = tests.split_last() else {
        return Condition::Always(entries[0] == wanted);
    };
    let (failing, passing) = entries.split_at(entries.len() / 2);
    let [then, otherwise] = [passing, failing].map(|half| Box::new(decision(rest, half, wanted)));
    let test = match *test {
        _ if then == otherwise => return *then,
        RowTest::Starts { ref period } => layers::Test::Starts { period: period.clone() },
        RowTest::Passes { input, test, .. } => match test {
            Test::Equals(value) => layers::Test::Equals { input, value },
            Test::Below(value) => layers::Test::Below { input, value },
            Test::IsSet => layers::Test::Equals { input, value: 1 },
        },
    };
    Condition::If { test, then, otherwise }
}

/// Whether a condition holds for the first of every `period` rows, whatever the inputs are.
pub fn holds_at_start(condition: &Condition, period: &Size) -> bool {
    match condition {
        Condition::Always(holds) => *holds,
        Condition::If { test, then, otherwise } => {
            let is_start = *test == layers::Test::Starts { period: period.clone() };
            holds_at_start(then, period) && (is_start || holds_at_start(otherwise, period))
        }
    }
}

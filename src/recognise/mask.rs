//! From the truth tables of the algebra to the conditions of layers.

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::{self as layers, Condition, InputId};

use crate::tidy::Test;

/// A number for each row: the entry whose index has bit `i` set if test `i` holds there.
#[derive(Clone, Debug, PartialEq)]
pub struct MaskTable {
    pub tests: Vec<RowTest>,
    pub entries: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowTest {
    Passes {
        input: InputId,
        test: Test,
        is_shared: bool,
    },
    Starts {
        period: Size,
    },
    /// The key's place is at most the query's.
    Causal,
}

impl MaskTable {
    /// Holds in the rows whose entry is `wanted`. Fails if that depends on more than the row.
    pub fn equals(&self, wanted: f32) -> Result<Condition, String> {
        decision(&self.tests, &self.entries, wanted)
    }

    /// Takes out the causal test, if every entry for which it fails is `hidden`.
    pub fn take_causal(&mut self, hidden: f32) -> bool {
        let Some(bit) = self.tests.iter().position(|test| *test == RowTest::Causal) else {
            return false;
        };
        let entries = |outcome| {
            self.entries
                .iter()
                .enumerate()
                .filter(move |(at, _)| at >> bit & 1 == outcome)
                .map(|(_, &entry)| entry)
        };
        let hides_all = entries(0).all(|entry| entry == hidden);
        if hides_all {
            self.entries = entries(1).collect();
            self.tests.remove(bit);
        }
        hides_all
    }

    /// The entry of all the rows whose entry is not `usual`, if they have the same one.
    pub fn other_than(&self, usual: f32) -> Option<f32> {
        self.entries.iter().copied().filter(|&entry| entry != usual).all_equal_value().ok()
    }
}

fn decision(tests: &[RowTest], entries: &[f32], wanted: f32) -> Result<Condition, String> {
    let Some((test, rest)) = tests.split_last() else {
        return Ok(Condition::Always(entries[0] == wanted));
    };
    let (failing, passing) = entries.split_at(entries.len() / 2);
    let [then, otherwise] =
        [passing, failing].map(|half| decision(rest, half, wanted).map(Box::new));
    let (then, otherwise) = (then?, otherwise?);
    let test = match *test {
        _ if then == otherwise => return Ok(*then),
        RowTest::Causal => return Err("the mask orders positions, but is not causal".into()),
        RowTest::Starts { ref period } => layers::Test::Starts { period: period.clone() },
        RowTest::Passes { input, test, .. } => match test {
            Test::Equals(value) => layers::Test::Equals { input, value },
            Test::Below(value) => layers::Test::Below { input, value },
        },
    };
    Ok(Condition::If { test, then, otherwise })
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

//! What the inputs of one call say about each row.

use crate::condition::{Condition, InputId, Test};
use crate::model::Ids;

/// The size of each dimension, and the elements of each input.
#[derive(Clone, Copy)]
pub struct Feed<'a> {
    pub dims: &'a [usize],
    pub inputs: &'a [Vec<i32>],
}

impl<'a> Feed<'a> {
    pub fn holds(self, condition: &Condition, row: usize) -> bool {
        match condition {
            Condition::Always(answer) => *answer,
            Condition::If { test, then, otherwise } => {
                self.holds(if self.passes(test, row) { then } else { otherwise }, row)
            }
        }
    }

    /// The rows of one run for which a condition holds, or all of them if there is none.
    pub fn counted(
        self,
        condition: Option<&'a Condition>,
        run: usize,
        length: usize,
    ) -> impl Iterator<Item = usize> {
        let counts = move |&row: &usize| condition.is_none_or(|it| self.holds(it, row));
        (run * length..(run + 1) * length).filter(counts)
    }

    /// The table entry that each row looks up.
    pub fn ids(self, ids: &Ids, rows: usize) -> Vec<usize> {
        match ids {
            Ids::Input(input) => (0..rows).map(|row| self.input(*input, row) as usize).collect(),
            Ids::Count { counted, length, offset } => {
                let length = length.at(self.dims);
                let number = |count: &mut usize, row: usize| {
                    let counts = usize::from(self.holds(counted, row));
                    *count = counts + if row.is_multiple_of(length) { 0 } else { *count };
                    Some(offset + counts * *count)
                };
                (0..rows).scan(0, number).collect()
            }
        }
    }

    fn passes(self, test: &Test, row: usize) -> bool {
        match test {
            Test::Equals { input, value } => self.input(*input, row) == *value,
            Test::Below { input, value } => self.input(*input, row) < *value,
            Test::Starts { period } => row.is_multiple_of(period.at(self.dims)),
        }
    }

    fn input(self, input: InputId, row: usize) -> i32 {
        let elements = &self.inputs[input];
        elements[row % elements.len()]
    }
}

//! What tidying assumes of the values of inputs.
//!
//! An assumption is recorded here as it is made, apart from the terms that rest on it, so that no
//! simplification of those terms can lose it. Runtimes enforce the ranges that result.

use std::collections::{BTreeMap, BTreeSet};

use oneplan_layers::tensor::Dtype;

use super::trouble::{Tidied, Trouble};

#[derive(Debug, Default)]
pub struct Ranges {
    /// For each input that is looked up, the fewest entries of any of its tables.
    entries: BTreeMap<usize, usize>,
    /// The inputs that are taken to be 0 or 1.
    flags: BTreeSet<usize>,
}

impl Ranges {
    /// The least and the greatest value for which the algebra equals the graph.
    pub fn of(&self, input: usize, dtype: Dtype) -> [i32; 2] {
        let bits = dtype.bits().min(32) - usize::from(dtype.is_signed_integer());
        let greatest = i32::try_from((1_i64 << bits) - 1).unwrap_or(i32::MAX);
        let is_flag = dtype == Dtype::Bool || self.flags.contains(&input);
        match self.entries.get(&input).copied().or(is_flag.then_some(2)) {
            Some(count) => [0, i32::try_from(count - 1).map_or(greatest, |n| n.min(greatest))],
            None if dtype.is_signed_integer() => [-greatest - 1, greatest],
            None => [0, greatest],
        }
    }

    /// Assumes that an input stays inside a table of this many entries.
    pub(super) fn assume_ids(&mut self, input: usize, entries: usize) -> Tidied<()> {
        let fewest = self.entries.entry(input).or_insert(entries);
        *fewest = entries.min(*fewest);
        match self.flags.contains(&input) && *fewest > 2 {
            true => Err(Trouble::IdsTakenForFlags),
            false => Ok(()),
        }
    }

    /// Assumes that an input runs from 0 to the number returned: its last id, or else 1.
    pub(super) fn assume_greatest(&mut self, input: usize, dtype: Dtype) -> i32 {
        if !self.entries.contains_key(&input) {
            self.flags.insert(input);
        }
        self.of(input, dtype)[1]
    }

    /// A fresh start that knows which inputs are ids.
    pub(super) fn restarted(self) -> Self {
        Self { entries: self.entries, flags: BTreeSet::new() }
    }
}

//! Where a kernel finds the call's inputs, and what it asks of them.

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::{self as layers, Ids, InputId, Test};

use super::state::Lowering;
use crate::schedule::kernel::{Amount, Argument, Condition, Entry, Input};

impl Lowering<'_, '_> {
    fn input(&self, id: InputId, rows: &Size) -> Input {
        let sizes: Vec<Size> =
            self.model.inputs.iter().map(|input| input.shape.iter().product()).collect();
        let wrap = (sizes[id] != *rows).then(|| (&sizes[id]).into());
        Input { id: Argument::Input(id), at: start(&sizes, id), wrap }
    }

    pub fn entry(&self, ids: &Ids, rows: &Size) -> Entry {
        match ids {
            Ids::Input(id) => Entry::Input { input: self.input(*id, rows) },
            Ids::Count { counted, length, offset } => {
                let counted = self.condition(counted, rows);
                Entry::Count { counted, run: length.into(), offset: *offset }
            }
        }
    }

    pub fn condition(&self, condition: &layers::Condition, rows: &Size) -> Condition {
        let (test, then, otherwise) = match condition {
            layers::Condition::Always(holds) => return Condition::Always { holds: *holds },
            layers::Condition::If { test, then, otherwise } => (test, then, otherwise),
        };
        let test = match *test {
            Test::Equals { input, value } => {
                Condition::Equals { input: self.input(input, rows), value }
            }
            Test::Below { input, value } => {
                Condition::Below { input: self.input(input, rows), value }
            }
            Test::Starts { ref period } => Condition::Starts { period: period.into() },
        };
        let [then, otherwise] = [then, otherwise].map(|branch| self.condition(branch, rows).into());
        Condition::If { test: test.into(), then, otherwise }
    }
}

/// The sum of the sizes before `index`. It has the same terms for every index, some of them
/// zero, so that the readers of different inputs can share a kernel.
pub fn start(sizes: &[Size], index: usize) -> Vec<Amount> {
    let term = |dims: &[usize]| {
        let earlier = sizes[..index].iter().filter(|size| size.dims() == dims);
        Amount { factor: earlier.map(Size::factor).sum::<usize>().into(), dims: dims.to_vec() }
    };
    sizes[..sizes.len() - 1].iter().map(Size::dims).unique().map(term).collect()
}

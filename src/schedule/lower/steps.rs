//! Spells the layers that need no workgroup as steps on one quad.

use super::{Lowering, State, quotient};
use crate::error::Result;
use crate::layers::{self, Kind, LayerId};
use crate::schedule::kernel::{Condition, Entry, Formula, Sink, Step};
use crate::size::Size;

impl Lowering<'_, '_> {
    /// The steps to an operand: its own if nothing else reads it, and else one load.
    pub fn operand(&mut self, id: LayerId, rows: &Size) -> Vec<Step> {
        if self.is_private(id, rows) { self.steps(id) } else { self.load(id, rows) }
    }

    /// Like [`Self::operand`], in steps that can follow others to add it.
    pub fn terms(&mut self, id: LayerId, rows: &Size) -> Vec<Step> {
        let steps = self.operand(id, rows);
        if steps.iter().all(Step::is_term) { steps } else { self.load(id, rows) }
    }

    fn load(&mut self, id: LayerId, rows: &Size) -> Vec<Step> {
        vec![Step::add(self.stored(id, rows))]
    }

    /// The steps that compute a layer.
    pub fn steps(&mut self, id: LayerId) -> Vec<Step> {
        let layer = &self.model.layers[id];
        let rows = &layer.rows;
        match &self.states[id] {
            State::Open => {}
            State::Unfinished(steps) => return steps.clone(),
            State::Stored(_) | State::Fused => return self.load(id, rows),
        }
        let (mut steps, last) = match &layer.kind {
            Kind::Embed { ids, table } => {
                let (table, entry) = (self.packer.table(table), self.entry(ids, rows));
                (Vec::new(), Step::AddEntry { table, entry })
            }
            Kind::AddPositions { x, table, period } => {
                let entry = Entry::Position { period: period.into() };
                (self.operand(*x, rows), Step::AddEntry { table: self.packer.table(table), entry })
            }
            Kind::Add { a, b } => return [self.operand(*a, rows), self.terms(*b, rows)].concat(),
            Kind::Activation { x, formula } => (self.operand(*x, rows), apply(formula)),
            Kind::Fill { x, kept, value } => {
                let kept = self.condition(kept, rows);
                (self.operand(*x, rows), Step::Fill { kept, value: *value })
            }
            Kind::Mean { x, length, counted, floor } => {
                let all = Condition::Always { holds: true };
                let counted = counted.as_ref().map_or(all, |c| self.condition(c, &(rows * length)));
                let (of, run) = (self.pooled(*x, &(rows * length)), length.into());
                (
                    Vec::new(),
                    Step::AddMean { of, run, taken: length.into(), counted, floor: *floor },
                )
            }
            Kind::First { x, length } => {
                let (of, run) = (self.pooled(*x, &(rows * length)), length.into());
                let (taken, counted) = ((&Size::ONE).into(), Condition::Always { holds: true });
                (Vec::new(), Step::AddMean { of, run, taken, counted, floor: 1.0 })
            }
            _ => return self.load(id, rows),
        };
        steps.push(last);
        steps
    }

    /// The steps inside a mean's loop, which must not hold another.
    fn pooled(&mut self, id: LayerId, rows: &Size) -> Vec<Step> {
        let steps = self.operand(id, rows);
        let is_nested = steps.iter().any(|step| matches!(step, Step::AddMean { .. }));
        if is_nested { self.load(id, rows) } else { steps }
    }

    /// One job finds each run's peak and total, and leaves the division to the reader.
    pub fn softmax(&mut self, id: LayerId, x: LayerId, length: &Size) -> Result<()> {
        let layer = &self.model.layers[id];
        let (tensor, width) = (self.stored(x, &layer.rows), layer.width);
        let runs = quotient(&(&layer.rows * &width.into()), length)?;
        let (write, peaks) = self.tensor(&runs, 1);
        let peak = Step::AddPeak { tensor: tensor.clone(), width, run: length.into() };
        self.write_steps(vec![peak], &runs, 4, Sink::Scratch { tensor: write });
        let softmax = Step::AddSoftmax { tensor, width, run: length.into(), peaks };
        self.states[id] = State::Unfinished(vec![softmax]);
        Ok(())
    }
}

pub fn apply(formula: &layers::Formula) -> Step {
    Step::Apply { formula: spelled(formula) }
}

fn spelled(formula: &layers::Formula) -> Formula {
    let infix =
        |operator, a, b| Formula::Infix { operator, a: spelled(a).into(), b: spelled(b).into() };
    match formula {
        layers::Formula::X => Formula::X,
        layers::Formula::Number(value) => Formula::Number { value: *value },
        layers::Formula::Add(a, b) => infix('+', a, b),
        layers::Formula::Mul(a, b) => infix('*', a, b),
        layers::Formula::Apply(function, of) => Formula::Call {
            function: format!("{function:?}").to_lowercase(),
            of: spelled(of).into(),
        },
    }
}

/// Makes the steps leave zeros past the end of a row.
pub fn trimmed(mut steps: Vec<Step>, width: usize) -> Vec<Step> {
    steps.extend((!width.is_multiple_of(4)).then_some(Step::Trim { width }));
    steps
}

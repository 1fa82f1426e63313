//! Spells the layers that need no workgroup as steps on one quad.

use oneplan_layers::size::Size;
use oneplan_layers::{self as layers, Kind, LayerId};

use super::{Lowering, State, quotient};
use crate::error::Result;
use crate::schedule::job::Grid;
use crate::schedule::kernel::{Condition, Entry, Formula, Kernel, Mean, Sink, Step, quads};
use crate::schedule::probe::Loop;
use crate::schedule::tiles::MeanTile;

impl Lowering<'_, '_> {
    /// The steps to an operand: its own if nothing else reads it, and else one load.
    pub fn operand(&mut self, id: LayerId, rows: &Size) -> Vec<Step> {
        if self.is_private(id, rows) { self.steps(id) } else { self.load(id, rows) }
    }

    /// Like [`Self::operand`], in steps that can follow others to add it.
    pub fn terms(&mut self, id: LayerId, rows: &Size) -> Vec<Step> {
        let steps = self.operand(id, rows);
        if steps.iter().all(Step::is_term) { steps } else { self.save(id, steps) }
    }

    /// Gives a layer's steps a job of their own after all, and returns the load of their result.
    fn save(&mut self, id: LayerId, steps: Vec<Step>) -> Vec<Step> {
        let (layer, tensor) = (&self.model.layers[id], self.room_for(id));
        self.write_steps(
            trimmed(steps, layer.width),
            &layer.rows,
            layer.width,
            Sink::Scratch { tensor },
        );
        self.load(id, &layer.rows)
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
                (Vec::new(), self.mean(*x, rows, [length, length], counted.as_ref(), *floor))
            }
            Kind::First { x, length } => {
                (Vec::new(), self.mean(*x, rows, [length, &Size::ONE], None, 1.0))
            }
            _ => return self.load(id, rows),
        };
        steps.push(last);
        steps
    }

    /// The mean of the first `taken` rows of each of `runs` runs of `x`.
    fn mean(
        &mut self,
        x: LayerId,
        runs: &Size,
        [run, taken]: [&Size; 2],
        counted: Option<&layers::Condition>,
        floor: f32,
    ) -> Step {
        let (rows, width) = (runs * run, self.model.layers[x].width);
        let mut of = self.operand(x, &rows);
        if of.iter().any(|step| matches!(step, Step::AddMean(_))) {
            of = self.save(x, of);
        }
        let counted =
            counted.map_or(Condition::Always { holds: true }, |c| self.condition(c, &rows));
        let mean = Mean { of, run: run.into(), taken: taken.into(), counted, floor };
        let Some(tile) = MeanTile::choose(self.capacity.most(taken)) else {
            return Step::AddMean(mean);
        };
        self.lowered.loops.push(Loop { run: taken.clone(), turn: tile.splits });
        let quads = quads(width);
        let (out, means) = self.tensor(runs, quads);
        let grid = Grid::over_rows(quads.div_ceil(tile.span), runs, 1);
        self.push(&Kernel::Mean { mean, runs: runs.into(), quads, tile, out }, grid);
        Step::add(means)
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

//! Spells the layers that need no workgroup as instructions on one quad.

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::{Formula, Kind, LayerId, Map, MapWeight};

use super::state::Lowering;
use crate::schedule::fuse::Source;
use crate::schedule::job::{Grid, Job};
use crate::schedule::kernel::{
    ACCUMULATOR, Condition, Entry, Expression, Instruction, Kernel, Mean, Program, Register,
};
use crate::schedule::probe::Loop;
use crate::schedule::tiles::{MeanTile, quads};

impl Lowering<'_, '_> {
    /// The program for a reader that expects `rows` rows.
    pub fn program(&mut self, source: &Source, rows: &Size) -> Program {
        let mut program = Program::default();
        self.append(source, rows, &mut program);
        program.trimmed(self.model.layers[source.layer()].width)
    }

    fn append(&mut self, source: &Source, rows: &Size, program: &mut Program) -> Register {
        let instruction = match source {
            Source::Accumulator(_) => return ACCUMULATOR,
            Source::Stored(id) => Instruction::Load { tensor: self.read(*id, rows) },
            Source::Unfinished(id) => self.unfinished[id].clone(),
            Source::Inline(id, sources) => self.inline(*id, sources, program),
        };
        program.push(instruction)
    }

    /// Appends the operands of a layer that reads them row by row.
    pub fn append_all(
        &mut self,
        id: LayerId,
        of: &[Source],
        program: &mut Program,
    ) -> Vec<Register> {
        let rows = &self.model.layers[id].rows;
        of.iter().map(|source| self.append(source, rows, program)).collect()
    }

    /// The instruction that ends a layer, after any that it appends.
    fn inline(&mut self, id: LayerId, sources: &[Source], program: &mut Program) -> Instruction {
        let layer = &self.model.layers[id];
        match &layer.kind {
            Kind::Embed { ids, table } => Instruction::LookUp {
                table: self.packer.table(table),
                entry: self.entry(ids, &layer.rows),
            },
            Kind::Map(map) => {
                let operands = self.append_all(id, sources, program);
                self.map(id, map, operands, program)
            }
            Kind::Mean { .. } | Kind::First { .. } => {
                Instruction::Mean(self.mean(id, &sources[0]).0)
            }
            Kind::Norm { .. }
            | Kind::Linear { .. }
            | Kind::Attention(_)
            | Kind::Dot { .. }
            | Kind::Softmax { .. }
            | Kind::UnitLength { .. } => unreachable!("fusion gives layer {id} a workgroup"),
        }
    }

    fn map(
        &mut self,
        id: LayerId,
        map: &Map,
        operands: Vec<Register>,
        program: &mut Program,
    ) -> Instruction {
        let layer = &self.model.layers[id];
        let weight = |(place, weight): (usize, &MapWeight)| match weight {
            MapWeight::Vector(vector) => Instruction::Vector {
                vector: self.packer.vector((id, place), &[(Some(vector), layer.width)]),
            },
            MapWeight::Table { table, period } => Instruction::LookUp {
                table: self.packer.table(table),
                entry: Entry::Position { period: period.into() },
            },
        };
        let weights = map.weights.iter().enumerate().map(weight);
        let weights = weights.map(|instruction| program.push(instruction)).collect();
        let flag = |condition| {
            program.push(Instruction::Holds { condition: self.condition(condition, &layer.rows) })
        };
        let flags = map.conditions.iter().map(flag).collect();
        Instruction::Compute { expression: Leaves { operands, weights, flags }.spell(&map.formula) }
    }

    /// A pooling layer as a mean, and how many rows of each run that takes.
    fn mean(&mut self, id: LayerId, source: &Source) -> (Mean, Size) {
        let (run, taken, counted, floor) = match &self.model.layers[id].kind {
            Kind::Mean { length, counted, floor, .. } => (length, length, counted.as_ref(), *floor),
            Kind::First { length, .. } => (length, &Size::ONE, None, 1.0),
            _ => unreachable!("layer {id} does not pool"),
        };
        let rows = &self.model.layers[id].rows * run;
        let counted =
            counted.map_or(Condition::Always { holds: true }, |it| self.condition(it, &rows));
        let of = self.program(source, &rows);
        (Mean { of, run: run.into(), taken: taken.into(), counted, floor }, taken.clone())
    }

    pub fn long_mean(&mut self, id: LayerId, source: &Source, tile: MeanTile) -> Job {
        let (layer, (mean, taken)) = (&self.model.layers[id], self.mean(id, source));
        self.loops.push(Loop { run: taken, turn: tile.splits });
        let (runs, quads) = (&layer.rows, quads(layer.width));
        let kernel = Kernel::Mean { mean, runs: runs.into(), quads, tile, out: self.room_for(id) };
        Job::new(&kernel, Grid::over_rows(quads.div_ceil(tile.span), runs, 1))
    }
}

/// The registers that a formula's leaves stand for.
struct Leaves {
    operands: Vec<Register>,
    weights: Vec<Register>,
    flags: Vec<Register>,
}

impl Leaves {
    fn spell(&self, formula: &Formula) -> Expression {
        match formula {
            Formula::Operand(index) => self.operands[*index].into(),
            Formula::Weight(index) => self.weights[*index].into(),
            Formula::Holds(index) => self.flags[*index].into(),
            Formula::Number(value) => Expression::Number { value: *value },
            Formula::Apply(function, of) => {
                Expression::apply(*function, of.iter().map(|part| self.spell(part)).collect_vec())
            }
        }
    }
}

//! Jobs on whole rows, with no matrix.

use oneplan_layers::size::Size;
use oneplan_layers::{Function, Kind, LayerId};

use super::inputs::start;
use super::state::Lowering;
use crate::schedule::fuse::{Destination, RowReduction, Source};
use crate::schedule::job::{Grid, Job};
use crate::schedule::kernel::{
    Expression, Instruction, Kernel, Norm, Program, Prologue, Reduction, Sink, Tensor,
};
use crate::schedule::tiles::{RowTile, quads};

impl Lowering<'_, '_> {
    pub fn rows(
        &mut self,
        reduction: Option<&RowReduction>,
        value: &Source,
        destination: Destination,
    ) -> Job {
        let (id, width) = (value.layer(), self.model.layers[value.layer()].width);
        let sizes = self.model.outputs.iter().map(|output| output.shape.iter().product());
        let sizes: Vec<Size> = sizes.collect();
        let rows = match destination {
            Destination::Scratch => self.model.layers[id].rows.clone(),
            Destination::Output(index) => {
                sizes[index].divided_by(&width.into()).expect("fusion has checked its rows")
            }
        };
        let value = self.program(value, &rows);
        let (prologue, epilogue) = match reduction {
            Some(reduction) => (self.reduced(reduction), value),
            None => (self.plain(value, &rows, width), Program::default()),
        };
        let sink = match destination {
            Destination::Scratch => Sink::Scratch { tensor: self.room_for(id) },
            Destination::Output(index) => Sink::Result { at: start(&sizes, index), width },
        };
        job(prologue, epilogue, sink, &rows)
    }

    /// A job that writes the value of one instruction, and the tensor that then holds it.
    pub fn write(&mut self, value: Instruction, rows: &Size, quads: usize) -> (Job, Tensor) {
        let (write, read) = self.tensor(rows, quads);
        let prologue = self.plain(value.into(), rows, 4 * quads);
        (job(prologue, Program::default(), Sink::Scratch { tensor: write }, rows), read)
    }

    fn plain(&self, source: Program, rows: &Size, width: usize) -> Prologue {
        let tile = RowTile::alone(quads(width), self.capacity.usual(rows));
        Prologue { rows: rows.into(), width, tile, source, save: None, reduction: None }
    }

    fn reduced(&mut self, &RowReduction { layer: id, ref sources }: &RowReduction) -> Prologue {
        let (layer, mut source) = (&self.model.layers[id], Program::default());
        let operands = self.append_all(id, sources, &mut source);
        let reduction = match layer.kind {
            Kind::Norm { .. } => Reduction::Norm(self.norm(id, false).into()),
            Kind::UnitLength { floor, .. } => Reduction::UnitLength { floor },
            Kind::Dot { scale, .. } => {
                let factors = operands.into_iter().map(Expression::from).collect();
                let expression = Expression::apply(Function::Mul, factors);
                source.push(Instruction::Compute { expression });
                Reduction::Sum { scale }
            }
            Kind::Embed { .. }
            | Kind::Map(_)
            | Kind::Linear { .. }
            | Kind::Attention(_)
            | Kind::Mean { .. }
            | Kind::First { .. }
            | Kind::Softmax { .. } => unreachable!("layer {id} does not reduce a row"),
        };
        let width = self.model.layers[sources[0].layer()].width;
        let plain = self.plain(source.trimmed(width), &layer.rows, width);
        // A row too long for workgroup memory waits for its sums in scratch.
        let save = (!plain.tile.is_staged).then(|| self.tensor(&layer.rows, quads(width)).0);
        Prologue { save, reduction: Some(reduction), ..plain }
    }

    pub fn norm(&mut self, id: LayerId, is_saved: bool) -> Norm {
        let layer = &self.model.layers[id];
        let Kind::Norm { gain, shift, epsilon, .. } = &layer.kind else {
            unreachable!("layer {id} is no norm")
        };
        let gain = self.packer.vector((id, 0), &[(Some(gain), layer.width)]);
        let shift = self.packer.vector((id, 1), &[(shift.as_ref(), layer.width)]);
        Norm { gain, shift, epsilon: *epsilon, save: is_saved.then(|| self.room_for(id)) }
    }

    pub fn softmax_statistics(&mut self, id: LayerId) -> Job {
        let layer = &self.model.layers[id];
        let Kind::Softmax { x, length } = &layer.kind else {
            unreachable!("layer {id} is no softmax")
        };
        let (tensor, width) = (self.read(*x, &layer.rows), layer.width);
        let runs = (&layer.rows * &width.into()).divided_by(length);
        let runs = runs.expect("fusion has checked that runs are whole");
        let first_pass =
            Instruction::SoftmaxStatistics { tensor: tensor.clone(), width, run: length.into() };
        let (job, statistics) = self.write(first_pass, &runs, 1);
        let second_pass = Instruction::Softmax { tensor, width, run: length.into(), statistics };
        self.unfinished.insert(id, second_pass);
        job
    }
}

fn job(prologue: Prologue, epilogue: Program, sink: Sink, rows: &Size) -> Job {
    let grid = Grid::over_rows(1, rows, prologue.tile.rows);
    Job::new(&Kernel::Rows { prologue, epilogue, sink }, grid)
}

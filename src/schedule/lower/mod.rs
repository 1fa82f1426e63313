//! Fuses layers into jobs.
//!
//! Only matrix products, attention and outputs get a job by right. Every other layer is computed
//! inside the job that first reads it, which also saves it if there are further readers.

mod attention;
mod inputs;
mod linear;
mod live;
mod rows;
mod steps;

use oneplan_layers::size::Size;
use oneplan_layers::{Kind, LayerId, Model};

use super::capacity::Capacity;
use super::job::{Grid, Job};
use super::kernel::{Kernel, Sink, Slot, Step, Tensor, quads};
use super::pack::Packer;
use super::probe::Loop;
use crate::error::{Error, Result};

/// The most layers that are computed in line, which bounds the size of a kernel.
const MOST_INLINED: usize = 8;

pub struct Lowered {
    /// Each follows the jobs whose tensors it reads.
    pub jobs: Vec<Job>,
    /// The size in quads of each scratch tensor.
    pub tensors: Vec<usize>,
    /// The loops that take several rows at a turn.
    pub loops: Vec<Loop>,
}

/// Where a layer's value is to be had.
#[derive(Clone)]
enum State {
    /// No job computes it yet.
    Open,
    Stored(Tensor),
    /// A job has computed it up to these last steps, which its reader takes.
    Unfinished(Vec<Step>),
    /// It never leaves the job that computes it.
    Fused,
}

struct Lowering<'a, 'm> {
    model: &'m Model,
    capacity: &'a Capacity<'m>,
    packer: &'a mut Packer,
    /// The layers that read each layer, with `None` for an output.
    readers: Vec<Vec<Option<LayerId>>>,
    live: Vec<Option<live::Live>>,
    states: Vec<State>,
    lowered: Lowered,
}

pub fn lower<'m>(
    model: &'m Model,
    capacity: &Capacity<'m>,
    packer: &mut Packer,
) -> Result<Lowered> {
    let mut readers = vec![Vec::new(); model.layers.len()];
    for (id, layer) in model.layers.iter().enumerate() {
        layer.kind.operands().into_iter().for_each(|operand| readers[operand].push(Some(id)));
    }
    model.outputs.iter().for_each(|output| readers[output.layer].push(None));
    let live = live::live_rows(model, &readers);
    let states = vec![State::Open; model.layers.len()];
    let lowered = Lowered { jobs: Vec::new(), tensors: Vec::new(), loops: Vec::new() };
    let mut lowering = Lowering { model, capacity, packer, readers, live, states, lowered };

    for (id, layer) in model.layers.iter().enumerate() {
        match &layer.kind {
            _ if !lowering.is_open(id) => {}
            Kind::Linear { x, .. } => lowering.linear(id, *x),
            Kind::Attention(attention) => lowering.attention(id, attention)?,
            Kind::Softmax { x, length } => lowering.softmax(id, *x, length)?,
            _ if lowering.inlined(id) > MOST_INLINED => _ = lowering.stored(id, &layer.rows),
            _ => {}
        }
    }
    lowering.outputs()?;
    Ok(lowering.lowered)
}

impl Lowering<'_, '_> {
    fn outputs(&mut self) -> Result<()> {
        let outputs = &self.model.outputs;
        let sizes: Vec<Size> = outputs.iter().map(|output| output.shape.iter().product()).collect();
        for (index, output) in outputs.iter().enumerate() {
            let width = self.model.layers[output.layer].width;
            let rows = quotient(&sizes[index], &width.into())?;
            let sink = Sink::Result { at: inputs::start(&sizes, index), width };
            if self.is_private(output.layer, &rows) {
                self.write_layer(output.layer, sink);
            } else {
                let source = vec![Step::add(self.stored(output.layer, &rows))];
                self.write_steps(source, &rows, width, sink);
            }
        }
        Ok(())
    }

    fn is_open(&self, id: LayerId) -> bool {
        matches!(self.states[id], State::Open)
    }

    fn is_stored(&self, id: LayerId) -> bool {
        matches!(self.states[id], State::Stored(_))
    }

    /// Whether the one reader of a layer, which expects `rows` rows, may compute it for itself.
    fn is_private(&self, id: LayerId, rows: &Size) -> bool {
        self.readers[id].len() == 1 && !self.is_stored(id) && self.model.layers[id].rows == *rows
    }

    /// The one reader of a layer, if it reads row by row and no job computes it yet.
    fn follower(&self, id: LayerId) -> Option<LayerId> {
        let [Some(reader)] = self.readers[id][..] else { return None };
        let same_rows = self.model.layers[reader].rows == self.model.layers[id].rows;
        (same_rows && self.is_open(reader)).then_some(reader)
    }

    /// How many layers a job would compute in line to get this one.
    fn inlined(&self, id: LayerId) -> usize {
        let operands = self.model.layers[id].kind.operands().into_iter();
        1 + operands.filter(|&x| self.is_open(x)).map(|x| self.inlined(x)).sum::<usize>()
    }

    /// A new scratch tensor, as its writer and as its readers see it.
    fn tensor(&mut self, rows: &Size, quads: usize) -> (Tensor, Tensor) {
        let tensor = self.lowered.tensors.len();
        self.lowered.tensors.push(self.capacity.most(rows).saturating_mul(quads));
        let view = |at| Tensor { at, pitch: quads.into(), wrap: None };
        (view(Slot::Write(tensor)), view(Slot::Read { tensor, column: 0 }))
    }

    /// Makes room for a layer, which the caller must write.
    fn room_for(&mut self, id: LayerId) -> Tensor {
        let layer = &self.model.layers[id];
        let (write, read) = self.tensor(&layer.rows, quads(layer.width));
        self.states[id] = State::Stored(read);
        write
    }

    /// A layer in scratch memory, for a reader that expects `rows` rows.
    fn stored(&mut self, id: LayerId, rows: &Size) -> Tensor {
        let layer = &self.model.layers[id];
        let tensor = match &self.states[id] {
            State::Stored(tensor) => tensor.clone(),
            _ => {
                let (write, read) = self.tensor(&layer.rows, quads(layer.width));
                self.write_layer(id, Sink::Scratch { tensor: write });
                self.states[id] = State::Stored(read.clone());
                read
            }
        };
        Tensor { wrap: (layer.rows != *rows).then(|| (&layer.rows).into()), ..tensor }
    }

    fn push(&mut self, kernel: &Kernel, grid: Grid) {
        self.lowered.jobs.push(Job::new(kernel, grid));
    }
}

fn quotient(size: &Size, divisor: &Size) -> Result<Size> {
    size.divided_by(divisor).ok_or_else(|| {
        Error::refused(
            "a tensor does not split into whole rows at every size of its dynamic axes",
            "export the model with those axes fixed",
        )
    })
}

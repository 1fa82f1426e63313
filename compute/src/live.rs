//! Which rows of each layer a call has to compute.
//!
//! Padding that is hidden from every query and left out of every mean reaches no output. Nor is
//! a kept result computed again while the inputs that it depends on stay the same.

use oneplan_layers::{Access, Feed, LayerId};

use crate::attention::Sight;
use crate::program::Program;

#[derive(Default)]
pub struct Live {
    layers: Vec<LiveRows>,
    sight: Sight,
}

#[derive(Clone, Default)]
struct LiveRows {
    /// For each row, whether an output or a live row reads it.
    read: Vec<bool>,
    /// For each row of a kept result, whether memory has it. Empty if it has none.
    held: Vec<bool>,
    due: Vec<usize>,
}

impl Live {
    /// The rows to compute, in order.
    pub fn rows(&self, layer: LayerId) -> &[usize] {
        &self.layers[layer].due
    }

    /// `is_stale` says whether a layer's result from the last call no longer holds.
    pub fn find(&mut self, program: &Program, feed: Feed, is_stale: impl Fn(LayerId) -> bool) {
        self.layers.resize(program.steps.len(), LiveRows::default());
        for (live, step) in self.layers.iter_mut().zip(&program.steps) {
            live.read.clear();
            live.read.resize(step.layer.rows.at(feed.dims), false);
        }
        program.outputs.iter().for_each(|output| self.layers[output.layer].read.fill(true));

        for (id, step) in program.steps.iter().enumerate().rev() {
            let (earlier, [live, ..]) = self.layers.split_at_mut(id) else { unreachable!() };
            if is_stale(id) || !program.homes[id].is_kept {
                live.held.clear();
            }
            live.settle();
            for operand in step.operands.iter().filter(|_| !live.due.is_empty()) {
                let read = &mut earlier[operand.layer].read;
                mark(&operand.access, &live.due, feed, &mut self.sight, read);
            }
        }
    }
}

impl LiveRows {
    fn settle(&mut self) {
        let Self { read, held, due } = self;
        due.clear();
        if held.is_empty() || read.iter().zip(&*held).any(|(read, held)| read > held) {
            due.extend((0..read.len()).filter(|&row| read[row]));
            held.clone_from(read);
        }
    }
}

/// Marks the rows of an operand that go into these rows of its reader.
fn mark(access: &Access, rows: &[usize], feed: Feed, sight: &mut Sight, read: &mut [bool]) {
    let count = read.len();
    let mut mark = |row: usize| read[if row < count { row } else { row % count }] = true;
    match access {
        Access::OwnRow => rows.iter().copied().for_each(mark),
        Access::First { length } => rows.iter().for_each(|run| mark(run * length.at(feed.dims))),
        Access::Summed { length, counted } => {
            let run = |&run| feed.counted(counted.as_ref(), run, length.at(feed.dims));
            rows.iter().flat_map(run).for_each(mark);
        }
        Access::Keys(run) | Access::Values(run) => {
            let (queries, keys) = (run.queries.at(feed.dims), run.keys.at(feed.dims));
            for asking in rows.chunk_by(|a, b| a / queries == b / queries) {
                sight.find(run.mask.as_ref(), feed, asking[0] / queries, keys);
                sight.rows.iter().copied().for_each(&mut mark);
            }
        }
        Access::Elements => read.fill(true),
    }
}

//! Takes one call at a time through a program, on any number of threads.
//!
//! A call's tasks are numbered in the order of their steps. A thread claims the next number, and
//! waits until every task of the earlier waves has finished. Those are all claimed, by threads
//! that wait only for still earlier ones, so it does not matter how many threads come or when.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use oneplan_layers::file::Error;
use oneplan_layers::size::Size;
use oneplan_layers::{Dim, Feed, Input, LayerId};

use crate::live::Live;
use crate::numeric::{Arithmetic, Floats, Rows, Tile};
use crate::program::Program;
use crate::step::{Given, Scratch};
use crate::tasks::Tiling;

/// A wave lasts microseconds, far less than a sleeping thread takes to wake.
const SPINS: usize = 1 << 12;

pub struct Runner {
    program: Arc<Program>,
    dims: Vec<usize>,
    inputs: Vec<Vec<i32>>,
    live: Live,
    /// For each step, its tiles and the numbers of their tasks.
    tasks: Vec<(Tiling, Range<usize>)>,
    slots: Vec<Range<usize>>,
    memory: Floats,
    /// The start of `memory`, through which threads write their tiles.
    base: AtomicPtr<f32>,
    claimed: Counter,
    finished: Counter,
}

/// On a cache line of its own, since waiting threads keep reading one of the two.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

impl Runner {
    pub fn new(program: Arc<Program>) -> Self {
        let (dims, inputs, live, tasks, slots, memory, base, claimed, finished) =
            Default::default();
        Self { program, dims, inputs, live, tasks, slots, memory, base, claimed, finished }
    }

    /// The bytes that hold the layers' results.
    pub fn scratch_bytes(&self) -> usize {
        size_of_val(&self.memory[..])
    }

    /// Begins a call, in tasks that suit so many threads, and says how many of them it has work
    /// for. `words` holds every input, end to end.
    pub fn start(&mut self, dims: &[usize], words: &[i32], threads: usize) -> Result<usize, Error> {
        let is_like_last = self.is_finished() && self.dims == dims;
        // Until this call is under way, nothing may run and nothing counts as computed.
        self.tasks.clear();
        self.dims.clear();
        let changed = self.take_inputs(dims, words)?;
        let (program, feed) = (&*self.program, Feed { dims, inputs: &self.inputs });
        self.live
            .find(program, feed, |id| !is_like_last || program.homes[id].sources & changed != 0);
        if !is_like_last {
            self.lay_out(dims);
        }

        let (mut end, mut widest) = (0, 1);
        for (id, step) in self.program.steps.iter().enumerate() {
            let rows =
                if self.program.homes[id].is_epilogue { 0 } else { self.live.rows(id).len() };
            let tiling = Tiling::new(step, dims, rows, threads);
            self.tasks.push((tiling, end..end + tiling.count()));
            (end, widest) = (end + tiling.count(), widest.max(tiling.count()));
        }
        (self.claimed, self.finished) = Default::default();
        self.dims.extend(dims);
        Ok(threads.min(widest))
    }

    /// Does one task, and says whether there was one left to claim.
    pub fn advance(&self, scratch: &mut Scratch) -> bool {
        let task = self.claimed.0.fetch_add(1, Ordering::Relaxed);
        let id = self.tasks.partition_point(|(_, numbers)| numbers.end <= task);
        let Some((tiling, numbers)) = self.tasks.get(id) else { return false };
        self.wait_for(self.tasks[self.program.homes[id].wave].1.start);
        let _counted = Finish(&self.finished);

        let (step, (rows, columns)) = (&self.program.steps[id], tiling.tile(task - numbers.start));
        let (rows, pitch) = (&self.live.rows(id)[rows], pitch(step.layer.width));
        // SAFETY: the earlier waves have finished, and the later ones wait for this task. In this
        // wave, only this step's tasks use this slot, and their tiles do not overlap.
        let mut tile = unsafe { Tile::of_shared(self.slot(id), pitch, rows, columns) };
        // SAFETY: an operand that is not in the tile is of an earlier wave, and keeps its slot
        // until this wave is over.
        let result = &|operand| unsafe { self.result(operand) };
        let feed = Feed { dims: &self.dims, inputs: &self.inputs };
        let given = Given { feed, arithmetic: Arithmetic::Fast, result, in_tile: None };
        step.compute(given, &mut tile, scratch);
        let later = self.program.steps.iter().zip(&self.program.homes).skip(id + 1);
        for (before, (map, _)) in (id..).zip(later.take_while(|(_, home)| home.is_epilogue)) {
            map.compute(Given { in_tile: Some(before), ..given }, &mut tile, scratch);
        }
        true
    }

    /// Appends the elements of every output.
    ///
    /// # Panics
    ///
    /// If the call has tasks left.
    pub fn outputs(&mut self, elements: &mut Vec<f32>) {
        assert!(self.is_finished(), "the call has finished");
        for output in &self.program.outputs {
            // SAFETY: the runner is borrowed exclusively, so no task is running.
            let result = unsafe { self.result(output.layer) };
            let count = output.shape.iter().product::<Size>().at(&self.dims);
            (0..count / result.width()).for_each(|row| elements.extend(result.row(row)));
        }
    }

    fn is_finished(&mut self) -> bool {
        let finished = *self.finished.0.get_mut();
        self.tasks.last().is_some_and(|(_, numbers)| numbers.end == finished)
    }

    /// Gives a bit for each input that differs from the last call's.
    fn take_inputs(&mut self, dims: &[usize], mut words: &[i32]) -> Result<u32, Error> {
        let Program { dims: bounds, inputs, .. } = &*self.program;
        let is_within = |(size, dim): (&usize, &Dim)| (1..=dim.max).contains(size);
        if dims.len() != bounds.len() || !dims.iter().zip(bounds).all(is_within) {
            return Err(Error::OtherModel);
        }
        self.inputs.resize(inputs.len(), Vec::new());
        let mut changed = 0;
        for (index, (Input { shape, range, .. }, held)) in
            inputs.iter().zip(&mut self.inputs).enumerate()
        {
            let own = words.split_off(..shape.iter().product::<Size>().at(dims));
            let own = own.filter(|own| own.iter().all(|word| (range[0]..=range[1]).contains(word)));
            let own = own.ok_or(Error::OtherModel)?;
            changed |= u32::from(held != own) << index;
            own.clone_into(held);
        }
        Ok(changed)
    }

    fn lay_out(&mut self, dims: &[usize]) {
        self.slots.clear();
        let mut end = 0_usize;
        for (step, home) in self.program.steps.iter().zip(&self.program.homes) {
            // The layers of one slot have one shape, and slots are numbered as they are first used.
            if home.slot == self.slots.len() {
                let size = step.layer.rows.at(dims).saturating_mul(pitch(step.layer.width));
                self.slots.push(end..end.saturating_add(size));
                end = end.saturating_add(size);
            }
        }
        self.base = self.memory.room(end).as_mut_ptr().into();
    }

    fn wait_for(&self, finished: usize) {
        let mut spins = 0;
        while self.finished.0.load(Ordering::Acquire) < finished {
            spins += 1;
            if spins < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
    }

    fn slot(&self, layer: LayerId) -> *mut [f32] {
        let slot = &self.slots[self.program.homes[layer].slot];
        let first = self.base.load(Ordering::Relaxed).wrapping_add(slot.start);
        std::ptr::slice_from_raw_parts_mut(first, slot.len())
    }

    /// # Safety
    ///
    /// No task may write the layer's slot while the result lives.
    unsafe fn result(&self, layer: LayerId) -> Rows<'_> {
        let width = self.program.steps[layer].layer.width;
        // SAFETY: a slot lies within `memory`, and the caller rules out writers.
        Rows::new(unsafe { &*self.slot(layer) }, pitch(width), width)
    }
}

/// Counts a task as finished even if it panics, so that no other thread waits for ever.
struct Finish<'a>(&'a Counter);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Ordering::Release);
    }
}

/// Rows start on cache lines, and an odd number of lines apart, or they would evict each other.
fn pitch(width: usize) -> usize {
    (width.div_ceil(Floats::LINE) | 1) * Floats::LINE
}

//! One variant's buffers and dispatches, ready to replay.

use oneplan_format::{CALL_BUFFER, Call, Count, HEADER_WORDS, RESULT_BUFFER, Variant};
use wgpu::BufferUsages;

use super::kernels::{BoundDispatch, Kernels, record_pass};
use super::{State, load};
use crate::Wait;
use crate::{Gpu, Result};

pub(crate) struct Built {
    gpu: Gpu,
    call: wgpu::Buffer,
    result: wgpu::Buffer,
    /// Absent while a call uses it, so that a failed or cancelled call leaves nothing behind.
    next: Option<Next>,
    dispatches: Vec<BoundDispatch>,
    repeated: Vec<BoundDispatch>,
    turns: Count,
    submits: Option<Count>,
}

/// The last call's read-back buffer, and its commands once more for a next call like it.
struct Next {
    read_back: wgpu::Buffer,
    dims: Vec<u32>,
    changed: u32,
    /// Absent if the plan has state, since the next call may be another session's.
    commands: Option<Vec<wgpu::CommandBuffer>>,
}

impl Built {
    pub(crate) fn new(
        gpu: &Gpu,
        kernels: &Kernels,
        shared: &[wgpu::Buffer],
        variant: &Variant,
    ) -> Result<Self> {
        let own = gpu.guarded(|| load::allocate(gpu, &variant.buffers))?;
        let buffers = [&own[..2], shared, &own[2..]].concat();
        let dispatches = kernels.bind(&variant.dispatches, &buffers)?;
        let (repeated, turns) = match &variant.repeat {
            Some(repeat) => (kernels.bind(&repeat.dispatches, &buffers)?, repeat.times.clone()),
            None => (Vec::new(), Count::Fixed(0)),
        };
        let (call, result) = (own[CALL_BUFFER].clone(), own[RESULT_BUFFER].clone());
        Ok(Self {
            gpu: gpu.clone(),
            call,
            result,
            next: None,
            dispatches,
            repeated,
            turns,
            submits: variant.submits.clone(),
        })
    }

    pub(crate) fn write(&self, call: &Call, changed: u32) {
        let mut words = vec![0; HEADER_WORDS];
        words[..call.dims.len()].copy_from_slice(&call.dims);
        words[HEADER_WORDS - 1] = changed;
        call.inputs.iter().for_each(|input| words.extend_from_slice(bytemuck::cast_slice(input)));
        self.gpu.queue.write_buffer(&self.call, 0, bytemuck::cast_slice(&words));
    }

    /// Every dispatch of a call, in order.
    pub(crate) fn sequence(&self, dims: &[u32]) -> Vec<&BoundDispatch> {
        let turns = (0..self.turns.at(dims)).flat_map(|_| &self.repeated);
        self.dispatches.iter().chain(turns).collect()
    }

    /// Records the dispatches that must run, as a pass for each submit, and then lets `finish` add
    /// to the last.
    pub(crate) fn record(
        &self,
        dims: &[u32],
        changed: u32,
        state: &State,
        finish: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Vec<wgpu::CommandBuffer> {
        let submits = self.submits.as_ref().map_or(1, |count| count.at(dims).max(1));
        let is_due = |bound: &&BoundDispatch| bound.when.is_none_or(|when| when & changed != 0);
        let pass = |dispatches: &[&BoundDispatch]| {
            let due = dispatches.iter().copied().filter(is_due);
            record_pass(&self.gpu, due, dims, state, &Default::default())
        };
        let sequence = self.sequence(dims);
        let shares = sequence.chunks((sequence.len() / submits as usize).max(1));
        let mut encoders = Vec::from_iter(shares.map(pass));
        let mut last = encoders.pop().unwrap_or_else(|| pass(&[]));
        finish(&mut last);
        encoders.into_iter().chain([last]).map(wgpu::CommandEncoder::finish).collect()
    }

    pub(crate) fn submit(&self, commands: Vec<wgpu::CommandBuffer>) {
        commands.into_iter().for_each(|commands| _ = self.gpu.queue.submit([commands]));
    }

    /// One write, the submits, and one read-back of `words` words.
    pub(crate) async fn play(
        &mut self,
        call: &Call,
        changed: u32,
        words: usize,
        state: &State,
        wait: Wait,
    ) -> Result<Vec<f32>> {
        let (gpu, prepared) = (&self.gpu, self.next.take());
        let record = |read_back: &wgpu::Buffer| {
            self.record(&call.dims, changed, state, |encoder| {
                encoder.copy_buffer_to_buffer(&self.result, 0, read_back, 0, 4 * words as u64);
            })
        };
        let next = gpu.guarded(|| {
            let read_back = match &prepared {
                Some(prepared) => prepared.read_back.clone(),
                None => {
                    gpu.buffer(self.result.size(), BufferUsages::MAP_READ | BufferUsages::COPY_DST)
                }
            };
            let fitting = prepared.filter(|next| next.dims == call.dims && next.changed == changed);
            self.write(call, changed);
            let ready = fitting.and_then(|next| next.commands);
            self.submit(ready.unwrap_or_else(|| record(&read_back)));
            // The host would only wait now, so recording ahead costs nothing.
            let commands = state.bindings.is_none().then(|| record(&read_back));
            Next { commands, read_back, dims: call.dims.clone(), changed }
        })?;
        let result = gpu.read(&next.read_back, words, wait).await?;
        self.next = Some(next);
        Ok(result)
    }
}

//! One variant's buffers and dispatches, ready to replay.

use oneplan_format::{CALL_BUFFER, Call, HEADER_WORDS, RESULT_BUFFER, Variant};
use wgpu::BufferUsages;

use crate::gpu::Wait;
use crate::kernels::{Kernels, Step};
use crate::{Gpu, Result, load};

pub(crate) struct Built {
    gpu: Gpu,
    call: wgpu::Buffer,
    result: wgpu::Buffer,
    /// Absent while a call uses it, so that a failed or cancelled call leaves nothing behind.
    read_back: Option<wgpu::Buffer>,
    pub(crate) steps: Vec<Step>,
}

impl Built {
    pub(crate) fn new(
        gpu: &Gpu,
        kernels: &Kernels,
        shared: &[wgpu::Buffer],
        variant: &Variant,
    ) -> Result<Self> {
        let own = gpu.guarded(|| load::allocate(gpu, &variant.buffers))?;
        let steps = kernels.bind(&variant.dispatches, &[&own[..2], shared, &own[2..]].concat())?;
        let (call, result) = (own[CALL_BUFFER].clone(), own[RESULT_BUFFER].clone());
        Ok(Self { gpu: gpu.clone(), call, result, read_back: None, steps })
    }

    /// Writes the call buffer, and returns the dispatches that must run.
    pub(crate) fn write(&self, call: &Call, changed: u32) -> impl Iterator<Item = &Step> {
        let mut words = vec![0; HEADER_WORDS];
        words[..call.dims.len()].copy_from_slice(&call.dims);
        words[HEADER_WORDS - 1] = changed;
        call.inputs.iter().for_each(|input| words.extend_from_slice(bytemuck::cast_slice(input)));
        self.gpu.queue.write_buffer(&self.call, 0, bytemuck::cast_slice(&words));
        self.steps.iter().filter(move |step| step.when.is_none_or(|when| when & changed != 0))
    }

    /// Writes the call buffer and records the call as one pass.
    pub(crate) fn record(
        &self,
        call: &Call,
        changed: u32,
        pass: &wgpu::ComputePassDescriptor,
    ) -> wgpu::CommandEncoder {
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(pass);
        self.write(call, changed).for_each(|step| step.record(&mut pass, &call.dims));
        drop(pass);
        encoder
    }

    /// One write, one pass, one submit and one read-back of `words` words.
    pub(crate) async fn play(
        &mut self,
        call: &Call,
        changed: u32,
        words: usize,
        wait: Wait,
    ) -> Result<Vec<f32>> {
        let (gpu, read_back) = (&self.gpu, self.read_back.take());
        let read_back = gpu.guarded(|| {
            let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
            let read_back = read_back.unwrap_or_else(|| gpu.buffer(self.result.size(), usage));
            let mut encoder = self.record(call, changed, &Default::default());
            encoder.copy_buffer_to_buffer(&self.result, 0, &read_back, 0, 4 * words as u64);
            gpu.queue.submit([encoder.finish()]);
            read_back
        })?;
        let result = gpu.read(&read_back, words, wait).await?;
        self.read_back = Some(read_back);
        Ok(result)
    }
}

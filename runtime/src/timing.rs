//! Measures calls by the GPU's own clock.

use std::time::Duration;

use oneplan_format::Call;
use wgpu::{BufferUsages, ComputePassDescriptor, QuerySet};

use crate::gpu::Wait;
use crate::variant::Built;
use crate::{Error, Gpu, Player, Result};

impl Player {
    /// The GPU time of a call, with every input counted as changed.
    ///
    /// It is [`Error::Unsupported`] without timestamp queries, or if no variant holds the batch.
    pub fn time(&mut self, call: &Call) -> Result<Duration> {
        let (gpu, built, changed) = self.prepare(call)?;
        let times = measure(&gpu, 1, |queries| built.record(call, changed, &timed(queries, 0)))?;
        Ok(times[0])
    }

    /// Like [`Player::time`] for each dispatch, in the order of the variant that holds the call.
    pub fn profile(&mut self, call: &Call) -> Result<Vec<Duration>> {
        let (gpu, built, changed) = self.prepare(call)?;
        measure(&gpu, built.steps.len() as u32, |queries| {
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            for (step, pass) in built.write(call, changed).zip(0..) {
                step.record(&mut encoder.begin_compute_pass(&timed(queries, pass)), &call.dims);
            }
            encoder
        })
    }

    fn prepare(&mut self, call: &Call) -> Result<(Gpu, &Built, u32)> {
        self.plan.check(call)?;
        let (index, batch) = pollster::block_on(self.select(&call.dims, Wait::Here))?;
        let can_time = self.gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        if !can_time || batch < call.dims[0] {
            return Err(Error::Unsupported);
        }
        self.previous = None;
        let (gpu, changed) = (self.gpu.clone(), self.changed(index, call));
        Ok((gpu, self.built(index)?, changed))
    }
}

fn timed(query_set: &QuerySet, pass: u32) -> ComputePassDescriptor<'_> {
    let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
        query_set,
        beginning_of_pass_write_index: Some(2 * pass),
        end_of_pass_write_index: Some(2 * pass + 1),
    });
    ComputePassDescriptor { label: None, timestamp_writes }
}

fn measure(
    gpu: &Gpu,
    passes: u32,
    record: impl FnOnce(&QuerySet) -> wgpu::CommandEncoder,
) -> Result<Vec<Duration>> {
    let (count, bytes) = (2 * passes, 16 * u64::from(passes));
    let read_back = gpu.guarded(|| {
        let queries =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let queries = gpu.device.create_query_set(&queries);
        let resolved = gpu.buffer(bytes, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
        let read_back = gpu.buffer(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = record(&queries);
        encoder.resolve_query_set(&queries, 0..count, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &read_back, 0, bytes);
        gpu.queue.submit([encoder.finish()]);
        read_back
    })?;
    let ticks: Vec<u64> = pollster::block_on(gpu.read(&read_back, count as usize, Wait::Here))?;
    let period = f64::from(gpu.queue.get_timestamp_period());
    let nanoseconds = |pair: &[u64]| pair[1].saturating_sub(pair[0]) as f64 * period;
    Ok(ticks.chunks(2).map(|pair| Duration::from_nanos(nanoseconds(pair) as u64)).collect())
}

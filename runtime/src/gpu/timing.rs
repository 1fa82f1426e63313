//! Measures calls by the GPU's own clock.

use std::time::Duration;

use oneplan_format::Call;
use wgpu::{BufferUsages, QueryType};

use super::GpuPlayer;
use super::kernels::record_pass;
use crate::{Error, Result, Wait};

impl GpuPlayer {
    pub(crate) fn measure(
        &mut self,
        call: &Call,
        dispatches_a_pass: usize,
    ) -> Result<Vec<Duration>> {
        let (index, batch) = pollster::block_on(self.select(&call.dims, Wait::Here))?;
        let gpu = &self.gpu.clone();
        if !gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) || batch < call.dims[0]
        {
            return Err(Error::Unsupported);
        }
        self.previous = None;
        let state = self.state()?;
        let (changed, built) = (self.changed(index, call), self.built(index)?);
        let sequence = built.sequence(&call.dims);
        let passes = sequence.chunks(dispatches_a_pass);
        let (count, bytes) = (2 * passes.len() as u32, 16 * passes.len() as u64);
        let read_back = gpu.guarded(|| {
            let queries = wgpu::QuerySetDescriptor { label: None, ty: QueryType::Timestamp, count };
            let query_set = &gpu.device.create_query_set(&queries);
            let resolved = gpu.buffer(bytes, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
            let read_back = gpu.buffer(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
            let timed = passes.zip(0..).map(|(dispatches, pass)| {
                let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                    query_set,
                    beginning_of_pass_write_index: Some(2 * pass),
                    end_of_pass_write_index: Some(2 * pass + 1),
                });
                let pass = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
                record_pass(gpu, dispatches.iter().copied(), &call.dims, &state, &pass).finish()
            });
            let timed: Vec<_> = timed.collect();
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            encoder.resolve_query_set(query_set, 0..count, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, &read_back, 0, bytes);
            built.write(call, changed);
            gpu.queue.submit(timed.into_iter().chain([encoder.finish()]));
            read_back
        })?;
        let ticks: Vec<u64> = pollster::block_on(gpu.read(&read_back, count as usize, Wait::Here))?;
        let period = f64::from(gpu.queue.get_timestamp_period());
        let nanoseconds = |pair: &[u64]| pair[1].saturating_sub(pair[0]) as f64 * period;
        Ok(ticks.chunks(2).map(|pair| Duration::from_nanos(nanoseconds(pair) as u64)).collect())
    }
}

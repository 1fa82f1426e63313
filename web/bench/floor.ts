// What a call costs before it does any work: one upload, a chain of tiny dispatches, one read-back.

import type { Rig } from "./compare.js";
import { median, report, round } from "./measure.js";
import { settings } from "./settings.js";

const CODE = `@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] += 1.0; }`;

export async function floor({ device, stopwatch }: Rig) {
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const data = device.createBuffer({ size: 1 << 15, usage: STORAGE | COPY_SRC | COPY_DST });
  const readback = device.createBuffer({ size: 28, usage: MAP_READ | COPY_DST });
  const module = device.createShaderModule({ code: CODE });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
  const entries = [{ binding: 0, resource: { buffer: data } }];
  const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  const input = new Int32Array(107);

  for (const dispatches of [1, 18, 26, 35, 70]) {
    const call = async () => {
      device.queue.writeBuffer(data, 0, input);
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (let at = 0; at < dispatches; at++) {
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, group);
        pass.dispatchWorkgroups(128);
      }
      pass.end();
      encoder.copyBufferToBuffer(data, 0, readback, 0, readback.size);
      device.queue.submit([encoder.finish()]);
      await readback.mapAsync(GPUMapMode.READ);
      readback.unmap();
    };
    const wall = median(await round(call));
    const laps = await stopwatch.time(call, Math.min(30, settings.calls));
    report({ section: "floor", dispatches, wall, gpu: median(laps.map(([lap]) => lap.ms)) });
  }
}

// Builds pipelines, each once and all concurrently, and binds them to buffers.

import { createBuffer, type Gpu } from "./device.js";
import { fail } from "./error.js";
import { type Bytes, decode } from "./files.js";
import { type Dispatch, evaluate, HEADER_WORDS, type Plan } from "./plan.js";

/** Records one dispatch, for a call with these dimensions and this bit per changed input. */
export type Step = (pass: GPUComputePassEncoder, dims: number[], changed: number) => void;

/** Makes the steps of some dispatches. The first buffer holds the call header. */
export type Bind = (dispatches: Dispatch[], buffers: GPUBuffer[]) => Promise<Step[]>;

const COMPUTE = 4;
const ARGUMENT_BYTES = 256;
/** What a plan may use without saying so, though compatibility mode offers only half. */
const CORE_THREADS = 256;

/** `code` has the plan's WGSL files. It lives as long as the model, so it must not have the weights. */
export function binder(gpu: Gpu, plan: Plan, code: (Promise<Bytes> | undefined)[]): Bind {
  const { device } = gpu;
  const modules: GPUShaderModule[] = [];
  const pipelines: Promise<GPUComputePipeline>[] = [];

  function explain(error: unknown): never {
    const threads = device.limits.maxComputeInvocationsPerWorkgroup;
    if (threads >= CORE_THREADS) throw error;
    return fail("device-limits", `the device has ${threads} threads in a workgroup: ${String(error)}`);
  }

  async function bind([kernel, storage, words, groups, when]: Dispatch, buffers: GPUBuffer[]): Promise<Step> {
    const { file, entry: entryPoint, reads } = plan.kernels[kernel];
    const source = (await code[file])!;
    const module = (modules[file] ??= device.createShaderModule({ code: decode(source) }));
    const args = createBuffer(gpu, ARGUMENT_BYTES);
    // One list describes both the layout and the group. A binding with no type is uniform.
    const entries = [buffers[0], args, ...storage.map((index) => buffers[index])].map((buffer, binding) => ({
      binding,
      visibility: COMPUTE,
      buffer: binding < 2 ? {} : ({ type: binding < 2 + reads ? "read-only-storage" : "storage" } as const),
      resource: { buffer, size: binding ? buffer.size : 4 * HEADER_WORDS },
    }));
    const layout = device.createBindGroupLayout({ entries });
    const bindGroup = device.createBindGroup({ layout, entries });
    pipelines[kernel] ??= device.createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module, entryPoint },
    });
    const pipeline = await pipelines[kernel].catch(explain);
    device.queue.writeBuffer(args, 0, new Int32Array(words));
    return (pass, dims, changed) => {
      if (when == null || when & changed) {
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, bindGroup);
        pass.dispatchWorkgroups(...(groups.map((count) => evaluate(count, dims)) as [number]));
      }
    };
  }

  return (dispatches, buffers) => Promise.all(dispatches.map((dispatch) => bind(dispatch, buffers)));
}

/** An encoder that holds these steps as one pass. */
export function record({ device }: Gpu, steps: Step[], dims: number[], changed: number) {
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  for (const step of steps) step(pass, dims, changed);
  pass.end();
  return encoder;
}

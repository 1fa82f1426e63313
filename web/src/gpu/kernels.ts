// Builds pipelines, each once and all concurrently, and binds them to buffers.

import { allocate, createBuffer, type Gpu } from "./device.js";
import type { Owned, State } from "../engine.js";
import { fail, USE_CPU } from "../error.js";
import { type Bytes, decode } from "../files.js";
import {
  type Dispatch,
  type DispatchList,
  evaluate,
  HEADER_WORDS,
  type Plan,
  toDispatch,
  WORD_BYTES,
} from "../plan.js";

/** A dispatch with all that it needs to run. */
export interface BoundDispatch extends Dispatch {
  pipeline: GPUComputePipeline;
  bindGroup: GPUBindGroup;
}

export interface Kernels {
  /** The first buffer holds the call header. */
  bind(dispatches: DispatchList[], buffers: GPUBuffer[]): Promise<BoundDispatch[]>;
  createState(owned: Owned): Promise<State | undefined>;
}

const COMPUTE = 4;
const ARGUMENT_BYTES = 256;
/** What a plan may use without saying so, though compatibility mode offers only half. */
const CORE_THREADS = 256;

/** `code` has the plan's WGSL files. It lives as long as the model, so it must not have the weights. */
export function createKernels(gpu: Gpu, plan: Plan, code: (Promise<Bytes> | undefined)[]): Kernels {
  const { device } = gpu;
  const modules: GPUShaderModule[] = [];
  const pipelines: Promise<GPUComputePipeline>[] = [];
  const stateLayout = plan.state && createLayout(plan.state.map(() => "storage"));

  function createLayout(types: GPUBufferBindingType[]) {
    const entries = types.map((type, binding) => ({ binding, visibility: COMPUTE, buffer: { type } }));
    return device.createBindGroupLayout({ entries });
  }

  function createGroup(layout: GPUBindGroupLayout, resources: GPUBufferBinding[]) {
    return device.createBindGroup({ layout, entries: resources.map((resource, binding) => ({ binding, resource })) });
  }

  async function createPipeline(kernel: number, layout: GPUBindGroupLayout) {
    const { file, entry } = plan.kernels[kernel];
    const source = await code[file]!;
    modules[file] ??= device.createShaderModule({ code: decode(source) });
    try {
      return await device.createComputePipelineAsync({
        layout: device.createPipelineLayout({ bindGroupLayouts: stateLayout ? [layout, stateLayout] : [layout] }),
        compute: { module: modules[file], entryPoint: entry },
      });
    } catch (error) {
      const threads = device.limits.maxComputeInvocationsPerWorkgroup;
      if (threads >= CORE_THREADS) throw error;
      fail("device-limits", `the device has ${threads} threads in a workgroup: ${String(error)}`, USE_CPU);
    }
  }

  async function bindOne(dispatch: Dispatch, buffers: GPUBuffer[]): Promise<BoundDispatch> {
    const { reads } = plan.kernels[dispatch.kernel];
    const storageTypes = dispatch.buffers.map((_, place) => (place < reads ? "read-only-storage" : "storage"));
    const layout = createLayout(["uniform", "uniform", ...storageTypes]);
    const args = createBuffer(gpu, ARGUMENT_BYTES);
    device.queue.writeBuffer(args, 0, new Int32Array(dispatch.args));
    const bindGroup = createGroup(layout, [
      { buffer: buffers[0], size: HEADER_WORDS * WORD_BYTES },
      { buffer: args },
      ...dispatch.buffers.map((index) => ({ buffer: buffers[index] })),
    ]);
    pipelines[dispatch.kernel] ??= createPipeline(dispatch.kernel, layout);
    return { ...dispatch, bindGroup, pipeline: await pipelines[dispatch.kernel] };
  }

  return {
    bind: (dispatches, buffers) => Promise.all(dispatches.map((list) => bindOne(toDispatch(list), buffers))),
    async createState(owned) {
      if (!stateLayout) return;
      const buffers = await allocate({ device, owned }, plan.state!);
      return createGroup(
        stateLayout,
        buffers.map((buffer) => ({ buffer })),
      );
    },
  };
}

/** An encoder that holds these dispatches as one pass. */
export function record({ device }: Gpu, dispatches: BoundDispatch[], dims: number[], state?: State) {
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  if (state) pass.setBindGroup(1, state);
  for (const { pipeline, bindGroup, workgroups } of dispatches) {
    const [x, y, z] = workgroups.map((count) => evaluate(count, dims));
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(x, y, z);
  }
  pass.end();
  return encoder;
}

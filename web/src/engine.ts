// Plays a plan on WebGPU: uploads the weights, then builds and probes variants as calls need them.

import { badPlan, fail } from "./error.js";
import { type Bundle, decode } from "./files.js";
import { type Engine, type Execute, free, type Owned, type Prepare } from "./model.js";
import { type Dispatch, elementCount, evaluate, max, min, type Variant } from "./plan.js";
import { probe } from "./probe.js";

export interface DeviceOptions {
  /** A device to borrow. It is used as it is, and `dispose` leaves it alive. */
  device?: GPUDevice;
  /** Where to ask for a device, by default `navigator.gpu`. */
  gpu?: GPU;
  /** Accepts a software adapter, which is right but far slower than WebAssembly. */
  allowSoftware?: boolean;
}

// WebGPU's flags, spelled out because Node has no globals for them.
const MAP_READ = 1;
const COPY_SRC = 4;
const COPY_DST = 8;
const UNIFORM = 64;
const STORAGE = 128;
const COMPUTE = 4;

const HEADER_WORDS = 16;
const ARGUMENT_BYTES = 256;

type Limits = Record<string, number>;

/** Records one dispatch, for a call with these dimensions and this bit per changed input. */
type Step = (pass: GPUComputePassEncoder, dims: number[], changed: number) => void;

/** Resolves once the weights are on the GPU and the best variant has passed its probe. */
export const play = async ([plan, fetchFiles]: Bundle, options: DeviceOptions, owned: Owned): Promise<Engine> => {
  const borrowed = options.device;
  const host =
    borrowed ??
    (await (options.gpu ?? globalThis.navigator?.gpu)?.requestAdapter({ powerPreference: "high-performance" })) ??
    fail("no-webgpu");
  if ((host as Partial<GPUAdapter>).info?.isFallbackAdapter && !options.allowSoftware) fail("software-adapter");

  const own = <T extends Owned[0]>(object: T) => (owned.push(object), object);
  const requiredLimits: Limits = {};
  const requiredFeatures: GPUFeatureName[] = [];
  const variants = plan.variants.filter(
    ({ features = [], limits = {} }) =>
      features.every((feature) => host.features.has(feature) && requiredFeatures.push(feature)) &&
      Object.keys(limits).every(
        (name) => (requiredLimits[name] = (host.limits as unknown as Limits)[name]) >= limits[name],
      ),
  );
  const device = borrowed ?? own(await (host as GPUAdapter).requestDevice({ requiredFeatures, requiredLimits }));
  const { queue } = device;
  const files = fetchFiles();
  const modules: GPUShaderModule[] = [];
  const pipelines: Promise<GPUComputePipeline>[] = [];

  const allocate = (sizes: number[], usage = COPY_DST | UNIFORM | STORAGE | COPY_SRC) =>
    sizes.map((size) => own(device.createBuffer({ size, usage })));

  /** Rejects if WebGPU refuses any of `work`, which would otherwise leave an old answer in place. */
  const checked = (work: () => Promise<void>) => {
    device.pushErrorScope("validation");
    const result = work();
    const scope = device.popErrorScope();
    return result.finally(() => scope.then((error) => error && badPlan(error.message)));
  };

  /** Binds each dispatch. Each kernel is built once, and all of them concurrently. */
  const compile = (dispatches: Dispatch[], buffers: GPUBuffer[]) =>
    Promise.all(
      dispatches.map(async ([kernel, storage, words, groups, when]): Promise<Step> => {
        const { file, entry: entryPoint, reads } = plan.kernels[kernel];
        const code = decode(await files[file]);
        const [args] = allocate([ARGUMENT_BYTES]);
        // One list describes both the layout and the group. A binding with no type is uniform.
        const entries = [buffers[0], args, ...storage.map((index) => buffers[index])].map((buffer, binding) => ({
          binding,
          visibility: COMPUTE,
          buffer: binding < 2 ? {} : ({ type: binding < 2 + reads ? "read-only-storage" : "storage" } as const),
          resource: { buffer, size: binding ? buffer.size : 4 * HEADER_WORDS },
        }));
        const layout = device.createBindGroupLayout({ entries });
        const bindGroup = device.createBindGroup({ layout, entries });
        const pipeline = await (pipelines[kernel] ??= device.createComputePipelineAsync({
          layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
          compute: { module: (modules[file] ??= device.createShaderModule({ code })), entryPoint },
        }));
        queue.writeBuffer(args, 0, new Int32Array(words));
        return (pass, dims, changed) => {
          if (when == null || when & changed) {
            pass.setPipeline(pipeline);
            pass.setBindGroup(0, bindGroup);
            pass.dispatchWorkgroups(...(groups.map((count) => evaluate(count, dims)) as [number]));
          }
        };
      }),
    );

  const record = (steps: Step[], dims: number[], changed: number) => {
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (const step of steps) step(pass, dims, changed);
    pass.end();
    return encoder;
  };

  const { load } = plan;
  const zeros = plan.dims.map(() => 0);
  const shared = allocate(load.buffers);
  const staging = allocate(load.staging);
  const loadBuffers = [...allocate([4 * HEADER_WORDS, 4]), ...shared, ...staging];
  const weights = Promise.all([compile(load.dispatches, loadBuffers), ...files]).then(([steps, ...contents]) =>
    // eslint-disable-next-line @typescript-eslint/require-await -- a throw must become a rejection
    checked(async () => {
      for (const [file, from, length, buffer, to] of load.uploads) {
        const bytes = contents[file].subarray(from, from + length);
        let padded = bytes;
        if (bytes.length != length) badPlan("upload");
        if (length % 4) (padded = new Uint8Array((length + 3) & -4)).set(bytes);
        queue.writeBuffer(loadBuffers[buffer], to, padded);
      }
      queue.submit([record(steps, zeros, -1).finish()]);
      free(staging);
    }),
  );

  const built: Execute[] = [];
  /** Why the last variant was dropped. */
  let failure: unknown = "variants";
  /** The variant and dimensions of the last call if it succeeded, so that its work can be reused. */
  let previous: string;
  let repeatLastCall: () => Promise<void>;

  const build = async (variant: Variant, id: number) => {
    const [call, result, ...scratch] = allocate(variant.buffers);
    const [readback] = allocate([result.size], COPY_DST | MAP_READ);
    const words = new Int32Array(call.size / 4);
    const steps = await compile(variant.dispatches, [call, result, ...shared, ...scratch]);
    let recorded: Partial<Record<string, GPUCommandBuffer>> = {};

    const execute: Execute = async (dims, inputs, consume) => {
      const key = `${[id, dims]},`;
      const bytes = plan.outputs.reduce((sum, output) => sum + 4 * elementCount(output, dims), 0);
      let changed = 0;
      let end = HEADER_WORDS;
      inputs.map((input, index) => {
        if (key != previous || input.some((value, at) => value != words[end + at])) changed |= 1 << index;
        words.set(input, end);
        end += input.length;
      });
      words.set(dims);
      words[HEADER_WORDS - 1] = changed;
      previous = "";
      repeatLastCall = () => ((previous = ""), execute(dims, inputs));

      const encode = () => {
        const encoder = record(steps, dims, changed);
        encoder.copyBufferToBuffer(result, 0, readback, 0, bytes);
        return encoder.finish();
      };
      await checked(async () => {
        queue.writeBuffer(call, 0, words, 0, end);
        queue.submit([recorded[key + changed] ?? encode()]);
        const mapped = readback.mapAsync(MAP_READ, 0, bytes).catch(() => fail("device-lost"));
        // The next call is most likely shaped like this one, so record it while the GPU works.
        recorded = { [key + changed]: encode() };
        await mapped;
        consume?.(new Float32Array(readback.getMappedRange(0, bytes)));
        readback.unmap();
      });
      previous = key;
    };
    await weights;
    await probe(plan, variant, execute);
    return execute;
  };

  /** Takes the first variant that holds the batch, or else the roomiest, and drops it if it fails. */
  const prepare: Prepare = async (dims) => {
    const batches = variants.map(({ batch }) => min(evaluate(batch, dims), dims[0]));
    const best = batches.indexOf(max(...batches));
    const variant = variants[best] ?? badPlan(failure);
    const id = plan.variants.indexOf(variant);
    try {
      return [batches[best], (built[id] ??= await build(variant, id))];
    } catch (error) {
      failure = error;
      variants.splice(best, 1);
      return prepare(dims);
    }
  };

  // Every variant holds a batch of 0, so this builds the best one, while the weights download.
  await Promise.all([weights, prepare(zeros)]);
  return [prepare, () => repeatLastCall()];
};

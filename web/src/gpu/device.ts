// A device that suits a plan, and the three things that need care on it: memory, errors and waiting.

import type { Owned } from "../engine.js";
import { badPlan, fail, LOAD_AGAIN, USE_CPU } from "../error.js";
import type { Variant } from "../plan.js";

export interface DeviceOptions {
  /** A device to borrow. It is used as it is, and `dispose` leaves it alive. */
  device?: GPUDevice;
  /** Where to ask for a device, by default `navigator.gpu`. */
  gpu?: GPU;
  /** Accepts a software adapter, which is right but far slower than WebAssembly. */
  allowSoftware?: boolean;
}

export interface Gpu {
  device: GPUDevice;
  /** Where new buffers are listed, to be destroyed later. */
  owned: Owned;
}

// WebGPU's flags, spelled out because Node has no globals for them.
const MAP_READ = 1;
const COPY_SRC = 4;
const COPY_DST = 8;
const UNIFORM = 64;
const STORAGE = 128;

type Host = GPUAdapter | GPUDevice;

function limitOf(host: Host, name: string) {
  return host.limits[name as "maxBufferSize"];
}

/** The first feature or limit that a variant needs and that an adapter or device does not have. */
export function lacks(host: Host, { features = [], limits = {} }: Variant) {
  for (const [name, needed] of Object.entries(limits)) {
    const offered = limitOf(host, name) ?? 0;
    if (offered < needed) return `the plan needs ${name} of ${needed}, and the device has ${offered}`;
  }
  const missing = features.find((feature) => !host.features.has(feature));
  return missing && `the plan needs the feature ${missing}`;
}

/** Fails because no variant is left, and names what the device lacks if that is why. */
export function noVariant(host: Host, variants: Variant[]): never {
  const lacking = variants.map((variant) => lacks(host, variant)).findLast(Boolean);
  if (lacking) fail("device-limits", lacking, USE_CPU);
  badPlan("no variant holds the call");
}

/** The borrowed device, or else an adapter. Some variant can run on it. */
export async function findHost(variants: Variant[], options: DeviceOptions): Promise<Host> {
  const host = options.device ?? (await findAdapter(options));
  if (variants.every((variant) => lacks(host, variant))) noVariant(host, variants);
  return host;
}

async function findAdapter({ gpu = globalThis.navigator?.gpu, allowSoftware }: DeviceOptions) {
  const adapter = await gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) fail("no-webgpu", "there is no WebGPU adapter", USE_CPU);
  if (adapter.info?.isFallbackAdapter && !allowSoftware) {
    fail("software-adapter", "the adapter is the CPU", `${USE_CPU}, or pass allowSoftware`);
  }
  return adapter;
}

/** Borrows a device, or opens one with all that the variants can use. */
export async function openDevice(variants: Variant[], host: Host, owned: Owned): Promise<Gpu> {
  if ("queue" in host) return { device: host, owned };
  const offered = variants.filter((variant) => !lacks(host, variant));
  const limits = offered.flatMap(({ limits = {} }) => Object.keys(limits));
  const device = await host.requestDevice({
    requiredFeatures: offered.flatMap(({ features = [] }) => features),
    requiredLimits: Object.fromEntries(limits.map((name) => [name, limitOf(host, name)])),
  });
  owned.push(device);
  return { device, owned };
}

/** A buffer for kernels, or one to read results from. */
export function createBuffer({ device, owned }: Gpu, size: number, isReadback = false) {
  const usage = COPY_DST | (isReadback ? MAP_READ : UNIFORM | STORAGE | COPY_SRC);
  const buffer = device.createBuffer({ size, usage });
  owned.push(buffer);
  return buffer;
}

/** Rejects if the buffers find no memory. They would only be invalid otherwise. */
export async function allocate(gpu: Gpu, sizes: number[], isReadback = false) {
  let buffers: GPUBuffer[];
  let scope: Promise<GPUError | null>;
  gpu.device.pushErrorScope("out-of-memory");
  try {
    buffers = sizes.map((size) => createBuffer(gpu, size, isReadback));
  } finally {
    scope = gpu.device.popErrorScope();
  }
  if (await scope) {
    for (const buffer of buffers) buffer.destroy();
    fail("out-of-memory", "the GPU has no room for the model", `run \`oneplan quantize\`, or ${USE_CPU}`);
  }
  return buffers;
}

/** Rejects if WebGPU refuses what `work` does before its first `await`, which would leave an old answer in place. */
export async function checked({ device }: Gpu, work: () => void | Promise<void>) {
  device.pushErrorScope("validation");
  // As a promise, so that the scope is popped even if it throws.
  const result = new Promise<void>((resolve) => resolve(work()));
  const scope = device.popErrorScope();
  try {
    await result;
  } finally {
    const error = await scope;
    if (error) badPlan(error.message);
  }
}

export function deviceLost(): never {
  fail("device-lost", "the GPU device was lost", LOAD_AGAIN);
}

/** Waits until the start of a buffer can be read. */
export async function mapped({ device }: Gpu, buffer: GPUBuffer, bytes: number) {
  // Firefox notices that the GPU has finished only every 100 ms, or when something is submitted.
  const isFirefox = globalThis.navigator?.userAgent?.includes("Firefox/");
  const nudges = isFirefox ? setInterval(() => device.queue.submit([]), 1) : undefined;
  try {
    await buffer.mapAsync(MAP_READ, 0, bytes);
  } catch {
    deviceLost();
  } finally {
    clearInterval(nudges);
  }
}

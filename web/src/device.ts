// A device that suits a plan, and the three things that need care on it: memory, errors and waiting.

import { badPlan, fail } from "./error.js";
import type { Owned } from "./model.js";
import type { Variant } from "./plan.js";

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
  /** What to destroy with the model. */
  owned: Owned;
}

// WebGPU's flags, spelled out because Node has no globals for them.
const MAP_READ = 1;
const COPY_SRC = 4;
const COPY_DST = 8;
const UNIFORM = 64;
const STORAGE = 128;

const limitOf = (host: GPUAdapter | GPUDevice, name: string) => host.limits[name as "maxBufferSize"];

/** The first feature or limit that a variant needs and that an adapter or device does not have. */
export function lacks(host: GPUAdapter | GPUDevice, { features = [], limits = {} }: Variant) {
  const short = Object.keys(limits).find((name) => !(limitOf(host, name) >= limits[name]));
  if (short) return `the plan needs ${short} of ${limits[short]}, and the device has ${limitOf(host, short)}`;
  const missing = features.find((feature) => !host.features.has(feature));
  return missing && `the plan needs the feature ${missing}`;
}

/** Borrows a device, or opens one with all that the variants can use. */
export async function openDevice(variants: Variant[], options: DeviceOptions, owned: Owned): Promise<Gpu> {
  const gpu = options.gpu ?? globalThis.navigator?.gpu;
  const host =
    options.device ?? (await gpu?.requestAdapter({ powerPreference: "high-performance" })) ?? fail("no-webgpu");
  if ((host as Partial<GPUAdapter>).info?.isFallbackAdapter && !options.allowSoftware) fail("software-adapter");
  const offered = variants.filter((variant) => !lacks(host, variant));
  if (!offered.length) fail("device-limits", lacks(host, variants.at(-1) ?? badPlan("variants")));
  if (options.device) return { device: options.device, owned };

  const limits = offered.flatMap(({ limits = {} }) => Object.keys(limits));
  const device = await (host as GPUAdapter).requestDevice({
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

/** Rejects if the buffers that `create` makes find no memory. They would only be invalid otherwise. */
export async function allocated({ device }: Gpu, create: () => GPUBuffer[]) {
  device.pushErrorScope("out-of-memory");
  let buffers: GPUBuffer[];
  let scope: Promise<GPUError | null>;
  try {
    buffers = create();
  } finally {
    scope = device.popErrorScope();
  }
  if (!(await scope)) return buffers;
  for (const buffer of buffers) buffer.destroy();
  return fail("out-of-memory", `the GPU has no room for ${buffers.reduce((sum, { size }) => sum + size, 0)} bytes`);
}

/** Rejects if WebGPU refuses any of `work`, which would otherwise leave an old answer in place. */
export function checked({ device }: Gpu, work: () => Promise<void> | void) {
  device.pushErrorScope("validation");
  const result = (async () => work())();
  const scope = device.popErrorScope();
  return result.finally(() => scope.then((error) => error && badPlan(error.message)));
}

/** Waits until the start of a buffer can be read. */
export function mapped({ device }: Gpu, buffer: GPUBuffer, bytes: number) {
  const mapping = buffer.mapAsync(MAP_READ, 0, bytes).catch(() => fail("device-lost"));
  // Firefox notices that the GPU has finished only every 100 ms, or when something is submitted.
  if (!globalThis.navigator?.userAgent?.includes("Firefox/")) return mapping;
  const nudges = setInterval(() => device.queue.submit([]), 1);
  return mapping.finally(() => clearInterval(nudges));
}

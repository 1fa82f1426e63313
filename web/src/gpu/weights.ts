// The work that is done once: uploading the weights, and rearranging them for the kernels.

import { allocate, checked, type Gpu } from "./device.js";
import { free, type Owned } from "../engine.js";
import { badPlan } from "../error.js";
import type { Bytes } from "../files.js";
import { type Kernels, record } from "./kernels.js";
import { HEADER_WORDS, type Plan, toUpload, WORD_BYTES } from "../plan.js";

/** Fills the `shared` buffers from the plan's files. */
export async function loadWeights(
  gpu: Gpu,
  plan: Plan,
  files: Promise<Bytes[]>,
  shared: GPUBuffer[],
  kernels: Kernels,
) {
  const { queue } = gpu.device;
  const sizes = [HEADER_WORDS * WORD_BYTES, WORD_BYTES, ...plan.load.staging];
  const [call, result, ...staging] = await allocate(gpu, sizes);
  const buffers = [call, result, ...shared, ...staging];
  const [dispatches, contents] = await Promise.all([kernels.bind(plan.load.dispatches, buffers), files]);
  const temporary: Owned = [call, result, ...staging];
  const state = await kernels.createState(temporary);
  await checked(gpu, () => {
    for (const { file, from, length, buffer, to } of plan.load.uploads.map(toUpload)) {
      const bytes = contents[file].subarray(from, from + length);
      if (bytes.length != length) badPlan("an upload is outside its file");
      writePadded(queue, buffers[buffer], to, bytes);
    }
    const zeros = plan.dims.map(() => 0);
    queue.submit([record(gpu, dispatches, zeros, state).finish()]);
    free(temporary);
  });
}

/** WebGPU writes only whole words. */
function writePadded(queue: GPUQueue, buffer: GPUBuffer, to: number, bytes: Bytes) {
  const whole = bytes.length - (bytes.length % WORD_BYTES);
  queue.writeBuffer(buffer, to, bytes.subarray(0, whole));
  if (whole < bytes.length) {
    const lastWord = new Uint8Array(WORD_BYTES);
    lastWord.set(bytes.subarray(whole));
    queue.writeBuffer(buffer, to + whole, lastWord);
  }
}

// The work that is done once: uploading the weights, and rearranging them for the kernels.

import { allocated, checked, createBuffer, type Gpu } from "./device.js";
import { badPlan } from "./error.js";
import type { Bytes } from "./files.js";
import { type Bind, record } from "./kernels.js";
import { free } from "./model.js";
import { HEADER_WORDS, type Plan } from "./plan.js";

const EVERY_INPUT = -1;

/** Fills the `shared` buffers from the plan's files. */
export async function loadWeights(gpu: Gpu, plan: Plan, files: Promise<Bytes[]>, shared: GPUBuffer[], bind: Bind) {
  const { queue } = gpu.device;
  const sizes = [4 * HEADER_WORDS, 4, ...plan.load.staging];
  const temporary = await allocated(gpu, () => sizes.map((size) => createBuffer(gpu, size)));
  const buffers = [...temporary.slice(0, 2), ...shared, ...temporary.slice(2)];
  const [steps, contents] = await Promise.all([bind(plan.load.dispatches, buffers), files]);
  await checked(gpu, () => {
    for (const [file, from, length, buffer, to] of plan.load.uploads) {
      const bytes = contents[file].subarray(from, from + length);
      if (bytes.length != length) badPlan("upload");
      const whole = length - (length % 4);
      queue.writeBuffer(buffers[buffer], to, bytes.subarray(0, whole));
      if (whole < length) {
        const lastWord = new Uint8Array(4);
        lastWord.set(bytes.subarray(whole));
        queue.writeBuffer(buffers[buffer], to + whole, lastWord);
      }
    }
    const zeros = plan.dims.map(() => 0);
    queue.submit([record(gpu, steps, zeros, EVERY_INPUT).finish()]);
    free(temporary);
  });
}

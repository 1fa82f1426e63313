// One variant's buffers and dispatches, ready to replay.

import { allocate, checked, type Gpu, mapped } from "./device.js";
import { type Execute, free, type Owned, type State } from "../engine.js";
import type { Call } from "../inputs.js";
import { type Kernels, record } from "./kernels.js";
import { evaluate, HEADER_WORDS, outputLength, type Plan, type Variant, WORD_BYTES } from "../plan.js";

/** What the variants of a model share. */
export interface Loaded {
  gpu: Gpu;
  plan: Plan;
  kernels: Kernels;
  weights: GPUBuffer[];
  /** The last call, and the variant that took it. */
  last?: { call: Call; execute: Execute };
  /** Whether that call succeeded, so that its work can be reused. */
  isReusable?: boolean;
}

/** The commands of a call depend only on its dimensions and on which inputs changed, which make its key. */
interface Recorded {
  key: string;
  commands: GPUCommandBuffer[];
}

/** After this many like calls in a row, commands that were recorded for another call give way. */
const PATIENCE = 16;

export async function buildVariant(loaded: Loaded, variant: Variant): Promise<Execute> {
  const { gpu, plan, kernels } = loaded;
  const { queue } = gpu.device;
  const [[callBuffer, resultBuffer, ...scratch], [readback]] = await Promise.all([
    allocate(gpu, variant.buffers),
    allocate(gpu, [variant.buffers[1]], true),
  ]);
  const buffers = [callBuffer, resultBuffer, ...loaded.weights, ...scratch];
  const [once, repeated] = await Promise.all([
    kernels.bind(variant.dispatches, buffers),
    kernels.bind(variant.repeat?.dispatches ?? [], buffers),
  ]);
  const words = new Int32Array(callBuffer.size / WORD_BYTES);

  /**
   * Commands that were recorded while the GPU worked, for a next call like that one. They are never just
   * dropped: Safari and Firefox on Metal lose the device when unsubmitted ones wait for the garbage collector.
   */
  let ahead: Recorded | undefined;
  const streak = { key: "", length: 0 };

  /** Fills `words`, and gives how many it used and a bit for each input that is new. */
  function stage({ dims, inputs }: Call, canReuse: boolean) {
    let changed = 0;
    let end = HEADER_WORDS;
    for (const [index, input] of inputs.entries()) {
      if (!canReuse || input.some((word, at) => word != words[end + at])) changed |= 1 << index;
      words.set(input, end);
      end += input.length;
    }
    words.set(dims);
    words[HEADER_WORDS - 1] = changed;
    return { end, changed };
  }

  /** Shares the dispatches out among the submits, and copies the result after the last. */
  function encode(dims: number[], changed: number, bytes: number, state?: State) {
    const all = [...once];
    for (let turn = evaluate(variant.repeat?.times ?? 0, dims); turn > 0; turn--) all.push(...repeated);
    const submits = Math.max(1, evaluate(variant.submits ?? 1, dims));
    const share = Math.max(1, Math.floor(all.length / submits));
    const commands = [];
    do {
      const due = all.splice(0, share).filter(({ when }) => when == null || when & changed);
      const encoder = record(gpu, due, dims, state);
      if (all.length == 0) encoder.copyBufferToBuffer(resultBuffer, 0, readback, 0, bytes);
      commands.push(encoder.finish());
    } while (all.length > 0);
    return commands;
  }

  function submit(commands: GPUCommandBuffer[]) {
    for (const buffer of commands) queue.submit([buffer]);
  }

  const play: Execute = async (call, consume, state) => {
    const { dims } = call;
    const { last, isReusable } = loaded;
    const isLikeLast = last?.execute == execute && last.call.dims.join() == dims.join();
    const bytes = WORD_BYTES * outputLength(plan, dims);
    // Running stale commands is the only way to be rid of them, and it spoils what could be reused.
    const stale = streak.length >= PATIENCE && ahead?.key != streak.key ? ahead : undefined;
    const { end, changed } = stage(call, Boolean(isReusable) && isLikeLast && !stale);
    const key = `${dims} ${changed}`;
    const ready = !stale && ahead?.key == key ? ahead : undefined;
    if (stale ?? ready) ahead = undefined;
    streak.length = key == streak.key ? streak.length + 1 : 0;
    streak.key = key;
    loaded.last = { call, execute };
    loaded.isReusable = false;

    await checked(gpu, async () => {
      if (stale) submit(stale.commands);
      queue.writeBuffer(callBuffer, 0, words, 0, end);
      submit(ready?.commands ?? encode(dims, changed, bytes, state));
      // This comes before the mapping, since WebKit refuses to record a copy into a buffer that is being mapped.
      if (consume && !state && streak.length > 0) ahead ??= { key, commands: encode(dims, changed, bytes) };
      await mapped(gpu, readback, bytes);
      try {
        consume?.(new Float32Array(readback.getMappedRange(0, bytes)));
      } finally {
        readback.unmap();
      }
    });
    loaded.isReusable = !state;
  };

  /** A call outside any session, such as a probe, gets zeros of its own. */
  const execute: Execute = async (call, consume, state) => {
    const temporary: Owned = [];
    try {
      await play(call, consume, state ?? (await kernels.createState(temporary)));
    } finally {
      free(temporary);
    }
  };
  return execute;
}

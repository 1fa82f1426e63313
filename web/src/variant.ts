// One variant's buffers and dispatches, ready to replay.

import { allocated, checked, createBuffer, type Gpu, mapped } from "./device.js";
import { type Bind, record } from "./kernels.js";
import type { Execute } from "./model.js";
import { elementCount, evaluate, HEADER_WORDS, max, type Plan, type Variant } from "./plan.js";

/** What the variants of a model share about its last call. */
export interface History {
  /** Its variant and dimensions if it succeeded, so that its work can be reused. */
  key?: string;
  repeat?: () => Promise<void>;
}

/** After this many like calls in a row, commands that were recorded for another call give way. */
const PATIENCE = 16;

export async function buildVariant(
  gpu: Gpu,
  plan: Plan,
  variant: Variant,
  shared: GPUBuffer[],
  bind: Bind,
  history: History,
): Promise<Execute> {
  const { queue } = gpu.device;
  const [readback, call, result, ...scratch] = await allocated(gpu, () => [
    createBuffer(gpu, variant.buffers[1], true),
    ...variant.buffers.map((size) => createBuffer(gpu, size)),
  ]);
  const words = new Int32Array(call.size / 4);
  const steps = await bind(variant.dispatches, [call, result, ...shared, ...scratch]);
  const id = plan.variants.indexOf(variant);

  /**
   * Commands that were recorded while the GPU worked, for a next call like that one. They are never just
   * dropped: Safari and Firefox on Metal lose the device when unsubmitted ones wait for the garbage collector.
   */
  let spare: { kind: string; commands: GPUCommandBuffer[] } | undefined;
  const streak = { kind: "", length: 0 };

  function encode(dims: number[], changed: number, bytes: number) {
    const submits = max(1, evaluate(variant.submits ?? 1, dims));
    const each = max(1, Math.floor(steps.length / submits));
    const commands = [];
    let start = 0;
    for (; start + each < steps.length; start += each) {
      commands.push(record(gpu, steps.slice(start, start + each), dims, changed).finish());
    }
    const last = record(gpu, steps.slice(start), dims, changed);
    last.copyBufferToBuffer(result, 0, readback, 0, bytes);
    return [...commands, last.finish()];
  }

  function submit(commands: GPUCommandBuffer[]) {
    for (const buffer of commands) queue.submit([buffer]);
  }

  /** Fills `words`, and gives how many it used and a bit for each input that is new. */
  function stage(dims: number[], inputs: Int32Array[], isLikeLast: boolean) {
    let changed = 0;
    let end = HEADER_WORDS;
    for (const [index, input] of inputs.entries()) {
      if (!isLikeLast || input.some((value, at) => value != words[end + at])) changed |= 1 << index;
      words.set(input, end);
      end += input.length;
    }
    words.set(dims);
    words[HEADER_WORDS - 1] = changed;
    return [end, changed];
  }

  const execute: Execute = async (dims, inputs, consume) => {
    const key = `${id} ${dims}`;
    const bytes = plan.outputs.reduce((sum, output) => sum + 4 * elementCount(output, dims), 0);
    // Running stale commands is the only way to be rid of them, and it spoils what could be reused.
    const stale = streak.length >= PATIENCE && spare?.kind != streak.kind ? spare : undefined;
    const [end, changed] = stage(dims, inputs, key == history.key && !stale);
    const kind = `${dims} ${changed}`;
    history.key = undefined;
    history.repeat = () => {
      history.key = undefined;
      return execute(dims, inputs);
    };
    streak.length = kind == streak.kind ? streak.length + 1 : 0;
    streak.kind = kind;

    await checked(gpu, async () => {
      const ready = !stale && spare?.kind == kind ? spare : undefined;
      if (stale ?? ready) spare = undefined;
      submit(stale?.commands ?? []);
      queue.writeBuffer(call, 0, words, 0, end);
      submit(ready?.commands ?? encode(dims, changed, bytes));
      // This comes before the mapping, since WebKit refuses to record a copy into a buffer that is being mapped.
      if (consume && streak.length) spare ??= { kind, commands: encode(dims, changed, bytes) };
      await mapped(gpu, readback, bytes);
      try {
        consume?.(new Float32Array(readback.getMappedRange(0, bytes)));
      } finally {
        readback.unmap();
      }
    });
    history.key = key;
  };
  return execute;
}

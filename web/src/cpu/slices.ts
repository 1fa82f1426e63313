// Shares the thread between the CPU player and the event loop.

import { nextTask } from "../host.js";

/** Half a frame. Yielding takes under a hundredth of this. */
const SLICE_MS = 8;

/** It lasts until the event loop turns, so that many short calls, of any model, add up as one long call does. */
let slice: { deadline: number; ended: Promise<void> } | undefined;

function beginSlice() {
  const ended = nextTask().then(() => (slice = undefined));
  return { deadline: performance.now() + SLICE_MS, ended };
}

/** Calls `step` until it says that nothing remains. */
export async function inSlices(step: () => boolean, signal: AbortSignal) {
  do {
    if (slice && performance.now() > slice.deadline) await slice.ended;
    slice ??= beginSlice();
    signal.throwIfAborted();
  } while (step());
}

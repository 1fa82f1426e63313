// One build of the module, written as its differences from another. scripts/delta.ts finds them.

import type { Bytes } from "../files.js";

/** Writes some new bytes over the source's, moves in the source, and copies a run of it. */
export type Step = [replacement: number[], jump: number, run: number];

export function applyDelta(source: Bytes, steps: Step[]): Bytes {
  const target = new Uint8Array(steps.reduce((sum, [replacement, , run]) => sum + replacement.length + run, 0));
  let from = 0;
  let to = 0;
  for (const [replacement, jump, run] of steps) {
    target.set(replacement, to);
    from += replacement.length + jump;
    to += replacement.length;
    target.set(source.subarray(from, from + run), to);
    from += run;
    to += run;
  }
  return target;
}

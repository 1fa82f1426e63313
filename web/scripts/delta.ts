// Finds the steps that src/cpu/delta.ts applies. Two builds differ mostly in the numbers of the functions that they
// call, so it stays in line with the source where it can. That makes it a third the size of a general delta.

import type { Step } from "../src/cpu/delta.js";

/** The shortest run that is worth a step, and how much longer one must be to be worth a jump as well. */
const SHORTEST_RUN = 4;
const JUMP_COST = 20;

const keyAt = (bytes: Buffer, at: number) => bytes.toString("latin1", at, at + JUMP_COST);

/** Where each string of `JUMP_COST` bytes occurs. */
function indexOf(source: Buffer) {
  const places = new Map<string, number[]>();
  for (let at = 0; at < source.length; at++) {
    const key = keyAt(source, at);
    if (!places.has(key)) places.set(key, []);
    places.get(key)!.push(at);
  }
  return places;
}

export function createDelta(source: Buffer, target: Buffer): Step[] {
  const places = indexOf(source);

  /** The best run of the source to copy to `to`, if `from` is in line with it. */
  function bestRun(from: number, to: number) {
    const candidates = [from, ...(places.get(keyAt(target, to)) ?? [])].map((start) => {
      let run = 0;
      while (to + run < target.length && source[start + run] == target[to + run]) run++;
      return { jump: start - from, run, gain: start == from ? run : run - JUMP_COST };
    });
    return candidates.reduce((best, candidate) => (candidate.gain > best.gain ? candidate : best));
  }

  const steps: Step[] = [];
  let replacement: number[] = [];
  let from = 0;
  let to = 0;
  while (to < target.length) {
    const { jump, run } = bestRun(from, to);
    if (run < SHORTEST_RUN) {
      replacement.push(target[to++]);
      from++;
    } else {
      steps.push([replacement, jump, run]);
      replacement = [];
      from += jump + run;
      to += run;
    }
  }
  return [...steps, [replacement, 0, 0]];
}

// The timing protocol, and the report: one JSON line per row, printed as soon as it is known.

import { settings } from "./settings.js";
import type { Inputs } from "./workloads.js";

/** An engine, ready to answer. It gives its first output. */
export type Answer = (inputs: Inputs) => Promise<Float32Array>;

export const WARM_UPS = 20;

export const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(share * values.length)];
export const median = (values: number[]) => quantile(values, 0.5);

export function report(row: object) {
  const rounded = (_: string, value: unknown) => (typeof value == "number" ? Number(value.toPrecision(4)) : value);
  console.log(JSON.stringify(row, rounded));
}

/** A call that takes the next of `inputs` each time. */
export function cycle(answer: Answer, inputs: Inputs[]) {
  let next = 0;
  return () => answer(inputs[next++ % inputs.length]);
}

export async function elapsed(call: () => Promise<unknown>) {
  const start = performance.now();
  await call();
  return performance.now() - start;
}

async function repeat(call: () => Promise<unknown>, calls: number, seconds: number, least: number) {
  const deadline = performance.now() + 1000 * seconds;
  const times: number[] = [];
  while (times.length < calls && (times.length < least || performance.now() < deadline))
    times.push(await elapsed(call));
  return times;
}

/** One round: warm-ups, then the milliseconds of each call. A slow engine stops early, at `--seconds`. */
export async function round(call: () => Promise<unknown>, calls = settings.calls) {
  await repeat(call, Math.min(WARM_UPS, calls), settings.seconds / 4, 1);
  return repeat(call, calls, settings.seconds, 3);
}

export const summary = (rounds: number[][]) => ({
  wall: median(rounds.map(median)),
  p95: median(rounds.map((times) => quantile(times, 0.95))),
  calls: rounds.flat().length,
});

/** The largest difference, in units of `max(1, |expected|)`. */
export const difference = (found: ArrayLike<number>, expected: ArrayLike<number>) =>
  Array.from(expected).reduce(
    (worst, value, at) => Math.max(worst, Math.abs(found[at] - value) / Math.max(1, Math.abs(value))),
    0,
  );

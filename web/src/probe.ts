import { fail } from "./error.js";
import type { Execute } from "./model.js";
import { abs, elementCount, max, type Plan, type Variant } from "./plan.js";

/** Replays a variant's known answer, which catches a GPU or driver that computes wrongly. */
export const probe = (plan: Plan, variant: Variant, execute: Execute) => {
  const { dims, samples } = variant.probe;
  let state = variant.probe.seed;
  const generate = (input: Plan["inputs"][0]) =>
    new Int32Array(elementCount(input, dims)).map(() => {
      state = (state * 1664525 + 1013904223) >>> 0;
      // A greatest value of 0 gives NaN, which is stored as 0.
      return state >> 30 && 1 + ((state >>> 8) % input.range[1]);
    });
  return execute(dims, plan.inputs.map(generate), (result) =>
    samples.map(
      ([at, value]) => abs(result[at] - value) <= plan.tolerance * max(1, abs(value)) || fail("probe-failed"),
    ),
  );
};

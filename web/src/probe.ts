import { fail } from "./error.js";
import type { Execute } from "./model.js";
import { abs, elementCount, max, type Plan, type Variant } from "./plan.js";

/** Replays a variant's known answer, which catches a GPU or driver that computes wrongly. */
export const probe = (plan: Plan, { probe: { seed, dims, samples } }: Variant, execute: Execute) => {
  const inputs = plan.inputs.map((input) =>
    new Int32Array(elementCount(input, dims)).map(() => {
      seed = (seed * 1664525 + 1013904223) >>> 0;
      // A greatest value of 0 gives NaN, which is stored as 0.
      return seed >> 30 && 1 + ((seed >>> 8) % input.range[1]);
    }),
  );
  return execute(dims, inputs, (result) =>
    samples.map(
      ([index, value]) => abs(result[index] - value) <= plan.tolerance * max(1, abs(value)) || fail("probe-failed"),
    ),
  );
};

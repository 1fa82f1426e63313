import { fail } from "./error.js";
import type { Execute } from "./model.js";
import { abs, elementCount, max, type Plan, type Variant } from "./plan.js";

/** Replays a variant's known answer, which catches a GPU or driver that computes wrongly. */
export function probe(plan: Plan, variant: Variant, execute: Execute) {
  const { dims, greatest, samples } = variant.probe;
  let state = variant.probe.seed;
  function draw(most: number) {
    state = (state * 1664525 + 1013904223) >>> 0;
    return state >>> 30 && most ? 1 + ((state >>> 8) % most) : 0;
  }
  const inputs = plan.inputs.map((input, index) =>
    new Int32Array(elementCount(input, dims)).map(() => draw(greatest?.[index] ?? input.range[1])),
  );
  return execute(dims, inputs, (result) => {
    for (const [at, value] of samples) {
      if (!(abs(result[at] - value) <= plan.tolerance * max(1, abs(value)))) fail("probe-failed");
    }
  });
}

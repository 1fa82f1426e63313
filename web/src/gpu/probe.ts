import type { Execute } from "../engine.js";
import { fail, USE_CPU } from "../error.js";
import { toWords } from "../inputs.js";
import type { Plan, Variant } from "../plan.js";

/** Replays a variant's known answer, which catches a GPU or driver that computes wrongly. */
export function probe(plan: Plan, variant: Variant, execute: Execute) {
  const { dims, greatest, samples } = variant.probe;
  const tolerance = variant.tolerance ?? plan.tolerance;
  let seed = variant.probe.seed;

  function draw(most: number) {
    seed = (seed * 1664525 + 1013904223) >>> 0;
    const isZero = seed >>> 30 == 0 || most == 0;
    return isZero ? 0 : 1 + ((seed >>> 8) % most);
  }

  const inputs = plan.inputs.map((input, index) =>
    toWords(input, dims, () => draw(greatest?.[index] ?? input.range[1])),
  );
  return execute({ dims, inputs }, (result) => {
    for (const [index, expected] of samples) {
      const isClose = Math.abs(result[index] - expected) <= tolerance * Math.max(1, Math.abs(expected));
      if (!isClose) fail("probe-failed", `the GPU gives ${result[index]} for ${expected}`, USE_CPU);
    }
  });
}

// Seeded inputs, the same for every engine.

import type { Plan, Tensor } from "oneplan";

export type Inputs = Record<string, Tensor<Int32Array>>;

/**
 * `changing`: every slot is full and all text changes on each call. `repeated`: only the context changes.
 * `typical`: like `changing`, but with 12 options of about 20 bytes.
 */
export type Kind = "changing" | "repeated" | "typical";

export interface Workload {
  kind: Kind;
  /** The batch, then the other dimensions. Those left out are at their greatest. */
  dims: number[];
}

export const TYPICAL_OPTIONS = 12;
const TYPICAL_BYTES = [16, 24] as const;
const PRINTABLE_IDS = [33, 122] as const;

function generator(seed: number) {
  return (least: number, greatest: number) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return least + ((seed >>> 8) % (greatest - least + 1));
  };
}

function generate(plan: Plan, { kind, dims }: Workload, seed: number): Inputs {
  const entries = plan.inputs.map(({ name, shape, range }, index) => {
    const size = (dim: number) => dims[dim] ?? plan.dims[dim].max;
    const lengths = shape.map((extent) => (Array.isArray(extent) ? extent[0] * size(extent[1]) : extent));
    const data = new Int32Array(lengths.reduce((count, length) => count * length, 1));
    const role = plan.text?.[index];
    const isOption = role?.startsWith("options");
    const random = generator(isOption && kind == "repeated" ? 0 : seed * 64 + index);
    const [width, slots] = [lengths.at(-1)!, lengths.at(-2)!];
    // An option and its mask draw their lengths from the same sequence.
    const randomLength = generator(seed);
    for (let row = 0; row < data.length / width; row++) {
      let filled = width;
      if (kind == "typical" && role == "slots") filled = TYPICAL_OPTIONS;
      if (kind == "typical" && isOption) filled = row % slots < TYPICAL_OPTIONS ? randomLength(...TYPICAL_BYTES) : 0;
      for (let at = 0; at < Math.min(filled, width); at++) {
        const [least, greatest] = role ? PRINTABLE_IDS : [2, range[1]];
        const isFlag = role ? !["context", "options"].includes(role) : range[1] < 2 || /mask/.test(name);
        data[row * width + at] = isFlag ? Math.min(1, range[1]) : random(least, Math.min(greatest, range[1]));
      }
    }
    return [name, { data, dims: lengths }] as const;
  });
  return Object.fromEntries(entries);
}

/** Up to `count` different inputs; fewer when they are large, so that making them stays quick. */
export function inputsFor(plan: Plan, workload: Workload, count: number) {
  const all = [generate(plan, workload, 1)];
  const elements = Object.values(all[0]).reduce((sum, { data }) => sum + data.length, 0);
  while (all.length < Math.min(count, Math.max(2, 5e5 / elements))) all.push(generate(plan, workload, all.length + 1));
  return all;
}

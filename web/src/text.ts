// Text as inputs, and logits as a choice.

import { badInput } from "./error.js";
import type { InputSource } from "./inputs.js";
import type { Role } from "./plan.js";

/** `null` is an empty slot. */
export type Options = readonly (string | null)[];

export interface Choice {
  /** The position of the best option. */
  index: number;
  /** One per option. An empty slot has 0. */
  probabilities: number[];
  /** One per option. An empty slot has -Infinity. */
  logits: number[];
}

/** What a context and its options put into the input that has this role. */
export function textSource(role: Role, context: string, options: Options, truncate?: boolean): InputSource {
  if (role == "slots") {
    return { lengths: [options.length], fit: () => (slot) => options[slot] != null };
  }
  const texts = role.startsWith("context") ? [context] : options;
  const rows = texts.map((text) => new TextEncoder().encode(text ?? ""));
  const longest = Math.max(...rows.map((row) => row.length));
  const isMask = role.endsWith("Mask");
  return {
    lengths: [rows.length, longest],
    fit(shape) {
      const width = shape.at(-1)!;
      const slots = shape.at(-2) ?? 1;
      if (rows.length > slots) badInput(`the model has ${slots} slots`, "pass fewer options");
      if (longest > width && !truncate) {
        badInput(`a text has ${longest} bytes, but the model takes ${width}`, "shorten it, or pass truncate");
      }
      return (index) => {
        const byte = rows[Math.floor(index / width)]?.[index % width];
        if (byte == null) return 0;
        return isMask ? 1 : byte + 1;
      };
    },
  };
}

export function toChoice(options: Options, output: Float32Array): Choice {
  const logits = options.map((option, slot) => (option == null ? -Infinity : output[slot]));
  const best = Math.max(...logits);
  if (!Number.isFinite(best)) badInput("no option has a finite logit", "fill a slot");
  const weights = logits.map((logit) => Math.exp(logit - best));
  const total = weights.reduce((sum, weight) => sum + weight);
  return { index: logits.indexOf(best), probabilities: weights.map((weight) => weight / total), logits };
}

// Text as inputs, and logits as a choice.

import { badInput } from "./error.js";
import type { Source } from "./model.js";
import { exp, max, min, type Role } from "./plan.js";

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

const PADDING = -1;

/** What a context and its options put into the input that has this role. */
export const textSource = (role: Role, context: string, options: Options, truncate?: boolean): Source => {
  const rows =
    role == "slots"
      ? [options.map((option) => (option == null ? PADDING : 0))]
      : (role[0] == "c" ? [context] : options).map((text) => new TextEncoder().encode(text ?? ""));
  const longest = max(...rows.map((row) => row.length));
  const greatest = role.at(-1) == "k" ? 1 : 256;
  return [
    [rows.length, longest],
    (shape) => {
      const width = shape.at(-1)!;
      const element = (at: number) => min((rows[(at / width) | 0]?.[at % width] ?? PADDING) + 1, greatest);
      return rows.length <= (shape.at(-2) ?? 1) && (longest <= width || truncate) && element;
    },
  ];
};

export const choice = (options: Options, logits: Float32Array): Choice => {
  const live = options.map((option, slot) => (option == null ? -Infinity : logits[slot]));
  const best = max(...live);
  const total = live.reduce((sum, logit) => sum + exp(logit - best), 0) || badInput("options");
  return { index: live.indexOf(best), probabilities: live.map((logit) => exp(logit - best) / total), logits: live };
};

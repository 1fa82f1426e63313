// Drives onepass-webgpu, whose bundle is given by path.

import { pathToFileURL } from "node:url";
import type { Answer } from "./measure.js";
import { settings } from "./settings.js";

interface Engine {
  score(context: Int32Array, options: Int32Array, slots: Int32Array, batch: number): Promise<Float32Array>;
  wake(): Promise<void>;
}

interface Bundle {
  planFromOnnx(model: Uint8Array): object;
  Engine: { load(plan: object, model: Uint8Array, options: object): Promise<Engine> };
}

export interface Tuning {
  precision: "f32" | "f16";
  /** Its split-K target. */
  split: number;
}

export const DEFAULT_TUNING: Tuning = { precision: "f32", split: 4096 };
export const SPLITS = [4096, 16384, 65536];

/** Makes the peer's plan ahead of time, as ours is, and gives a function that loads it. */
export async function preparePeer(model: Uint8Array) {
  if (!settings.peer) throw Error("this section needs --peer");
  const bundle = (await import(pathToFileURL(settings.peer).href)) as Bundle;
  const plan = bundle.planFromOnnx(model);
  return async ({ precision, split }: Tuning, maxBatch = 1) => {
    const tuning = { splitTarget: split, qkvSplitTarget: split };
    const engine = await bundle.Engine.load(plan, model, { precision, tuning, maxBatch, allowSoftware: true });
    const answer: Answer = ({ context_ids, option_ids, option_mask }) =>
      engine.score(context_ids.data, option_ids.data, option_mask.data, context_ids.dims[0]);
    return { answer, wake: () => engine.wake() };
  };
}

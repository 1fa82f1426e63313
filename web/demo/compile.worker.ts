// Compiles off the page's thread.

import { OneplanError } from "oneplan";
import { compile, type Compiled } from "oneplan/compiler";
import { messageOf } from "./page.js";

export interface Job {
  model: File;
  others: File[];
  bounds: Record<string, number>;
}

export type Verdict = { compiled: Compiled; ms: number } | { error: string; refused: boolean };

const bytesOf = async (file: File) => new Uint8Array(await file.arrayBuffer());

async function judge({ model, others, bounds }: Job): Promise<Verdict> {
  try {
    const externalData = Object.fromEntries(
      await Promise.all(others.map(async (file) => [file.name, await bytesOf(file)] as const)),
    );
    const start = performance.now();
    const compiled = await compile(await bytesOf(model), { name: model.name, externalData, bounds });
    return { compiled, ms: performance.now() - start };
  } catch (error) {
    return { error: messageOf(error), refused: error instanceof OneplanError && error.code == "unsupported-model" };
  }
}

onmessage = async ({ data }: MessageEvent<Job>) => postMessage(await judge(data));

// Compiles off the page's thread.

import { compile, type Compiled } from "oneplan/compiler";
import type { Bytes } from "../shared/catalog.js";
import { toFault } from "../shared/failure.js";
import { serveWork } from "../shared/scripts.js";
import { dataLocations, findData } from "./external-data.js";
import type { Given } from "./intake.js";

export interface Job {
  wasm: Bytes;
  model: Given;
  given: Given[];
  bounds: Record<string, number>;
}

export type Verdict = {
  /** The files of external data that the model names. */
  locations: string[];
} & ({ kind: "compiled"; compiled: Compiled; ms: number } | { kind: "refused" | "unreadable"; message: string });

const bytesOf = async (file: File) => new Uint8Array(await file.arrayBuffer());

async function judge({ wasm, model, given, bounds }: Job): Promise<Verdict> {
  let locations: string[] = [];
  try {
    const onnx = await bytesOf(model.file);
    locations = dataLocations(onnx);
    const externalData: Record<string, Bytes> = {};
    for (const { location, file } of findData(model, locations, given)) externalData[location] = await bytesOf(file);

    const start = performance.now();
    const compiled = await compile(onnx, { name: model.file.name, externalData, bounds, wasm });
    return { kind: "compiled", compiled, ms: performance.now() - start, locations };
  } catch (error) {
    const { code, message } = toFault(error);
    if (code == "unsupported-model") return { kind: "refused", message, locations };
    if (code == "unreadable-model") return { kind: "unreadable", message, locations };
    if (error instanceof DOMException) {
      const message = "A file has changed since you gave it, or is too large for this browser. Choose it again.";
      return { kind: "unreadable", message, locations };
    }
    // Anything else says nothing about the model.
    throw error;
  }
}

serveWork(judge);

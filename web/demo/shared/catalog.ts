// The files that the pages download. scripts/site.ts publishes them, and writes their catalog into each page.

import type { Plan } from "oneplan";

export type Bytes = Uint8Array<ArrayBuffer>;

export interface Asset {
  /** What a sentence calls it. */
  title: string;
  /** Its name before it was published, which is how a plan asks for it. */
  name: string;
  /** It holds the checksum, so that no cache mistakes one deployment's file for another's. */
  url: string;
  size: number;
  gzipped: number;
  checksum: string;
}

export interface Catalog {
  onnx: Asset;
  plan: Asset;
  /** What the CPU plays. */
  layers: Asset;
  /** What the GPU plays. */
  kernels: Asset[];
  /** The imports `oneplan` and `oneplan/webgpu`. */
  player: Asset;
  gpuPlayer: Asset;
  ortScript: Asset;
  ortWasm: Asset;
  solver: Asset;
  compiler: Asset;
  compareWorker: Asset;
  compileWorker: Asset;
  /** The model's inputs for one position, for an engine that reads no plan. */
  inputs: { name: string; role: NonNullable<Plan["text"]>[number]; dims: number[] }[];
}

declare global {
  /** Only pages have it. A worker is sent what it needs. */
  const CATALOG: Catalog;
}

/** FNV-1a. It only has to notice accidents, and unlike `crypto.subtle` it works on plain HTTP. */
export function checksum(bytes: Uint8Array) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < bytes.length; at++) hash = Math.imul(hash ^ bytes[at], 0x01000193);
  return (hash >>> 0).toString(16).padStart(8, "0");
}

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
export const gzippedSize = (assets: Asset[]) => sum(assets.map(({ gzipped }) => gzipped));

// Plays a plan on WebGPU where that works, and otherwise runs its ONNX file in onnxruntime-web.

import { type ErrorCode, type LoadOptions, load as loadOnGpu, type Model, OneplanError } from "oneplan";
import { loader } from "./load.js";
import { startOrt } from "./ort.js";

export interface FallbackOptions extends LoadOptions {
  /** Skips WebGPU. */
  backend?: "wasm";
}

export interface FallbackModel extends Model {
  backend: "webgpu" | "wasm";
  /** Why WebGPU was given up. */
  reason?: OneplanError;
}

/** A driver that cannot build a kernel shows as a bad plan. Faults in the files would only recur. */
const GPU_FAULTS: ErrorCode[] = [
  "no-webgpu",
  "software-adapter",
  "device-limits",
  "out-of-memory",
  "probe-failed",
  "device-lost",
  "bad-plan",
];

const loadOnCpu = loader<FallbackOptions>(startOrt);

/** Like the player's `load`. onnxruntime-web is downloaded only if it is needed. */
export async function load(source: string | URL | Uint8Array, options: FallbackOptions = {}): Promise<FallbackModel> {
  let reason: OneplanError | undefined;
  if (options.backend != "wasm") {
    try {
      return { ...(await loadOnGpu(source, options)), backend: "webgpu" };
    } catch (error) {
      if (!(error instanceof OneplanError && GPU_FAULTS.includes(error.code))) throw error;
      reason = error;
    }
  }
  return { ...(await loadOnCpu(source, options)), backend: "wasm", reason };
}

import type { DeviceOptions } from "./device.js";
import type { FileOptions } from "./files.js";
import { loader } from "./load.js";
import { startWebGpu } from "./webgpu.js";

export { type ErrorCode, OneplanError } from "./error-type.js";
export type { Tensor } from "./inputs.js";
export type { Model, Session } from "./model.js";
export type { Plan } from "./plan.js";
export type { Choice } from "./text.js";

export interface LoadOptions extends FileOptions, DeviceOptions {}

/** Loads a plan from its URL or its bytes. The model has passed its hashes and a probe when this resolves. */
export const load = loader<LoadOptions>(startWebGpu);

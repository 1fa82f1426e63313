// `oneplan/webgpu`: the GPU player alone.

import { attempt } from "./attempt.js";
import { check, fetcher, type FileOptions, openPlan, type PlanSource } from "./files.js";
import { type DeviceOptions, findHost, openDevice } from "./gpu/device.js";
import { startGpu } from "./gpu/engine.js";
import { type Model, serve } from "./model.js";

export { type ErrorCode, OneplanError } from "./error-type.js";
export type { Tensor } from "./inputs.js";
export type { Model, Session } from "./model.js";
export type { Plan } from "./plan.js";
export type { Choice } from "./text.js";

export interface LoadOptions extends FileOptions, DeviceOptions {}

/** Loads a plan from its URL or its bytes. The model has passed its hashes and a probe when this resolves. */
export function load(source: PlanSource, options: LoadOptions = {}): Promise<Model> {
  return attempt(source, options, async (options, owned) => {
    const { plan, url } = await openPlan(source, options);
    const fetchFile = fetcher(url, options);
    const files = plan.files.map((file) => check(file, fetchFile(file)));
    // One may fail while the device opens, before anything waits for it.
    void Promise.allSettled(files);
    const gpu = await openDevice(plan.variants, await findHost(plan.variants, options), owned);
    return serve(plan, await startGpu(gpu, plan, files), owned);
  });
}

// `oneplan`: plays a plan on WebGPU where that works, and on the CPU until then and everywhere else.

import { attempt } from "./attempt.js";
import { cpuFiles, startCpu } from "./cpu/engine.js";
import { download } from "./downloads.js";
import type { Owned } from "./engine.js";
import type { OneplanError } from "./error-type.js";
import { badInput } from "./error.js";
import { type Bundle, openPlan, type PlanSource } from "./files.js";
import { GpuLaunch, offersGpu } from "./gpu/launch.js";
import { locate } from "./host.js";
import { type Model as Calls, serve } from "./model.js";
import { type Backend, Router } from "./router.js";
import { load as loadOnGpu, type LoadOptions as GpuOptions } from "./webgpu.js";

export { type Choice, type ErrorCode, OneplanError, type Plan, type Session, type Tensor } from "./webgpu.js";
export type { Backend };

export interface LoadOptions extends GpuOptions {
  /** Uses this back end alone. */
  backend?: Backend;
}

export interface Model extends Calls {
  /** Where calls will settle. It turns to `"wasm"` when the GPU is given up. */
  readonly backend: Backend;
  /** The error that ruled WebGPU out. */
  readonly reason?: OneplanError;
  /** Resolves once the GPU has taken over or been given up. It never rejects. */
  readonly settled: Promise<Backend>;
}

/** The names that `oneplan/fallback` has for the same types. */
export type { LoadOptions as FallbackOptions, Model as FallbackModel };

/** Loads a plan from its URL or its bytes. When this resolves, every hash has passed and a back end can answer. */
export async function load(place: PlanSource, given: LoadOptions = {}): Promise<Model> {
  const { source, options } = await locate(place, given);
  const { backend } = options;
  if (backend == "webgpu") return { ...(await loadOnGpu(source, options)), backend, settled: Promise.resolve(backend) };
  if (backend && backend != "wasm") badInput(`there is no back end ${String(backend)}`, 'pass "webgpu" or "wasm"');
  return attempt(source, options, async (options, owned) => start(await openPlan(source, options), options, owned));
}

async function start(bundle: Bundle, options: LoadOptions, owned: Owned) {
  const { plan, url } = bundle;
  const triesGpu = options.backend != "wasm";
  const gpuFiles = triesGpu && offersGpu(options) ? plan.files : [];
  const downloads = download(url, [...gpuFiles, ...cpuFiles(plan)], options);

  const router = new Router(plan, cpuRestarter(bundle, options));
  owned.push(router);
  const gpu = triesGpu
    ? new GpuLaunch(
        plan,
        gpuFiles.map((file) => downloads.get(file)!),
        options,
      )
    : undefined;
  await Promise.all([
    ...Array.from(downloads, ([file, { checked }]) => (file == plan.layers ? checked.catch(unlessAbsent) : checked)),
    router.start(gpu, (signal) => startCpu(plan, downloads, signal)),
  ]);
  router.open();
  return toModel(serve(plan, router, owned), router);
}

/** The GPU can play where a site does not serve the layers. Wrong ones are an error on either back end. */
function unlessAbsent(error: OneplanError) {
  if (error.code != "download" && error.code != "html-page") throw error;
}

// The closures that last as long as the model are made below, where they cannot keep the files alive.

/** The caller's signal and progress were for `load` alone. */
function cpuRestarter({ plan, url }: Bundle, options: LoadOptions) {
  return (signal: AbortSignal) =>
    attempt(url, { ...options, signal, onProgress: undefined }, (options) =>
      startCpu(plan, download(url, cpuFiles(plan), options), signal),
    );
}

function toModel(calls: Calls, router: Router): Model {
  return {
    ...calls,
    get backend() {
      return router.backend;
    },
    get reason() {
      return router.reason;
    },
    settled: router.settled,
  };
}

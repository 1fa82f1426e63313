// Plays a plan on WebGPU: uploads the weights, then builds and probes variants as calls need them.

import { allocate, type Gpu, lacks, noVariant } from "./device.js";
import type { Engine, Execute } from "../engine.js";
import { badPlan } from "../error.js";
import type { Bytes } from "../files.js";
import { createKernels } from "./kernels.js";
import { evaluate, isShader, type Plan, type Variant } from "../plan.js";
import { probe } from "./probe.js";
import { buildVariant, type Loaded } from "./variant.js";
import { loadWeights } from "./weights.js";

/** Resolves once the weights are on the GPU and the best variant has passed its probe. */
export async function startGpu(gpu: Gpu, plan: Plan, files: Promise<Bytes>[]): Promise<Engine> {
  const weights = await allocate(gpu, plan.load.buffers);
  const code = files.map((file, index) => (isShader(plan, index) ? file : undefined));
  const kernels = createKernels(gpu, plan, code);
  const contents = Promise.all(files);
  const uploaded = loadWeights(gpu, plan, contents, weights, kernels);
  const engine = createEngine({ gpu, plan, kernels, weights }, uploaded);
  // Every variant holds a batch of 0, so this builds the best one, while the weights download.
  await Promise.all([contents, uploaded, engine.prepare(plan.dims.map(() => 0))]);
  return engine;
}

/** The engine's closures are made here, where they cannot keep the files alive. */
function createEngine(loaded: Loaded, uploaded: Promise<void>): Engine {
  const { gpu, plan, kernels } = loaded;
  const usable = plan.variants.filter((variant) => !lacks(gpu.device, variant));
  const built = new Map<Variant, Execute>();
  /** Why the last variant was dropped. */
  let failure: unknown;

  async function build(variant: Variant) {
    const execute = await buildVariant(loaded, variant);
    await uploaded;
    await probe(plan, variant, execute);
    built.set(variant, execute);
    return execute;
  }

  /** Takes the first variant that holds the batch, or else the roomiest, and drops it if it fails. */
  async function prepare(dims: number[]) {
    const batches = usable.map((variant) => Math.min(evaluate(variant.batch, dims), dims[0]));
    const batch = Math.max(...batches);
    const holdsSome = batch >= Math.min(1, dims[0]);
    if (!holdsSome && failure) badPlan(failure);
    if (!holdsSome) noVariant(gpu.device, plan.variants);
    const best = batches.indexOf(batch);
    try {
      return { batch, execute: built.get(usable[best]) ?? (await build(usable[best])) };
    } catch (error) {
      failure = error;
      usable.splice(best, 1);
      return prepare(dims);
    }
  }

  function wake() {
    const { call, execute } = loaded.last!;
    loaded.isReusable = false;
    return execute(call);
  }

  return { prepare, wake, createState: (owned) => kernels.createState(owned) };
}

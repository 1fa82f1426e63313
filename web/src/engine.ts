// Plays a plan on WebGPU: uploads the weights, then builds and probes variants as calls need them.

import { allocated, createBuffer, type DeviceOptions, type Gpu, lacks, openDevice } from "./device.js";
import { badPlan, fail } from "./error.js";
import type { Bundle } from "./files.js";
import { type Bind, binder } from "./kernels.js";
import type { Engine, Execute, Owned, Prepare } from "./model.js";
import { evaluate, max, min, type Plan, type Variant } from "./plan.js";
import { probe } from "./probe.js";
import { buildVariant, type History } from "./variant.js";
import { loadWeights } from "./weights.js";

/** Resolves once the weights are on the GPU and the best variant has passed its probe. */
export async function play([plan, fetchFiles]: Bundle, options: DeviceOptions, owned: Owned): Promise<Engine> {
  const gpu = await openDevice(plan.variants, options, owned);
  const shared = await allocated(gpu, () => plan.load.buffers.map((size) => createBuffer(gpu, size)));
  const files = fetchFiles();
  const code = files.map((file, index) => (plan.kernels.some((kernel) => kernel.file == index) ? file : undefined));
  const bind = binder(gpu, plan, code);
  const contents = Promise.all(files);
  const weights = loadWeights(gpu, plan, contents, shared, bind);
  const engine = choosingVariants(gpu, plan, shared, bind, weights);
  // Every variant holds a batch of 0, so this builds the best one, while the weights download.
  const [prepare] = engine;
  await Promise.all([contents, weights, prepare(plan.dims.map(() => 0))]);
  return engine;
}

/** The engine's closures are made here, where they cannot keep the files alive. */
function choosingVariants(gpu: Gpu, plan: Plan, shared: GPUBuffer[], bind: Bind, weights: Promise<void>): Engine {
  const usable = plan.variants.filter((variant) => !lacks(gpu.device, variant));
  const built = new Map<Variant, Execute>();
  const history: History = {};
  /** Why the last variant was dropped. */
  let failure: unknown;

  async function build(variant: Variant) {
    const execute = await buildVariant(gpu, plan, variant, shared, bind, history);
    await weights;
    await probe(plan, variant, execute);
    built.set(variant, execute);
    return execute;
  }

  function giveUp() {
    const lacking = plan.variants.map((variant) => lacks(gpu.device, variant)).findLast(Boolean);
    return !failure && lacking ? fail("device-limits", lacking) : badPlan(failure ?? "no variant holds the call");
  }

  /** Takes the first variant that holds the batch, or else the roomiest, and drops it if it fails. */
  const prepare: Prepare = async (dims) => {
    const batches = usable.map(({ batch }) => min(evaluate(batch, dims), dims[0]));
    const best = batches.indexOf(max(...batches));
    if (!(batches[best] >= min(1, dims[0]))) giveUp();
    try {
      return [batches[best], built.get(usable[best]) ?? (await build(usable[best]))];
    } catch (error) {
      failure = error;
      usable.splice(best, 1);
      return prepare(dims);
    }
  };
  return [prepare, () => history.repeat!()];
}

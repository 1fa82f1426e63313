// Plays a plan's layers on WebAssembly, a slice at a time.

import type { Downloads } from "../downloads.js";
import type { Engine, Execute } from "../engine.js";
import { nextTask } from "../host.js";
import { isShader, outputLength, type Plan } from "../plan.js";
import { Instance } from "./instance.js";
import { cpuModule } from "./module.js";
import { inSlices } from "./slices.js";

/** Stands for a slow core, until calls that take longer than this have been measured. */
const FIRST_GUESS = { multiplications: 1e8, ms: 20 };

/** The layers, and the files that hold weights. None, if the CPU cannot play the plan. */
export function cpuFiles(plan: Plan) {
  if (!plan.layers || plan.state) return [];
  return [plan.layers, ...plan.files.filter((_, index) => !isShader(plan, index))];
}

/** Packs the weights while they are hashed, and resolves once both are done. `signal` also stops later calls. */
export async function startCpu(plan: Plan, downloads: Downloads, signal: AbortSignal) {
  const instance = await Instance.create(await cpuModule(plan));
  try {
    const layers = await downloads.get(plan.layers!)!.checked;
    const weights = plan.files.map(async (file, index) =>
      isShader(plan, index) ? undefined : downloads.get(file)!.unchecked,
    );
    const files = await Promise.all(weights);
    // Handing them over to be hashed has taken long enough for one task.
    await nextTask();
    instance.open(layers, files);
    await inSlices(() => instance.load(), signal);
  } finally {
    // Also after a failure, of which a wrong file would be the true cause.
    await Promise.all(cpuFiles(plan).map((file) => downloads.get(file)!.checked));
  }
  signal.throwIfAborted();
  return new CpuEngine(plan, instance, signal);
}

export class CpuEngine implements Engine {
  readonly #plan: Plan;
  readonly #instance: Instance;
  readonly #signal: AbortSignal;
  readonly #done = { ...FIRST_GUESS };

  constructor(plan: Plan, instance: Instance, signal: AbortSignal) {
    this.#plan = plan;
    this.#instance = instance;
    this.#signal = signal;
  }

  /** How long a call would take at the rate so far, and how long its first piece would. */
  estimateMs(dims: number[]) {
    const whole = (this.#instance.work(dims) * this.#done.ms) / this.#done.multiplications;
    return { whole, piece: (whole * this.#instance.piece(dims)) / dims[0] };
  }

  prepare(dims: number[]) {
    return Promise.resolve({ batch: this.#instance.piece(dims), execute: this.#execute });
  }

  wake() {
    return Promise.resolve();
  }

  createState() {
    return Promise.resolve(undefined);
  }

  readonly #execute: Execute = async (call, consume) => {
    const instance = this.#instance;
    const begun = performance.now();
    instance.start(call);
    await inSlices(() => instance.advance(), this.#signal);
    consume?.(instance.result(outputLength(this.#plan, call.dims)));
    this.#done.ms += performance.now() - begun;
    this.#done.multiplications += instance.work(call.dims);
  };
}

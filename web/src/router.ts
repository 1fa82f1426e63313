// An engine of two engines: the CPU answers until the GPU is ready, and again if the GPU fails.

import { join, totalLength } from "./arrays.js";
import { CpuEngine } from "./cpu/engine.js";
import { cpuModule } from "./cpu/module.js";
import { answer, type Engine, type Execute, type Owned } from "./engine.js";
import { OneplanError } from "./error-type.js";
import { toOneplanError, withNeither } from "./error.js";
import type { GpuLaunch } from "./gpu/launch.js";
import { nextTask } from "./host.js";
import { Latch } from "./latch.js";
import type { Plan } from "./plan.js";

export type Backend = "webgpu" | "wasm";

/** The signal stops the engine's work, while it starts and afterwards. */
type StartCpu = (signal: AbortSignal) => Promise<CpuEngine>;

/** A modest guess of how long after `load` the GPU is ready. */
const GPU_START_MS = 400;
/** How often a call that waits for the GPU weighs the CPU again. */
const RECONSIDER_MS = 100;

export class Router implements Engine {
  reason?: OneplanError;
  readonly #plan: Plan;
  readonly #restartCpu: StartCpu;
  readonly #settled = new Latch<Backend>();
  /** Until the GPU is given up. */
  #launch?: GpuLaunch;
  /** From when it has taken over. */
  #gpu?: Engine;
  #cpu?: CpuEngine;
  #cpuWork = new AbortController();
  #openedAt = 0;
  #hasBeenCalled = false;
  #isDestroyed = false;

  /** `restartCpu` reads the files again. */
  constructor(plan: Plan, restartCpu: StartCpu) {
    this.#plan = plan;
    this.#restartCpu = restartCpu;
  }

  get backend(): Backend {
    return this.#launch ? "webgpu" : "wasm";
  }

  get settled() {
    return this.#settled.opened;
  }

  /** Resolves once either back end can answer. */
  async start(launch: GpuLaunch | undefined, startCpu: StartCpu) {
    this.#launch = launch;
    if (launch) void this.#follow(launch);
    else this.#settled.open("wasm");
    try {
      const cpu = await startCpu(this.#cpuWork.signal);
      if (!this.#gpu) this.#cpu = cpu;
      await Promise.race([launch?.vetted, this.settled]);
    } catch (error) {
      launch?.proceed();
      if ((await this.settled) == "wasm") throw withNeither(this.reason, error);
    }
  }

  /** Marks the moment from which calls can come. The GPU does not hold back for a first call that is late. */
  open() {
    this.#openedAt = performance.now();
    void nextTask().then(() => this.#hasBeenCalled || this.#launch?.proceed());
  }

  async prepare(dims: number[]): ReturnType<Engine["prepare"]> {
    this.#hasBeenCalled = true;
    while (!this.#settled.isOpen && !this.#cpuAnswersSooner(dims)) {
      await Promise.race([this.settled, new Promise((resolve) => setTimeout(resolve, RECONSIDER_MS))]);
    }
    const engine = await this.#engine();
    try {
      const { batch, execute } = await engine.prepare(dims);
      return { batch, execute: this.#guard(engine, execute, batch == dims[0]) };
    } catch (error) {
      await this.#abandon(engine, error);
      return this.prepare(dims);
    }
  }

  async wake() {
    if (!this.#settled.isOpen) return;
    const engine = await this.#engine();
    await engine.wake().catch((error) => this.#abandon(engine, error));
  }

  /** A plan with state is on the GPU by the time it has loaded. */
  async createState(owned: Owned) {
    return this.#gpu?.createState(owned);
  }

  destroy() {
    this.#isDestroyed = true;
    this.#cpuWork.abort();
    this.#launch?.destroy();
    this.#cpu = this.#gpu = undefined;
    this.#settled.open("wasm");
  }

  /** Hands over to the GPU when it is ready, and back when it is lost. */
  async #follow(launch: GpuLaunch) {
    try {
      const { engine, device } = await launch.ready;
      if (this.#isDestroyed) return;
      // A CPU that has started may be in the middle of a piece, which it finishes.
      if (!this.#cpu) this.#cpuWork.abort();
      this.#cpu = undefined;
      this.#gpu = engine;
      this.#settled.open("webgpu");
      // Where the CPU cannot stand in, the next call meets the loss and reports it.
      launch.watch(device, (error) => void Promise.allSettled([this.#abandon(engine, error)]));
    } catch (error) {
      this.#giveUpGpu(toOneplanError(error));
    }
  }

  #giveUpGpu(reason: OneplanError) {
    if (this.#isDestroyed) return;
    // A copy, since the frames of its stack may keep the files alive.
    this.reason ??= new OneplanError(reason.code, reason.message);
    this.#launch?.destroy();
    this.#launch = this.#gpu = undefined;
    this.#settled.open("wasm");
  }

  /** Whether the CPU would finish the next piece of a call before the GPU is ready. */
  #cpuAnswersSooner(dims: number[]) {
    const waited = performance.now() - this.#openedAt;
    // The longer that it is overdue, the longer it is likely to take yet.
    const gpuMs = Math.max(GPU_START_MS - waited, waited / 2);
    const { whole, piece } = this.#cpu?.estimateMs(dims) ?? { whole: Infinity, piece: Infinity };
    if (whole > gpuMs) this.#launch?.proceed();
    return piece <= gpuMs;
  }

  async #engine(): Promise<Engine> {
    if (this.#isDestroyed) throw Error("the model is disposed");
    const running = this.#gpu ?? this.#cpu;
    if (running) return running;
    this.#cpuWork = new AbortController();
    this.#cpu = await this.#restartCpu(this.#cpuWork.signal);
    return this.#cpu;
  }

  /** A piece that fails on one back end is answered by the other. */
  #guard(engine: Engine, execute: Execute, endsCall: boolean): Execute {
    return async (piece, consume, state) => {
      try {
        await execute(piece, consume, state);
      } catch (error) {
        await this.#abandon(engine, error);
        const outputs = await answer(this.#plan, this, piece);
        const parts = this.#plan.outputs.map(({ name }) => outputs[name].data);
        consume?.(join(parts, new Float32Array(totalLength(parts))));
      }
      // In a later task, so that the caller has the answer first.
      if (endsCall && !this.#settled.isOpen) void nextTask().then(() => this.#launch?.proceed());
    };
  }

  /** Drops an engine that has failed. Rejects if the other back end cannot take its place. */
  async #abandon(engine: Engine, error: unknown) {
    if (this.#isDestroyed) throw error;
    if (engine instanceof CpuEngine) {
      // Its instance is dead. Without a GPU, the next call makes another.
      this.#cpu = undefined;
      if (!this.#launch) throw error;
      return;
    }
    const reason = toOneplanError(error);
    try {
      await cpuModule(this.#plan);
    } catch (obstacle) {
      throw withNeither(reason, obstacle);
    }
    this.#giveUpGpu(reason);
  }
}

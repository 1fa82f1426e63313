// Gets the GPU ready beside the CPU, without getting in front of the CPU's first answer.

import type { Download } from "../downloads.js";
import { type Engine, free, type Owned } from "../engine.js";
import { isNode } from "../host.js";
import { Latch } from "../latch.js";
import type { Plan } from "../plan.js";
import { type DeviceOptions, deviceLost, findHost, openDevice } from "./device.js";
import { startGpu } from "./engine.js";

/** Files that take longer than this to arrive are downloading, and leave the thread idle. */
const AT_HAND_MS = 100;

export function offersGpu({ device, gpu }: DeviceOptions) {
  return Boolean(device ?? gpu ?? globalThis.navigator?.gpu);
}

/**
 * A browser opens a device in another process, so there it goes ahead at once. Dawn for Node blocks the thread for
 * longer than the CPU takes to answer, so with the files at hand it holds back until `proceed`.
 */
export class GpuLaunch {
  /** Resolves once the GPU can answer. */
  readonly ready: Promise<{ engine: Engine; device: GPUDevice }>;
  readonly #vetted = new Latch();
  readonly #turn = new Latch();
  readonly #owned: Owned = [];
  #isDestroyed = false;

  /** `files` is empty where no GPU is on offer. */
  constructor(plan: Plan, files: Download[], options: DeviceOptions) {
    this.ready = this.#launch(plan, files, options);
  }

  /** Resolves once the adapter is no reason to expect anything but the GPU. */
  get vetted() {
    return this.#vetted.opened;
  }

  proceed() {
    this.#turn.open();
  }

  /** Tells of the device's loss, until `destroy`. */
  watch(device: GPUDevice, onLoss: (error: unknown) => void) {
    this.#owned.push(new LossWatch(device, onLoss));
  }

  destroy() {
    this.#isDestroyed = true;
    free(this.#owned);
    this.proceed();
  }

  async #launch(plan: Plan, files: Download[], options: DeviceOptions) {
    if (isNode() && offersGpu(options)) await this.#proceedUnlessAtHand(files);
    else this.proceed();
    // If any adapter will do, even asking for one can wait.
    if (options.allowSoftware && !this.#turn.isOpen) await this.#awaitTurn();
    const host = await findHost(plan.variants, options);
    await this.#awaitTurn();
    try {
      const gpu = await openDevice(plan.variants, host, this.#owned);
      this.#stopIfDestroyed();
      const contents = files.map(({ checked }) => checked);
      return { engine: await startGpu(gpu, plan, contents), device: gpu.device };
    } finally {
      // More may have been made since.
      if (this.#isDestroyed) free(this.#owned);
    }
  }

  async #proceedUnlessAtHand(files: Download[]) {
    const timer = setTimeout(() => this.proceed(), AT_HAND_MS);
    await Promise.race([Promise.allSettled(files.map(({ unchecked }) => unchecked)), this.#turn.opened]);
    clearTimeout(timer);
    this.#stopIfDestroyed();
  }

  async #awaitTurn() {
    this.#vetted.open();
    await this.#turn.opened;
    this.#stopIfDestroyed();
  }

  #stopIfDestroyed() {
    if (this.#isDestroyed) throw Error("the launch was called off");
  }
}

/** It can let go of its listener, which a borrowed device would otherwise keep alive with the whole model. */
class LossWatch {
  #onLoss?: (error: unknown) => void;

  constructor(device: GPUDevice, onLoss: (error: unknown) => void) {
    this.#onLoss = onLoss;
    device.lost.then(deviceLost).catch((error) => this.#onLoss?.(error));
  }

  destroy() {
    this.#onLoss = undefined;
  }
}

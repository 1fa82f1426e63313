// Watches and disturbs both back ends from outside, in a page.

import type { Page } from "playwright-core";

type Export = () => number;

declare global {
  /** How often each export of the CPU player was called. */
  var cpuCalls: Record<string, number>;
  /** Stands in for an export, and is given the real one. */
  var tamper: Record<string, ((real: Export) => number) | undefined>;
  /** The memory of each instance of the CPU player, and each file that was hashed. */
  var held: { memories: WeakRef<object>[]; files: WeakRef<object>[] };
  /** A source of devices that opens none until `release`. */
  function slowGpu(): { gpu: GPU; release: () => void; device: Promise<GPUDevice> };
  /** "ok", the code of a `OneplanError` that has a cause and a remedy, or the name of another error. */
  function outcome(work: Promise<unknown>): Promise<string>;
}

/** Runs in a page before its scripts. */
function spy() {
  globalThis.cpuCalls = { load: 0, start: 0, advance: 0 };
  globalThis.tamper = {};
  globalThis.held = { memories: [], files: [] };

  const { instantiate } = WebAssembly;
  const watched =
    (name: string, real: (...args: unknown[]) => number) =>
    (...args: unknown[]) => {
      cpuCalls[name]++;
      return tamper[name] ? tamper[name](() => real(...args)) : real(...args);
    };
  Reflect.set(WebAssembly, "instantiate", async (module: WebAssembly.Module, imports: WebAssembly.Imports) => {
    const { memory, ...functions } = (await instantiate(module, imports)).exports;
    held.memories.push(new WeakRef(memory as WebAssembly.Memory));
    const entries = Object.entries(functions).map(([name, real]) => [name, watched(name, real as Export)] as const);
    return { exports: { memory, ...Object.fromEntries(entries) } };
  });

  const digest = crypto.subtle?.digest.bind(crypto.subtle);
  if (digest) {
    crypto.subtle.digest = (name, bytes) => {
      held.files.push(new WeakRef((bytes as Uint8Array).buffer));
      return digest(name, bytes);
    };
  }

  globalThis.slowGpu = () => {
    let release!: () => void;
    let opened!: (device: Promise<GPUDevice>) => void;
    const released = new Promise<void>((resolve) => (release = resolve));
    const device = new Promise<GPUDevice>((resolve) => (opened = resolve));
    async function requestAdapter() {
      const adapter = (await navigator.gpu.requestAdapter())!;
      const request = adapter.requestDevice.bind(adapter);
      adapter.requestDevice = (descriptor) => {
        opened(released.then(() => request(descriptor)));
        return device;
      };
      return adapter;
    }
    return { gpu: { requestAdapter } as GPU, release, device };
  };

  globalThis.outcome = (work) =>
    work.then(
      () => "ok",
      async (error: Error) => {
        const { OneplanError } = await import("oneplan/webgpu");
        return error instanceof OneplanError && /: .+\n {2}remedy: \S/s.test(error.message) ? error.code : error.name;
      },
    );
}

export async function spyOn(page: Page, url: string) {
  await page.addInitScript(spy);
  await page.goto(url);
  return page;
}

/** How many of the things in `held` survive a collection. */
export async function survivors(page: Page) {
  await (await page.context().newCDPSession(page)).send("HeapProfiler.collectGarbage");
  return page.evaluate(() => {
    const alive = (all: WeakRef<object>[]) => all.filter((one) => one.deref()).length;
    return { memories: alive(held.memories), files: alive(held.files) };
  });
}

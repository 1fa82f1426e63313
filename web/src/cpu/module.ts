// The CPU player's WebAssembly: the best build that this host accepts, compiled once.

import { COMPILE_AGAIN, fail } from "../error.js";
import { decode } from "../files.js";
import { nextTask, unpack } from "../host.js";
import type { Plan } from "../plan.js";
import { RELAXED, TO_PLAIN } from "./builds.js";
import { applyDelta, type Step } from "./delta.js";

let compiled: Promise<WebAssembly.Module> | undefined;

/** Rejects with `no-fallback` if the CPU cannot play this plan here. */
export async function cpuModule(plan: Plan) {
  if (plan.state) fail("no-fallback", "a plan with state cannot play on the CPU", "use a device with WebGPU");
  if (!plan.layers) fail("no-fallback", "the plan has no layers for the CPU to play", COMPILE_AGAIN);
  compiled ??= compile();
  return compiled;
}

async function compile() {
  // Files that are at hand start to be hashed first, since another thread does that.
  await nextTask();
  const bytes = await chooseBuild();
  try {
    return await WebAssembly.compile(bytes);
  } catch (error) {
    // The bytes are valid, so only a policy can be against them.
    const remedy = "add 'wasm-unsafe-eval' to script-src in the content security policy";
    fail("no-fallback", `WebAssembly is forbidden here (${String(error)})`, remedy);
  }
}

async function chooseBuild() {
  if (!globalThis.WebAssembly) fail("no-fallback", "there is no WebAssembly", "turn it on in the browser's settings");
  // Safari gained this together with SIMD.
  if (!globalThis.DecompressionStream) noSimd();
  const relaxed = await unpack(RELAXED);
  if (WebAssembly.validate(relaxed)) return relaxed;
  const plain = applyDelta(relaxed, JSON.parse(decode(await unpack(TO_PLAIN))) as Step[]);
  if (WebAssembly.validate(plain)) return plain;
  noSimd();
}

function noSimd(): never {
  fail("no-fallback", "the browser is too old for WebAssembly SIMD", "update the browser");
}

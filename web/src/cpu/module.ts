// The CPU player's WebAssembly: the best build that this host accepts, compiled once.

import { applyDelta } from "fossil-delta";
import { COMPILE_AGAIN, fail } from "../error.js";
import type { Bytes } from "../files.js";
import type { Plan } from "../plan.js";
import { RELAXED, TO_PLAIN } from "./builds.js";

let compiled: Promise<WebAssembly.Module> | undefined;

/** Rejects with `no-fallback` if the CPU cannot play this plan here. */
export async function cpuModule(plan: Plan) {
  if (plan.state) fail("no-fallback", "a plan with state cannot play on the CPU", "use a device with WebGPU");
  if (!plan.layers) fail("no-fallback", "the plan has no layers for the CPU to play", COMPILE_AGAIN);
  compiled ??= compile();
  return compiled;
}

async function compile() {
  const bytes = chooseBuild();
  try {
    return await WebAssembly.compile(bytes);
  } catch (error) {
    // The bytes are valid, so only a policy can be against them.
    const remedy = "add 'wasm-unsafe-eval' to script-src in the content security policy";
    fail("no-fallback", `WebAssembly is forbidden here (${String(error)})`, remedy);
  }
}

function chooseBuild() {
  const remedy = "update the browser, or turn its WebAssembly on";
  if (!globalThis.WebAssembly) fail("no-fallback", "there is no WebAssembly", remedy);
  const relaxed = fromBase64(RELAXED);
  if (WebAssembly.validate(relaxed)) return relaxed;
  const plain = applyDelta(relaxed, fromBase64(TO_PLAIN), { verifyChecksum: false }) as Bytes;
  if (WebAssembly.validate(plain)) return plain;
  fail("no-fallback", "this WebAssembly has no SIMD", remedy);
}

function fromBase64(text: string) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return bytes;
}

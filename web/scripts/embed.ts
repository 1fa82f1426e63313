// Builds the CPU player twice, and makes the module that src/cpu/builds.d.ts declares.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { zlibAsync } from "@gfx/zopfli";
import type { Plugin } from "esbuild";
import { applyDelta } from "../src/cpu/delta.js";
import { createDelta } from "./delta.js";
import { buildWasm } from "./tools.js";

function buildCpu(...features: string[]) {
  return readFileSync(buildWasm("cpu", "oneplan_cpu.wasm", { profile: "wasm-player", features }));
}

/** A server's gzip undoes the cost of base64 only if the bytes were compressed first. Zopfli saves a twentieth more. */
async function pack(contents: Buffer | string) {
  return Buffer.from(await zlibAsync(contents, { numiterations: 5 })).toString("base64");
}

/** The relaxed build goes in whole, since most browsers take it. */
async function source() {
  const [plain, relaxed] = [buildCpu("simd128"), buildCpu("simd128", "relaxed-simd")];
  const delta = createDelta(relaxed, plain);
  assert.ok(plain.equals(applyDelta(relaxed, delta)), "the delta does not give the plain build");
  return `export const RELAXED = "${await pack(relaxed)}", TO_PLAIN = "${await pack(JSON.stringify(delta))}";`;
}

export const embeddedBuilds: Plugin = {
  name: "embedded-builds",
  setup(hooks) {
    hooks.onResolve({ filter: /^\.\/builds\.js$/ }, () => ({ path: "builds", namespace: "embedded" }));
    hooks.onLoad({ filter: /^builds$/, namespace: "embedded" }, async () => ({ contents: await source() }));
  },
};

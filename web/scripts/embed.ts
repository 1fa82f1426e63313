// Builds the CPU player twice, and makes the module that src/cpu/builds.d.ts declares.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { deflateSync } from "node:zlib";
import type { Plugin } from "esbuild";
import { createDelta } from "fossil-delta";
import { applyDelta } from "../src/cpu/delta.js";
import { buildWasm } from "./tools.js";

function buildCpu(...features: string[]) {
  return new Uint8Array(readFileSync(buildWasm("cpu", "oneplan_cpu.wasm", { profile: "wasm-player", features })));
}

/** The relaxed build goes in whole, since most browsers take it. */
function source() {
  const [plain, relaxed] = [buildCpu("simd128"), buildCpu("simd128", "relaxed-simd")];
  const delta = createDelta(relaxed, plain);
  assert.ok(Buffer.from(applyDelta(relaxed, delta)).equals(plain), "the delta does not give the plain build");
  // A server's gzip undoes the cost of base64 only if the bytes were compressed first.
  const literal = (bytes: Uint8Array) => JSON.stringify(deflateSync(bytes, { level: 9 }).toString("base64"));
  return `export const RELAXED = ${literal(relaxed)}, TO_PLAIN = ${literal(delta)};`;
}

export const embeddedBuilds: Plugin = {
  name: "embedded-builds",
  setup(hooks) {
    hooks.onResolve({ filter: /^\.\/builds\.js$/ }, () => ({ path: "builds", namespace: "embedded" }));
    hooks.onLoad({ filter: /^builds$/, namespace: "embedded" }, () => ({ contents: source() }));
  },
};

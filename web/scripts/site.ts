// Builds the demo's static files, and serves them on loopback.

import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import type { Plan } from "oneplan";
import { build, type InlineConfig, preview } from "vite";
import type { Manifest, Size } from "../demo/page.js";
import { buildWasm, oneplan, REPOSITORY, WEB } from "./tools.js";

export const EXAMPLE = join(REPOSITORY, "plans", "connect4.onnx");
export const SITE = join(WEB, "build", "demo");
const ASSETS = join(WEB, "build", "demo-assets");
const PAGES = ["index", "compare", "compile"];

const config: InlineConfig = {
  configFile: false,
  root: join(WEB, "demo"),
  base: "./",
  appType: "mpa",
  publicDir: ASSETS,
  logLevel: "warn",
  worker: { format: "es" },
  build: {
    outDir: SITE,
    emptyOutDir: true,
    rolldownOptions: { input: PAGES.map((page) => join(WEB, "demo", `${page}.html`)) },
  },
};

function sizeOf(...paths: string[]): Size {
  const contents = paths.map((path) => readFileSync(path));
  const total = (parts: Buffer[]) => parts.reduce((sum, { length }) => sum + length, 0);
  return { bytes: total(contents), gzipped: total(contents.map((bytes) => gzipSync(bytes, { level: 9 }))) };
}

/** Quantizes and compiles the model, builds the solver, and records what each engine downloads. */
function prepareAssets(model: string) {
  const [onnx, plan, solver] = ["connect4.onnx", "connect4.plan.json", "solver.wasm"];
  const asset = (name: string) => join(ASSETS, name);
  rmSync(ASSETS, { recursive: true, force: true });
  mkdirSync(ASSETS, { recursive: true });
  oneplan("quantize", model, "--to", "int8", "-o", asset(onnx));
  oneplan("compile", asset(onnx));
  copyFileSync(buildWasm("demo/solver", "demo_solver.wasm"), asset(solver));

  const generated = (JSON.parse(readFileSync(asset(plan), "utf8")) as Plan).files.slice(1).map(({ path }) => path);
  const ort = dirname(createRequire(import.meta.url).resolve("onnxruntime-web"));
  const sizes = {
    model: sizeOf(asset(onnx)),
    oneplan: sizeOf(join(WEB, "dist", "index.js"), ...[plan, ...generated].map(asset)),
    ort: sizeOf(join(ort, "ort.wasm.bundle.min.mjs"), join(ort, "ort-wasm-simd-threaded.wasm")),
    solver: sizeOf(asset(solver)),
  };
  writeFileSync(asset("manifest.json"), JSON.stringify({ plan, onnx, sizes } satisfies Manifest));
}

export async function buildSite(model: string) {
  prepareAssets(model);
  await build(config);
}

export async function serveSite(port: number) {
  const server = await preview({ ...config, preview: { host: "127.0.0.1", port } });
  return { url: server.resolvedUrls!.local[0], close: () => server.close() };
}

// Builds the demo's static files.
//
// A page holds its own script and style, so it cannot arrive without them. All else is in its catalog, and comes
// through demo/shared/download.ts.

import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { type BuildOptions, buildSync } from "esbuild";
import type { Plan } from "oneplan";
import { type Asset, type Catalog, checksum } from "../demo/shared/catalog.js";
import { buildWasm, oneplan, REPOSITORY, WEB } from "./tools.js";

export const EXAMPLE = join(REPOSITORY, "plans", "connect4.onnx");

const DEMO = join(WEB, "demo");
const PAGES = [
  { folder: "play", file: "index.html", link: "Play", title: "Connect Four" },
  { folder: "compare", file: "compare.html", link: "Compare", title: "Compare" },
  { folder: "compile", file: "compile.html", link: "Your model", title: "Your model" },
];

const locate = createRequire(import.meta.url).resolve;
const demoText = (...path: string[]) => readFileSync(join(DEMO, ...path), "utf8");

function bundle(entry: string, options: BuildOptions = {}) {
  const { outputFiles } = buildSync({
    entryPoints: [entry],
    bundle: true,
    format: "esm",
    target: "es2022",
    minify: true,
    // The package is taken as it is published, and not from its sources.
    tsconfigRaw: {},
    ...options,
    write: false,
  });
  return outputFiles[0].text;
}

/** Writes a file into the site, under a name that changes with its contents. */
function publish(site: string, title: string, name: string, contents: string | Buffer): Asset {
  const bytes = Buffer.from(contents);
  const hash = checksum(bytes);
  const url = `assets/${hash}-${name}`;
  writeFileSync(join(site, url), bytes);
  return { title, name, url, size: bytes.length, gzipped: gzipSync(bytes, { level: 9 }).length, checksum: hash };
}

const publishFile = (site: string, title: string, path: string) =>
  publish(site, title, basename(path), readFileSync(path));

/** The model's inputs for one position. */
function inputsOf({ inputs, text, dims }: Plan): Catalog["inputs"] {
  if (!text) throw Error("the demo needs a model that scores options, as plans/connect4.onnx does");
  const sizes = dims.map(({ max }) => max).with(0, 1);
  return inputs.map(({ name, shape }, index) => ({
    name,
    role: text[index],
    dims: shape.map((extent) => (Array.isArray(extent) ? extent[0] * sizes[extent[1]] : extent)),
  }));
}

function publishModel(site: string, model: string, quantize: boolean) {
  const scratch = mkdtempSync(join(tmpdir(), "oneplan-demo-"));
  const [onnx, planPath] = ["connect4.onnx", "connect4.plan.json"].map((name) => join(scratch, name));
  try {
    if (quantize) oneplan("quantize", model, "--to", "int8", "-o", onnx);
    else copyFileSync(model, onnx);
    oneplan("compile", onnx);
    const plan = JSON.parse(readFileSync(planPath, "utf8")) as Plan;
    return {
      onnx: publishFile(site, "the model", onnx),
      plan: publishFile(site, "the model's plan", planPath),
      layers: publishFile(site, "the model's layers", join(scratch, plan.layers!.path)),
      kernels: plan.files.slice(1).map(({ path }) => publishFile(site, "the GPU's code", join(scratch, path))),
      inputs: inputsOf(plan),
    };
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

function publishCode(site: string) {
  const ort = dirname(locate("onnxruntime-web"));
  const worker = (folder: string) => bundle(join(DEMO, folder, "worker.ts"));
  return {
    player: publish(site, "the player", "oneplan.js", bundle(locate("oneplan"))),
    gpuPlayer: publish(site, "the GPU player", "oneplan-webgpu.js", bundle(locate("oneplan/webgpu"))),
    ortScript: publishFile(site, "ONNX Runtime Web", join(ort, "ort.wasm.bundle.min.mjs")),
    ortWasm: publishFile(site, "ONNX Runtime Web", join(ort, "ort-wasm-simd-threaded.wasm")),
    solver: publishFile(site, "the solver", buildWasm("demo/solver", "demo_solver.wasm")),
    compiler: publishFile(site, "the compiler", locate("oneplan/compiler.wasm")),
    compareWorker: publish(site, "the stopwatch", "compare.js", worker("compare")),
    compileWorker: publish(site, "the compiler", "compile.js", worker("compile")),
  };
}

function renderPage(page: (typeof PAGES)[number], catalog: Catalog) {
  const links = PAGES.map(
    ({ file, link }) => `<a href="${file}"${file == page.file ? ' aria-current="page"' : ""}>${link}</a>`,
  );
  const styles = ["shared", page.folder].map((folder) => bundle(join(DEMO, folder, "style.css")));
  const script = bundle(join(DEMO, page.folder, "main.ts"), { define: { CATALOG: JSON.stringify(catalog) } });
  const parts: Record<string, string> = {
    title: page.title,
    icon: `data:image/svg+xml,${encodeURIComponent(demoText("shared", "icon.svg"))}`,
    style: `<style>${styles.join("")}</style>`,
    links: links.join(""),
    main: demoText(page.folder, "main.html"),
    script: `<script type="module">${script}</script>`,
  };
  return demoText("shared", "frame.html").replace(/{{(\w+)}}/g, (_, name: string) => parts[name]);
}

/** Replaces the folder `site` with the demo of a float Connect Four model, and gives its catalog. */
export function buildSite(site: string, model: string, { quantize = true } = {}): Catalog {
  rmSync(site, { recursive: true, force: true });
  mkdirSync(join(site, "assets"), { recursive: true });
  const catalog = { ...publishModel(site, model, quantize), ...publishCode(site) };
  for (const page of PAGES) writeFileSync(join(site, page.file), renderPage(page, catalog));
  return catalog;
}

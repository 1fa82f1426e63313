// The packed tarball, installed into a fresh app as a user would. This needs the npm registry.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import type * as Vite from "vite";
import { oneplan, REPOSITORY, WEB } from "../../scripts/tools.js";
import { assertClose } from "../support/cases.js";
import { launch, useSwiftShader } from "../support/chromium.js";
import { pooled, TOLERANCE } from "../support/models.js";
import { playOnOrt } from "../support/ort.js";
import { scratchFolder, serve } from "../support/server.js";

process.env.NEXT_TELEMETRY_DISABLED = "1";

const app = scratchFolder();
const run = (cwd: string, program: string, ...args: string[]) => execFileSync(program, args, { cwd, encoding: "utf8" });
const bin = (name: string) => join(app, "node_modules", ".bin", name);
const installed = (name: string) => import(pathToFileURL(createRequire(join(app, "package.json")).resolve(name)).href);

function write(name: string, text: string) {
  mkdirSync(dirname(join(app, name)), { recursive: true });
  writeFileSync(join(app, name), text);
}

/** Every JavaScript block of the READMEs and the manual. */
const SNIPPETS = ["README.md", "web/README.md", ...readdirSync(join(REPOSITORY, "docs")).map((name) => `docs/${name}`)]
  .filter((page) => page.endsWith(".md"))
  .flatMap((page) => [...readFileSync(join(REPOSITORY, page), "utf8").matchAll(/^```js\n(.*?)^```/gms)])
  .map(([, code]) => code);

/** The pages share snippets, so those that have `mark` must be the same. */
function snippet(mark: string) {
  const matching = [...new Set(SNIPPETS.filter((code) => code.includes(mark)))];
  assert.equal(matching.length, 1, `the snippets with ${mark}`);
  return matching[0];
}

const DOCUMENTED = {
  player: snippet('"/connect4.plan.json");\nconst columns'),
  backend: snippet("model.reason"),
  compiler: snippet('from "oneplan/compiler"'),
  text: snippet('from "@huggingface/tokenizers"'),
};
const NODE = snippet('load("connect4.plan.json");');
const DAWN = snippet('from "webgpu"');

/** The quick start as a function, for hosts that allow no `await` at the top. */
const DECIDE = DOCUMENTED.player
  .replace("\n\n", "\nexport async function decide() {\n")
  .replace(/console\.log\((.*)\);/, "return $1; }");

/** Each prints one line. */
const PAGES = {
  ...DOCUMENTED,
  fallback: DOCUMENTED.player.replace('"oneplan"', '"oneplan/fallback"'),
  webgpu: DOCUMENTED.player.replace('"oneplan"', '"oneplan/webgpu"'),
  worker: `const worker = new Worker(new URL("./in-worker.js", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => console.log(data);`,
  service: `navigator.serviceWorker.onmessage = ({ data }) => console.log(data);
    await navigator.serviceWorker.register("/in-service.js", { type: "module" });
    (await navigator.serviceWorker.ready).active.postMessage("decide");`,
};
type PageName = keyof typeof PAGES;
const ON_CPU = Object.keys(PAGES).filter((name) => name != "webgpu") as PageName[];

const SOURCES = {
  "decide.js": DECIDE,
  "in-worker.js": 'import { decide } from "./decide.js"; decide().then((move) => postMessage(move));',
  "in-service.js": `import { decide } from "./decide.js";
    onmessage = (event) => event.waitUntil(decide().then((move) => event.source.postMessage(move)));`,
  "app/layout.js": "export default function Layout({ children }) { return <html><body>{children}</body></html>; }",
  "app/player.html/page.js": `"use client";
    import { useEffect } from "react";
    import { decide } from "../../decide.js";
    export default function Page() { useEffect(() => void decide().then(console.log), []); return null; }`,
  "app/move/route.js":
    DECIDE.replace('"/connect4', '"public/connect4') + "export const GET = async () => new Response(await decide());",
};

function install() {
  const manifest = readFileSync(join(WEB, "package.json"), "utf8");
  const { devDependencies } = JSON.parse(manifest) as Record<string, Record<string, string>>;
  const tarball = run(WEB, "npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", app).trim();
  const tools = [
    ...["vite", "webgpu"].map((name) => `${name}@${devDependencies[name]}`),
    ...["@huggingface/tokenizers@0.2", "webpack@5", "next@16", "react@19", "react-dom@19"],
  ];
  write("package.json", '{ "type": "module" }');
  run(app, "npm", "install", "--silent", "--prefer-offline", `./${tarball}`, ...tools);
  copyFileSync(join(REPOSITORY, "tests", "models", "bert.onnx"), join(app, "model.onnx"));
  copyFileSync(join(REPOSITORY, "tests", "cli", "tokenizer.json"), join(app, "tokenizer.json"));
  oneplan("compile", join(app, "model.onnx"), "--pool", "mean", "--normalize", "-o", join(app, "public"));
  oneplan("compile", join(REPOSITORY, "plans", "connect4.onnx"), "-o", join(app, "public"));
  for (const [name, code] of Object.entries(SOURCES)) write(name, code);
  for (const [name, code] of Object.entries(PAGES)) {
    write(`${name}.js`, code);
    write(`${name}.html`, `<!doctype html><script type="module" src="/${name}.js"></script>`);
  }
}

/** What ONNX Runtime makes of the snippets' inputs. */
async function askOrt() {
  const { url, scratch } = await serve();
  cpSync(join(app, "public"), scratch, { recursive: true });
  const page = await newPage(url);
  const row = (data: number[]) => ({ data, dims: [1, data.length] });
  const idsOf = (text: string) => Array.from(Buffer.from(text), (byte) => byte + 1);

  const options = [1, 2, 3, 4, 5, 6, 7].map((column) => `column ${column}`);
  const { logits } = await playOnOrt(page, "/scratch/connect4.onnx", {
    context_ids: row(idsOf("1:" + ".".repeat(42))),
    option_ids: { data: options.flatMap(idsOf), dims: [1, options.length, options[0].length] },
    option_mask: row(options.map(() => 1)),
  });
  const scores = Array.from(logits.data, Number);

  const { vocab } = (
    JSON.parse(readFileSync(join(app, "tokenizer.json"), "utf8")) as { model: { vocab: Record<string, number> } }
  ).model;
  const ids = ["[CLS]", "a", "cat", "sat", ".", "[SEP]"].map((token) => vocab[token] ?? vocab["[UNK]"]);
  const inputs = { input_ids: row(ids), attention_mask: row(ids.map(() => 1)), token_type_ids: row(ids.map(() => 0)) };
  const { last_hidden_state } = await playOnOrt(page, "/scratch/model.onnx", inputs);
  await page.close();
  return {
    move: options[scores.indexOf(Math.max(...scores))],
    embedding: pooled(last_hidden_state, inputs.attention_mask, "mean").data,
  };
}

install();
const newPage = await launch();
const { move, embedding } = await askOrt();
const vite = (await installed("vite")) as typeof Vite;
const address = { host: "127.0.0.1", port: 0 };
const config: Vite.InlineConfig = {
  root: app,
  logLevel: "warn",
  server: address,
  preview: address,
  build: {
    rolldownOptions: {
      input: [...Object.keys(PAGES).map((name) => `${name}.html`), "in-service.js"].map((name) => join(app, name)),
      // A service worker needs a URL that its page can name.
      output: { entryFileNames: "[name].js" },
    },
  },
};

async function assertPagesPlay(url: string, names: PageName[]) {
  for (const name of names) {
    const page = await newPage();
    // The snippets run unchanged, so for the GPU player the software adapter must pass for a real one.
    if (name == "webgpu") {
      await page.addInitScript(
        'Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false })',
      );
    }
    const logged = page.waitForEvent("console", (message) => message.type() == "log");
    await page.goto(`${url}${name}.html`);
    const printed = (await logged).text();
    if (name == "text") assertClose(printed.split(","), embedding, TOLERANCE);
    else assert.equal(printed, name == "backend" ? "on the CPU, because of software-adapter" : move, name);
    await page.close();
  }
}

/** Serves a folder of the app as static files. */
async function preview(context: TestContext, outDir: string) {
  const server = await vite.preview({ ...config, build: { outDir } });
  context.after(() => server.close());
  return server.resolvedUrls!.local[0];
}

test("no snippet of the manual goes untried", () => {
  assert.deepEqual(new Set(SNIPPETS), new Set([...Object.values(DOCUMENTED), NODE, DAWN]));
});

test("the package brings no other with it", () => {
  const manifest = JSON.parse(readFileSync(join(app, "node_modules", "oneplan", "package.json"), "utf8")) as object;
  assert.deepEqual(
    Object.keys(manifest).filter((key) => /dependencies/i.test(key)),
    ["devDependencies"],
  );
});

test("the quick starts run in Vite's dev server", async (context) => {
  const server = await (await vite.createServer(config)).listen();
  // Vite sets it for the whole process, which would spoil the builds that follow.
  context.after(() => delete process.env.NODE_ENV);
  context.after(() => server.close());
  await assertPagesPlay(server.resolvedUrls!.local[0], ON_CPU);
});

test("the quick starts run in Vite's production build", async (context) => {
  await vite.build(config);
  await assertPagesPlay(await preview(context, "dist"), [...ON_CPU, "webgpu"]);
});

test("the quick starts run in webpack", async (context) => {
  type Stats = { hasErrors(): boolean; toString(preset: string): string };
  type Webpack = (options: object, done: (error: Error | null, stats: Stats) => void) => void;
  const { default: webpack } = (await installed("webpack")) as { default: Webpack };
  const entry = Object.fromEntries([...ON_CPU, "in-service"].map((name) => [name, `./${name}.js`]));
  const options = { mode: "production", context: app, entry, output: { path: join(app, "packed"), publicPath: "/" } };
  const stats = await new Promise<Stats>((resolve, reject) =>
    webpack(options, (error, stats) => (error ? reject(error) : resolve(stats))),
  );
  assert.ok(!stats.hasErrors(), stats.toString("errors-only"));
  cpSync(join(app, "public"), join(app, "packed"), { recursive: true });
  for (const name of ON_CPU) copyFileSync(join(app, `${name}.html`), join(app, "packed", `${name}.html`));
  await assertPagesPlay(await preview(context, "packed"), ON_CPU);
});

test("the quick start runs in Next.js, in the browser and on the server", async (context) => {
  run(app, bin("next"), "build");
  const server = spawn(bin("next"), ["start", "--hostname", address.host, "--port", "0"], {
    cwd: app,
    stdio: ["ignore", "pipe", "inherit"],
  });
  context.after(() => server.kill());
  let printed = "";
  server.stdout.on("data", (chunk) => (printed += chunk));
  while (!printed.includes("Ready")) await once(server.stdout, "data", { signal: AbortSignal.timeout(120_000) });
  const url = `${/http:\/\/127\.0\.0\.1:\d+/.exec(printed)![0]}/`;
  await assertPagesPlay(url, ["player"]);
  assert.equal(await (await fetch(`${url}move`)).text(), move);
});

test("the quick starts for Node run on the CPU and on Dawn", () => {
  useSwiftShader();
  const printed = [NODE, DAWN].map((code) => {
    write("node.js", code);
    return run(join(app, "public"), process.execPath, join(app, "node.js")).trim();
  });
  assert.deepEqual(printed, [move, "webgpu"]);
});

test("the package's types check in a strict project", () => {
  const others = ["fallback", "webgpu", "compiler"].map((name) => `import "oneplan/${name}";`).join("");
  write(
    "typed.ts",
    `${PAGES.player}${others}\nindex satisfies number;\n(await model.settled) satisfies "webgpu" | "wasm";`,
  );
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022"];
  run(app, process.execPath, join(WEB, "node_modules", "typescript", "bin", "tsc"), ...options, "typed.ts");
});

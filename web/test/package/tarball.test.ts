// The packed tarball, installed into a fresh app as a user would. This needs the npm registry.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import type * as Vite from "vite";
import { oneplan, REPOSITORY, WEB } from "../../scripts/tools.js";
import { assertClose } from "../support/cases.js";
import { launch, useSwiftShader } from "../support/chromium.js";
import { TOLERANCE } from "../support/models.js";
import { scratchFolder } from "../support/server.js";

const app = scratchFolder();
const run = (cwd: string, program: string, ...args: string[]) => execFileSync(program, args, { cwd, encoding: "utf8" });
const write = (name: string, text: string) => writeFileSync(join(app, name), text);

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

const PAGES = {
  player: snippet('"oneplan";\n\nconst model'),
  fallback: snippet('from "oneplan/fallback"'),
  compiler: snippet('from "oneplan/compiler"'),
  text: snippet('from "@huggingface/tokenizers"'),
};
const NODE = snippet('from "webgpu"');

function install() {
  const { devDependencies } = JSON.parse(readFileSync(join(WEB, "package.json"), "utf8")) as Record<
    string,
    Record<string, string>
  >;
  const tarball = run(WEB, "npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", app).trim();
  const tools = ["vite", "webgpu", "onnxruntime-web"].map((name) => `${name}@${devDependencies[name]}`);
  write("package.json", '{ "type": "module" }');
  run(app, "npm", "install", "--silent", "--prefer-offline", `./${tarball}`, ...tools, "@huggingface/tokenizers@0.2");
  copyFileSync(join(REPOSITORY, "tests", "models", "bert.onnx"), join(app, "model.onnx"));
  copyFileSync(join(REPOSITORY, "tests", "cli", "tokenizer.json"), join(app, "tokenizer.json"));
  oneplan("compile", join(app, "model.onnx"), "--pool", "mean", "--normalize", "-o", join(app, "public"));
  oneplan("compile", join(REPOSITORY, "plans", "connect4.onnx"), "-o", join(app, "public"));
  for (const [name, code] of Object.entries(PAGES)) {
    write(`${name}.js`, code);
    write(`${name}.html`, `<!doctype html><script type="module" src="/${name}.js"></script>`);
  }
}

/** The reference interpreter's first output for a case. */
function expected(plan: string, line: object) {
  write("case.jsonl", JSON.stringify(line));
  const answer = oneplan("run", join(app, "public", plan), "--input", join(app, "case.jsonl"), "--device", "cpu");
  return Object.values((JSON.parse(answer) as { outputs: Record<string, number[][]> }).outputs)[0][0];
}

install();
const options = [1, 2, 3, 4, 5, 6, 7].map((column) => `column ${column}`);
const logits = expected("connect4.plan.json", { context: "1:" + ".".repeat(42), options });
const move = options[logits.indexOf(Math.max(...logits))];
const embedding = expected("model.plan.json", { text: "A cat sat." });
const newPage = await launch();
const vite = (await import(
  pathToFileURL(createRequire(join(app, "package.json")).resolve("vite")).href
)) as typeof Vite;
const address = { host: "127.0.0.1", port: 0 };
const config: Vite.InlineConfig = {
  root: app,
  logLevel: "warn",
  server: address,
  preview: address,
  build: { rolldownOptions: { input: Object.keys(PAGES).map((name) => join(app, `${name}.html`)) } },
};

async function assertPagesPlay(url: string) {
  for (const name of Object.keys(PAGES)) {
    const page = await newPage();
    // The snippets run unchanged, so the software adapter must pass for a real one. The fallback should fall back.
    if (name != "fallback")
      await page.addInitScript(
        'Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false })',
      );
    const logged = page.waitForEvent("console", (message) => message.type() == "log");
    await page.goto(`${url}${name}.html`);
    const printed = (await logged).text();
    if (name == "text") assertClose(printed.split(","), embedding, TOLERANCE);
    else assert.equal(printed, move, name);
    await page.close();
  }
}

test("no snippet of the manual goes untried", () => {
  assert.deepEqual(new Set(SNIPPETS), new Set([...Object.values(PAGES), NODE]));
});

test("the quick starts run in Vite's dev server", async (context) => {
  const server = await (await vite.createServer(config)).listen();
  context.after(() => server.close());
  await assertPagesPlay(server.resolvedUrls!.local[0]);
});

test("the quick starts run in Vite's production build", async (context) => {
  await vite.build(config);
  const server = await vite.preview(config);
  context.after(() => server.close());
  await assertPagesPlay(server.resolvedUrls!.local[0]);
});

test("the quick start for Node runs on Dawn", () => {
  useSwiftShader();
  write("node.js", NODE);
  assert.equal(run(join(app, "public"), process.execPath, join(app, "node.js")).trim(), move);
});

test("the package's types check in a strict project", () => {
  write("typed.ts", `${PAGES.player}\nimport "oneplan/fallback";\nimport "oneplan/compiler";\nindex satisfies number;`);
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022"];
  run(app, process.execPath, join(WEB, "node_modules", "typescript", "bin", "tsc"), ...options, "typed.ts");
});

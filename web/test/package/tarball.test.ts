// The packed tarball, installed into a fresh app as a user would. This needs the npm registry.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import type * as Vite from "vite";
import { oneplan, REPOSITORY, WEB } from "../../scripts/tools.js";
import { launch, useSwiftShader } from "../support/chromium.js";
import { scratchFolder } from "../support/server.js";

const app = scratchFolder();
const run = (cwd: string, program: string, ...args: string[]) => execFileSync(program, args, { cwd, encoding: "utf8" });
const write = (name: string, text: string) => writeFileSync(join(app, name), text);

/** The first JavaScript block of a page of the docs that contains `mark`. */
function snippet(page: string, mark: string) {
  const blocks = [...readFileSync(join(REPOSITORY, page), "utf8").matchAll(/^```js\n(.*?)^```/gms)];
  return blocks.find(([, code]) => code.includes(mark))?.[1] ?? assert.fail(`${page} has no block with ${mark}`);
}

const PAGES = {
  player: snippet("README.md", 'from "oneplan"'),
  fallback: snippet("docs/browser.md", 'from "oneplan/fallback"'),
  compiler: snippet("docs/browser.md", 'from "oneplan/compiler"'),
};

function install() {
  const { devDependencies } = JSON.parse(readFileSync(join(WEB, "package.json"), "utf8")) as Record<
    string,
    Record<string, string>
  >;
  const tarball = run(WEB, "npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", app).trim();
  const tools = ["vite", "webgpu", "onnxruntime-web"].map((name) => `${name}@${devDependencies[name]}`);
  write("package.json", '{ "type": "module" }');
  run(app, "npm", "install", "--silent", "--prefer-offline", `./${tarball}`, ...tools);
  oneplan("compile", join(REPOSITORY, "plans", "connect4.onnx"), "-o", join(app, "public"));
  for (const [name, code] of Object.entries(PAGES)) {
    write(`${name}.js`, code);
    write(`${name}.html`, `<!doctype html><script type="module" src="/${name}.js"></script>`);
  }
}

/** What the reference interpreter plays on the empty board, which every snippet asks about. */
function expectedMove() {
  const options = [1, 2, 3, 4, 5, 6, 7].map((column) => `column ${column}`);
  write("case.jsonl", JSON.stringify({ context: "1:" + ".".repeat(42), options }));
  const line = oneplan(
    "run",
    join(app, "public", "connect4.plan.json"),
    "--input",
    join(app, "case.jsonl"),
    "--device",
    "cpu",
  );
  const [logits] = (JSON.parse(line) as { outputs: { logits: number[][] } }).outputs.logits;
  return options[logits.indexOf(Math.max(...logits))];
}

install();
const move = expectedMove();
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
    assert.equal((await logged).text(), move, name);
    await page.close();
  }
}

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
  write("node.js", snippet("docs/browser.md", 'from "webgpu"'));
  assert.equal(run(join(app, "public"), process.execPath, join(app, "node.js")).trim(), move);
});

test("the package's types check in a strict project", () => {
  write("typed.ts", `${PAGES.player}\nimport "oneplan/fallback";\nimport "oneplan/compiler";\nindex satisfies number;`);
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022"];
  run(app, process.execPath, join(WEB, "node_modules", "typescript", "bin", "tsc"), ...options, "typed.ts");
});

// Compiled models in Chromium: on WebGPU, through the fallback, and from the WebAssembly compiler.

import assert from "node:assert/strict";
import { copyFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { OneplanError } from "oneplan";
import { compile } from "oneplan/compiler";
import { oneplan, REPOSITORY, WEB } from "../scripts/tools.js";
import { assertOutputs } from "./support/cases.js";
import { launch } from "./support/chromium.js";
import { assertAgrees, boundsOf, casesOf, compileInto, RELEASED, TOLERANCE } from "./support/models.js";
import { scratchFolder, serve } from "./support/server.js";

const { url, scratch, requests } = await serve();
const newPage = await launch();
const page = await newPage(url);
const model = (name: string) => join(REPOSITORY, "tests", "models", name);
const wasm = readFileSync(join(WEB, "dist", "compiler.wasm"));
const externalData = { "external-data.onnx.data": readFileSync(model("external-data.onnx.data")) };

for (const name of ["base.onnx", "explicit-masks.onnx", "external-data.onnx", "matmul-nbits.onnx"]) {
  test(`${name} agrees on WebGPU and through the fallback`, async () => {
    const plan = compileInto(scratch, model(name));
    await assertAgrees(page, plan, "webgpu", model(name), 2);
    await assertAgrees(page, plan, "wasm", model(name), 2);
  });
}

for (const { model, plan } of RELEASED) {
  test(`${plan} still plays`, async () => {
    await assertAgrees(page, plan, "webgpu", model, 1);
    await assertAgrees(page, plan, "wasm", model, 1);
  });
}

test("a page of tensors never fetches the tokenizer that a plan pins", async () => {
  const path = join(scratchFolder(), "worded.onnx");
  copyFileSync(join(REPOSITORY, "tests", "traps", "tanh.onnx"), path);
  copyFileSync(join(REPOSITORY, "tests", "css", "tokenizer.json"), join(path, "..", "tokenizer.json"));
  await assertAgrees(page, compileInto(scratch, path), "webgpu", join(REPOSITORY, "tests", "traps", "tanh.onnx"), 1);
  assert.ok(existsSync(join(scratch, "worded.tokenizer.json")));
  assert.ok(!requests.some((url) => url.includes("tokenizer")));
});

test("a name with spaces and other letters works in URLs", async () => {
  const path = join(scratch, "modèle #1 100%.onnx");
  copyFileSync(model("no-encoder.onnx"), path);
  await assertAgrees(page, compileInto(scratch, path), "webgpu", model("no-encoder.onnx"), 1);
});

test("the fallback downloads onnxruntime-web only when it needs it, and says why", async () => {
  const plan = compileInto(scratch, model("no-encoder.onnx"));
  const page = await newPage(url);
  let downloaded = false;
  page.on("request", (request) => (downloaded ||= request.url().includes("/ort/")));
  const decide = (allowSoftware: boolean) =>
    page.evaluate(
      async ({ plan, allowSoftware }) => {
        const model = await (await import("oneplan/fallback")).load(plan, { allowSoftware });
        await model.wake();
        const { index } = await model.choose("abc", ["a", null, "bc"]);
        model.dispose();
        const { OneplanError } = await import("oneplan");
        const later = await model.choose("abc", ["a"]).catch((error) => error instanceof OneplanError && error.code);
        return { backend: model.backend, reason: model.reason?.code, index, later };
      },
      { plan, allowSoftware },
    );
  const onGpu = await decide(true);
  assert.deepEqual([onGpu.backend, onGpu.later, downloaded], ["webgpu", "disposed", false]);
  assert.deepEqual(await decide(false), { ...onGpu, backend: "wasm", reason: "software-adapter" });
  assert.ok(downloaded);
});

test("the fallback refuses a plan that does more than its ONNX file", async () => {
  const plan = JSON.parse(readFileSync(join(REPOSITORY, "conformance", "shapes.plan.json"), "utf8")) as object;
  writeFileSync(join(scratch, "pooled.plan.json"), JSON.stringify({ ...plan, options: { pool: "mean" } }));
  const loading = page.evaluate(async () => (await import("oneplan/fallback")).load("scratch/pooled.plan.json"));
  await assert.rejects(loading, /no-fallback/);
});

const SPELLINGS = [
  "base",
  "bert",
  "dynamic-int8",
  "dynamo-opset23",
  "explicit-masks",
  "external-data",
  "matmul-nbits",
  "odd-sizes",
  "post-norm-gelu",
  "ternary-function",
];

for (const name of SPELLINGS.map((stem) => `${stem}.onnx`)) {
  test(`the WebAssembly compiler writes the CLI's bytes for ${name}`, async () => {
    compileInto(scratch, model(name));
    const { files } = await compile(readFileSync(model(name)), { name, wasm, externalData, bounds: boundsOf(name) });
    assert.ok(files.size >= 2);
    for (const [file, bytes] of files) assert.ok(readFileSync(join(scratch, file)).equals(bytes), file);
  });
}

const BASE = readFileSync(model("base.onnx"));
const REFUSED = {
  "unbound.onnx": ["unsupported-model", readFileSync(model("explicit-masks.onnx"))],
  "other-operator.onnx": [
    "unsupported-model",
    Buffer.from(BASE.toString("latin1").replaceAll("Relu", "Sinh"), "latin1"),
  ],
  "truncated.onnx": ["unreadable-model", BASE.subarray(0, 9999)],
  "page.onnx": ["unreadable-model", Buffer.from("<!doctype html>")],
} as const;

for (const [name, [code, bytes]] of Object.entries(REFUSED)) {
  test(`the WebAssembly compiler refuses ${name} in the CLI's words`, async () => {
    writeFileSync(join(scratch, name), bytes);
    const error = await compile(bytes, { name, wasm }).catch((error: unknown) => error);
    assert.ok(error instanceof OneplanError);
    assert.equal(error.code, code);
    assert.throws(
      () => oneplan("compile", join(scratch, name)),
      ({ stderr }: { stderr: string }) => stderr.includes(error.message),
    );
  });
}

test("fromOnnx goes from bytes to answers in a page", async () => {
  copyFileSync(model("base.onnx"), join(scratch, "dropped.onnx"));
  const [{ inputs, outputs }] = casesOf(model("base.onnx"));
  const answer = await page.evaluate(async (inputs) => {
    const bytes = new Uint8Array(await (await fetch("scratch/dropped.onnx")).arrayBuffer());
    const model = await (await import("oneplan/compiler")).fromOnnx(bytes, { allowSoftware: true });
    return model.run(inputs);
  }, inputs);
  assertOutputs(answer, outputs, TOLERANCE);
});

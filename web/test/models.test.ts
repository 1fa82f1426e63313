// Compiled models in Chromium: on WebGPU, on the CPU, and from the WebAssembly compiler.

import assert from "node:assert/strict";
import { copyFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { OneplanError } from "oneplan";
import { compile } from "oneplan/compiler";
import { oneplan, REPOSITORY, WEB } from "../scripts/tools.js";
import { assertOutputs } from "./support/cases.js";
import { launch } from "./support/chromium.js";
import {
  assertAgrees,
  boundsOf,
  casesOf,
  compileInto,
  cpuPages,
  play,
  pooled,
  RELEASED,
  TOLERANCE,
} from "./support/models.js";
import { scratchFolder, serve } from "./support/server.js";

const { url, scratch, requests } = await serve();
const newPage = await launch();
const { relaxed: page, plain } = await cpuPages(newPage, url);
const model = (name: string) => join(REPOSITORY, "tests", "models", name);
const wasm = readFileSync(join(WEB, "dist", "compiler.wasm"));
const externalData = { "external-data.onnx.data": readFileSync(model("external-data.onnx.data")) };

for (const name of ["base.onnx", "explicit-masks.onnx", "external-data.onnx", "matmul-nbits.onnx"]) {
  test(`${name} agrees on WebGPU`, () =>
    assertAgrees(page, compileInto(scratch, model(name)), "webgpu", model(name), 2));
}

for (const folder of ["models", "traps"].map((name) => join(REPOSITORY, "tests", name))) {
  for (const name of readdirSync(folder).filter((name) => name.endsWith(".jsonl"))) {
    const path = join(folder, name.replace(/jsonl$/, "onnx"));
    test(`${basename(path)} agrees on both builds of the CPU player`, async () => {
      const plan = compileInto(scratch, path);
      for (const host of [page, plain]) await assertAgrees(host, plan, "wasm", path, Infinity);
    });
  }
}

for (const pool of ["mean", "first"]) {
  test(`a plan with --pool ${pool} --normalize agrees on both builds of the CPU player`, async () => {
    const plan = compileInto(scratch, model("bert.onnx"), "--pool", pool, "--normalize");
    for (const { inputs, outputs } of casesOf(model("bert.onnx"))) {
      const expected = { embedding: pooled(outputs.last_hidden_state, inputs.attention_mask, pool) };
      for (const host of [page, plain]) {
        const [answer] = await play(host, plan, "wasm", [inputs]);
        assertOutputs(answer, expected, TOLERANCE);
      }
    }
  });
}

for (const { model, plan } of RELEASED) {
  test(`${plan} still plays on the GPU, and on the CPU once it is compiled again`, async () => {
    const [{ inputs, outputs }] = casesOf(model);
    const { answer, refusals } = await page.evaluate(
      async ({ plan, inputs }) => {
        const { load } = await import("oneplan");
        const model = await load(plan, { allowSoftware: true });
        const answer = await model.run(inputs);
        model.dispose();
        const refusal = (backend?: "wasm") => load(plan, { backend }).then(() => "ok", String);
        return { answer, refusals: [await refusal(), await refusal("wasm")] };
      },
      { plan, inputs },
    );
    assertOutputs(answer, outputs, TOLERANCE);
    assert.match(
      refusals[0],
      /software-adapter: .*, and the plan has no layers.*\n {2}remedy: run `oneplan compile` again/,
    );
    assert.match(refusals[1], /no-fallback: the plan has no layers.*\n {2}remedy: run `oneplan compile` again$/);
    await assertAgrees(page, compileInto(scratch, model), "wasm", model, Infinity);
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
  await assertAgrees(page, compileInto(scratch, path), "wasm", model("no-encoder.onnx"), 1);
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
    assert.ok(files.has(name.replace(/onnx$/, "layers")));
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

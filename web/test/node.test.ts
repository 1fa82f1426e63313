// `oneplan` in Node: from disk, without a GPU, and beside Dawn, which blocks the thread while it opens a device.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { load } from "oneplan";
import { create } from "webgpu";
import { REPOSITORY, WEB } from "../scripts/tools.js";
import { assertClose, assertOutputs } from "./support/cases.js";
import { useSwiftShader } from "./support/chromium.js";
import { batchOf, compileInto, TOLERANCE } from "./support/models.js";
import { serve } from "./support/server.js";

useSwiftShader();
const dawn = create([]);
const { url, scratch } = await serve();
const MODEL = join(REPOSITORY, "tests", "traps", "tanh.onnx");
const planUrl = new URL(compileInto(scratch, MODEL), url);
const path = join(scratch, "tanh.plan.json");
const { inputs, outputs } = batchOf(MODEL, 10);
const read = (file: string) => readFileSync(join(scratch, file));

/** Dawn, noting what it is asked for. */
function watchedGpu(note: (event: string) => void) {
  async function requestAdapter() {
    note("adapter");
    const adapter = (await dawn.requestAdapter())!;
    const { features, limits, info } = adapter;
    function requestDevice(descriptor: GPUDeviceDescriptor) {
      note("device");
      return adapter.requestDevice(descriptor);
    }
    return { features, limits, info, requestDevice };
  }
  return { requestAdapter } as GPU;
}

const SOURCES = {
  "a path": path,
  "a relative path": relative(".", path),
  "a file: URL": pathToFileURL(path),
  "an http: URL": planUrl,
};

for (const [about, source] of Object.entries(SOURCES)) {
  test(`a plan plays from ${about}, with no GPU and no options`, async () => {
    const model = await load(source);
    assert.deepEqual([model.backend, model.reason?.code], ["wasm", "no-webgpu"]);
    assertOutputs(await model.run(inputs), outputs, TOLERANCE);
  });
}

test("a missing file is named", async () => {
  await assert.rejects(load(join(scratch, "missing.plan.json")), { code: "download", message: /missing\.plan\.json/ });
});

test("a script with a long batch ends by itself, without dispose", () => {
  const base = join(REPOSITORY, "tests", "models", "base.onnx");
  const { inputs, outputs } = batchOf(base, 500);
  compileInto(scratch, base);
  const script = `import { load } from "oneplan";
    const model = await load(${JSON.stringify(join(scratch, "base.plan.json"))});
    console.log((await model.run(${JSON.stringify(inputs)})).logits.data.join());`;
  const options = { cwd: WEB, input: script, encoding: "utf8", timeout: 120_000 } as const;
  assertClose(
    execFileSync(process.execPath, ["--input-type=module"], options).split(","),
    outputs.logits.data,
    TOLERANCE,
  );
});

test("with the files at hand, the first answer comes before the device opens", async (context) => {
  const events: string[] = [];
  const model = await load(read("tanh.plan.json"), {
    read,
    gpu: watchedGpu((event) => events.push(event)),
    allowSoftware: true,
  });
  context.after(() => model.dispose());
  assertOutputs(await model.run(inputs), outputs, TOLERANCE);
  events.push("answer");
  assert.equal(await model.settled, "webgpu");
  assert.deepEqual(events, ["answer", "adapter", "device"]);
  assertOutputs(await model.run(inputs), outputs, TOLERANCE);
});

test("the GPU does not wait for a first call that never comes", async (context) => {
  const model = await load(read("tanh.plan.json"), { read, gpu: dawn, allowSoftware: true });
  context.after(() => model.dispose());
  assert.equal(await model.settled, "webgpu");
});

test("a model that is disposed after its first answer opens no device", async () => {
  const events: string[] = [];
  const model = await load(read("tanh.plan.json"), {
    read,
    gpu: watchedGpu((event) => events.push(event)),
    allowSoftware: true,
  });
  await model.run(inputs);
  model.dispose();
  await new Promise((resolve) => setTimeout(resolve, 50));
  assert.deepEqual(events, []);
});

test("while the files download, the device opens", async (context) => {
  let gpu!: GPU;
  const opened = new Promise<void>((resolve) => (gpu = watchedGpu((event) => event == "device" && resolve())));
  const slowRead = (file: string) => opened.then(() => read(file));
  const model = await load(read("tanh.plan.json"), { read: slowRead, gpu, allowSoftware: true });
  context.after(() => model.dispose());
  assertOutputs(await model.run(inputs), outputs, TOLERANCE);
  assert.equal(await model.settled, "webgpu");
});

test("a software adapter is ruled out before the model has loaded", async () => {
  const model = await load(read("tanh.plan.json"), { read, gpu: dawn });
  assert.deepEqual([model.backend, model.reason?.code], ["wasm", "software-adapter"]);
});

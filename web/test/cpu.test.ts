// The CPU player in Chromium: when it is chosen, how it shares the thread, and its errors.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Backend } from "oneplan";
import { REPOSITORY } from "../scripts/tools.js";
import { assertOutputs } from "./support/cases.js";
import { launch } from "./support/chromium.js";
import { batchOf, compileInto, cpuPages, play, readPlan, TOLERANCE } from "./support/models.js";
import { PAGE, serve } from "./support/server.js";
import { spyOn, survivors } from "./support/spy.js";

const { url, scratch, requests } = await serve();
const newPage = await launch();
const open = async () => spyOn(await newPage(), url);
const BASE = join(REPOSITORY, "tests", "models", "base.onnx");
const TANH = join(REPOSITORY, "tests", "traps", "tanh.onnx");
const plan = compileInto(scratch, BASE);
const { inputs, outputs } = batchOf(BASE, 3);
const stored = (name: string) => readFileSync(join(scratch, name));

test("the package's entry points share one class of errors, and the old name is the same module", async () => {
  const [whole, fallback, gpu] = await Promise.all([
    import("oneplan"),
    import("oneplan/fallback"),
    import("oneplan/webgpu"),
  ]);
  assert.equal(fallback, whole);
  assert.equal(whole.OneplanError, gpu.OneplanError);
});

const WITHOUT_GPU = {
  "a software adapter": ["", "software-adapter"],
  "no adapter": [
    "navigator.gpu.requestAdapter = () => new Promise((none) => setTimeout(none, 300, null))",
    "no-webgpu",
  ],
  "no WebGPU": ["delete Navigator.prototype.gpu", "no-webgpu"],
};

for (const [about, [script, code]] of Object.entries(WITHOUT_GPU)) {
  test(`with ${about}, the model is on the CPU when it has loaded, and holds no file`, async () => {
    const page = await open();
    await page.evaluate(`void (${script || 0})`);
    requests.length = 0;
    const { answer, ...state } = await page.evaluate(
      async ({ plan, inputs }) => {
        const model = await (await import("oneplan")).load(plan);
        Object.assign(globalThis, { model });
        const { backend, reason } = model;
        await model.wake();
        return {
          backend,
          code: reason?.code,
          settled: await model.settled,
          answer: await (await model.session()).run(inputs),
        };
      },
      { plan, inputs },
    );
    assert.deepEqual(state, { backend: "wasm", code, settled: "wasm" });
    assertOutputs(answer, outputs, TOLERANCE);
    assert.equal(requests.includes("/scratch/base.wgsl"), about != "no WebGPU");
    assert.deepEqual(await survivors(page), { memories: 1, files: 0 });
  });
}

test("a forced CPU asks for no adapter and no WGSL, and an unknown back end is refused", async () => {
  const page = await open();
  requests.length = 0;
  const found = await page.evaluate(async (plan) => {
    const { load } = await import("oneplan");
    let asked = 0;
    navigator.gpu.requestAdapter = () => Promise.reject(Error(`asked ${++asked} times`));
    const { backend, reason, settled } = await load(plan, { backend: "wasm", allowSoftware: true });
    return [backend, reason, await settled, asked, await outcome(load(plan, { backend: "cpu" as Backend }))];
  }, plan);
  assert.deepEqual(found, ["wasm", undefined, "wasm", 0, "bad-input"]);
  assert.ok(!requests.some((path) => path.endsWith(".wgsl")));
});

test("each host compiles one build, the best that it accepts", async () => {
  const sizes = [];
  for (const page of Object.values(await cpuPages(newPage, url))) {
    const compiled = await page.evaluateHandle(() => {
      const { compile } = WebAssembly;
      const sizes: number[] = [];
      WebAssembly.compile = (bytes) => compile(bytes).finally(() => sizes.push(bytes.byteLength));
      return sizes;
    });
    for (let turn = 0; turn < 2; turn++) await play(page, plan, "wasm", [inputs]);
    sizes.push(...(await compiled.jsonValue()));
  }
  assert.equal(sizes.length, 2);
  assert.notEqual(sizes[0], sizes[1]);
});

/** On a clock that gives each step a millisecond, the steps between one turn of the event loop and the next. */
async function stepsByTurn(calls: number, rows: number) {
  const { inputs, outputs } = batchOf(BASE, rows);
  const { answer, turns } = await (
    await open()
  ).evaluate(
    async ({ plan, inputs, calls }) => {
      const model = await (await import("oneplan")).load(plan, { backend: "wasm" });
      await new Promise((resolve) => setTimeout(resolve));
      const start = performance.now();
      performance.now = () => start + cpuCalls.advance;
      const marks = [0];
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => port2.postMessage(marks.push(cpuCalls.advance));
      port2.postMessage(null);
      let answer = await model.run(inputs);
      for (let call = 1; call < calls; call++) answer = await model.run(inputs);
      port1.close();
      const ends = [...new Set([...marks, cpuCalls.advance])];
      return { answer, turns: ends.slice(1).map((end, index) => end - ends[index]) };
    },
    { plan, inputs, calls },
  );
  assertOutputs(answer, outputs, TOLERANCE);
  return turns;
}

for (const [about, calls, rows] of [
  ["a long batch", 1, 2000],
  ["a loop of short calls", 200, 1],
] as const) {
  test(`${about} lets the event loop turn, about once a frame`, async () => {
    const turns = await stepsByTurn(calls, rows);
    assert.ok(turns.length > 5 && Math.max(...turns) <= 20, String(turns));
    assert.ok(Math.min(...turns.slice(0, -1)) >= 5, String(turns));
  });
}

test("a short call is answered within its task", async () => {
  const order = await (
    await open()
  ).evaluate(
    async ({ plan, inputs }) => {
      const model = await (await import("oneplan")).load(plan, { backend: "wasm" });
      await new Promise((resolve) => setTimeout(resolve));
      const now = performance.now();
      performance.now = () => now;
      const order: string[] = [];
      const { port1, port2 } = new MessageChannel();
      const turned = new Promise((resolve) => (port1.onmessage = () => resolve(order.push("turn"))));
      port2.postMessage(null);
      await Promise.all([turned, model.run(inputs).then(() => order.push("answer"))]);
      return order;
    },
    { plan, inputs },
  );
  assert.deepEqual(order, ["answer", "turn"]);
});

test("a signal stops loading, and dispose a call, between slices", async () => {
  const page = await open();
  const outcomes = await page.evaluate(
    async ({ plan, inputs }) => {
      const { load } = await import("oneplan");
      /** A step that never ends, and is stopped from another task. */
      const endless = (name: string, stop: () => void) => {
        tamper[name] = () => {
          tamper[name] = () => 1;
          setTimeout(stop, 30);
          return 1;
        };
      };
      const controller = new AbortController();
      endless("load", () => controller.abort());
      const loading = await outcome(load(plan, { signal: controller.signal }));
      tamper.load = undefined;
      const model = await load(plan);
      Object.assign(globalThis, { model });
      endless("advance", () => model.dispose());
      return [loading, ...(await Promise.all([outcome(model.run(inputs)), outcome(model.run(inputs))]))];
    },
    { plan, inputs },
  );
  assert.deepEqual(outcomes, ["AbortError", "disposed", "disposed"]);
  assert.equal((await survivors(page)).memories, 0);
});

test("a trap is named as a lack of memory, and the next call starts afresh", async () => {
  const { outcomes, answer } = await (
    await open()
  ).evaluate(
    async ({ plan, inputs }) => {
      const { load } = await import("oneplan");
      const trap = () => {
        throw new WebAssembly.RuntimeError("unreachable");
      };
      const model = await load(plan);
      tamper.load = tamper.advance = trap;
      const outcomes = [await outcome(load(plan)), await outcome(model.run(inputs))];
      tamper.load = tamper.advance = undefined;
      return { outcomes, answer: await model.run(inputs) };
    },
    { plan, inputs },
  );
  assert.deepEqual(outcomes, ["out-of-memory", "out-of-memory"]);
  assertOutputs(answer, outputs, TOLERANCE);
});

const flipped = stored("base.onnx").map((byte, at) => (at == 100_000 ? byte ^ 1 : byte));
const REPLACEMENTS: [
  about: string,
  file: string,
  response: { body?: string | Buffer; status?: number },
  code: string,
][] = [
  ["one bit of the weights changed", "base.onnx", { body: Buffer.from(flipped) }, "hash-mismatch"],
  ["an LFS pointer in place of the model", "base.onnx", { body: "version https://git-lfs" }, "lfs-pointer"],
  ["a page in place of the layers", "base.layers", { body: PAGE }, "html-page"],
  ["missing layers", "base.layers", { status: 404 }, "download"],
];

for (const [about, file, response, code] of REPLACEMENTS) {
  test(`${about}: ${code}`, async () => {
    const page = await open();
    await page.route(`**/${file}`, (route) => route.fulfill(response));
    assert.equal(await page.evaluate(async (plan) => outcome((await import("oneplan")).load(plan)), plan), code);
  });
}

test("layers that have their hash but make no sense are a bad plan", async () => {
  const start = stored("base.layers").subarray(0, 99);
  const pin = { path: "cut.layers", size: start.length, sha256: createHash("sha256").update(start).digest("hex") };
  writeFileSync(join(scratch, pin.path), start);
  writeFileSync(
    join(scratch, "cut.plan.json"),
    JSON.stringify({ ...readPlan(join(scratch, "base.plan.json")), layers: pin }),
  );
  const page = await open();
  assert.equal(
    await page.evaluate(async () => outcome((await import("oneplan")).load("scratch/cut.plan.json"))),
    "bad-plan",
  );
});

test("cached layers of an earlier deployment are fetched afresh", async () => {
  const page = await open();
  const path = join(scratch, "deployed.onnx");
  copyFileSync(TANH, path);
  compileInto(scratch, path);
  await page.evaluate(async () => void (await (await fetch("cached/deployed.layers")).blob()));
  copyFileSync(BASE, path);
  compileInto(scratch, path);
  const [answer] = await play(page, "cached/deployed.plan.json", "wasm", [inputs]);
  assertOutputs(answer, outputs, TOLERANCE);
});

const WITHOUT_CPU: [about: string, policy: string, script: string, message: RegExp][] = [
  [
    "a policy against WebAssembly",
    "script-src 'self' 'unsafe-inline'",
    "",
    /remedy: add 'wasm-unsafe-eval' to script-src/,
  ],
  ["no SIMD", "", "WebAssembly.validate = () => false", /too old for WebAssembly SIMD\n {2}remedy: update the browser/],
  ["no WebAssembly", "", "delete globalThis.WebAssembly", /there is no WebAssembly/],
];

for (const [about, policy, script, message] of WITHOUT_CPU) {
  test(`with ${about} the GPU plays alone, and without one the error says why`, async () => {
    const page = await newPage();
    const headers = { "content-type": "text/html", "content-security-policy": policy };
    await page.route(url, (route) => route.fulfill({ headers, body: `${PAGE}<script>${script}</script>` }));
    await page.goto(url);
    const { inputs, outputs } = batchOf(TANH, 3);
    const { answer, state, refusal, lost } = await page.evaluate(
      async ({ plan, inputs }) => {
        const { load } = await import("oneplan");
        const device = await (await navigator.gpu.requestAdapter())!.requestDevice();
        const model = await load(plan, { device });
        const [state, answer] = [[model.backend, model.reason], await model.run(inputs)];
        device.destroy();
        const told = (work: Promise<unknown>) => work.then(() => "ok", String);
        return { answer, state, lost: await told(model.run(inputs)), refusal: await told(load(plan)) };
      },
      { plan: compileInto(scratch, TANH), inputs },
    );
    assertOutputs(answer, outputs, TOLERANCE);
    assert.deepEqual(state, ["webgpu", undefined]);
    assert.match(lost, /device-lost/);
    assert.match(refusal, message);
  });
}

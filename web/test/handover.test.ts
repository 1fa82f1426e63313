// How calls pass from the CPU to the GPU and back, in Chromium.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { LoadOptions, Model, Plan } from "oneplan";
import { REPOSITORY } from "../scripts/tools.js";
import { assertOutputs } from "./support/cases.js";
import { launch } from "./support/chromium.js";
import { batchOf, compileInto, readPlan, TOLERANCE } from "./support/models.js";
import { serve } from "./support/server.js";
import { spyOn, survivors } from "./support/spy.js";

/** Loads a plan beside a `slowGpu`, and keeps the model alive. */
declare function start(plan: string, options?: LoadOptions): Promise<ReturnType<typeof slowGpu> & { model: Model }>;
/** The same, once the GPU has taken over or been given up. */
declare function settle(plan: string, options?: LoadOptions): Promise<{ model: Model; device: GPUDevice }>;

const { url, scratch, requests } = await serve();
const newPage = await launch();
const MODEL = join(REPOSITORY, "tests", "models", "no-encoder.onnx");
const plan = compileInto(scratch, MODEL);
const { inputs, outputs } = batchOf(MODEL, 10);
const compiled = () => readPlan(join(scratch, "no-encoder.plan.json"));
const fetched = () => requests.filter((path) => path.startsWith("/scratch/no-encoder.") && path != plan).sort();
const FOR_CPU = ["/scratch/no-encoder.layers", "/scratch/no-encoder.onnx"];
const FOR_BOTH = [...FOR_CPU, "/scratch/no-encoder.wgsl"];

async function open() {
  const page = await spyOn(await newPage(), url);
  await page.evaluate(async () => {
    const { load } = await import("oneplan");
    async function start(plan: string, options?: LoadOptions) {
      const slow = slowGpu();
      const model = await load(plan, { gpu: slow.gpu, allowSoftware: true, ...options });
      Object.assign(globalThis, { model });
      return { ...slow, model };
    }
    async function settle(plan: string, options?: LoadOptions) {
      const { model, release, device } = await start(plan, options);
      release();
      await model.settled;
      return { model, device: await device };
    }
    Object.assign(globalThis, { start, settle });
  });
  requests.length = 0;
  return page;
}

function edited(edit: (plan: Plan) => void) {
  const plan = compiled();
  edit(plan);
  writeFileSync(join(scratch, "edited.plan.json"), JSON.stringify(plan));
  return "/scratch/edited.plan.json";
}

const spoilProbe = ({ probe }: Plan["variants"][number]) => (probe.samples[0][1] += 1);

test("the CPU answers until the GPU takes over, and is then freed with the files", async () => {
  const page = await open();
  const { answers, states } = await page.evaluate(
    async ({ plan, inputs }) => {
      const { model, release } = await start(plan);
      const first = await model.run(inputs);
      const before = [model.backend, cpuCalls.start > 0];
      cpuCalls.start = 0;
      release();
      const settled = await model.settled;
      const answers = [first, await model.run(inputs)];
      return { answers, states: [before, [settled, cpuCalls.start > 0], [model.backend, model.reason]] };
    },
    { plan, inputs },
  );
  for (const answer of answers) assertOutputs(answer, outputs, TOLERANCE);
  assert.deepEqual(states, [
    ["webgpu", true],
    ["webgpu", false],
    ["webgpu", undefined],
  ]);
  // The GPU keeps the WGSL, for the variants that it has yet to build.
  assert.deepEqual(await survivors(page), { memories: 0, files: 1 });
});

test("each file is fetched before the adapter is asked for, and is fetched, hashed and counted once", async () => {
  const { events, reports, hashed } = await (
    await open()
  ).evaluate(async (plan) => {
    const [events, reports] = [[] as string[], [] as number[][]];
    const [{ fetch }, request] = [globalThis, navigator.gpu.requestAdapter.bind(navigator.gpu)];
    globalThis.fetch = (...args) => (events.push("fetch"), fetch(...args));
    navigator.gpu.requestAdapter = () => (events.push("adapter"), request());
    await settle(plan, { onProgress: (...report) => reports.push(report) });
    return { events, reports, hashed: held.files.length };
  }, plan);
  const { files, layers } = compiled();
  const total = [...files, layers!].reduce((sum, { size }) => sum + size, 0);
  assert.deepEqual(events, ["fetch", "fetch", "fetch", "fetch", "adapter"]);
  assert.deepEqual([fetched(), hashed], [FOR_BOTH, 3]);
  assert.deepEqual(reports.at(-1), [total, total]);
  assert.ok(reports.every((report) => report[1] == total));
});

test("a GPU that is ready first stops the CPU from loading", async () => {
  const page = await open();
  const answer = await page.evaluate(
    async ({ plan, inputs }) => {
      tamper.load = () => 1;
      const { model } = await start(plan, { gpu: navigator.gpu });
      return model.run(inputs);
    },
    { plan, inputs },
  );
  assertOutputs(answer, outputs, TOLERANCE);
  assert.deepEqual(await survivors(page), { memories: 0, files: 1 });
});

test("a call that the CPU would finish later waits for the GPU", async () => {
  const { answer, onCpu } = await (
    await open()
  ).evaluate(
    async ({ plan, inputs }) => {
      const { model, release } = await start(plan);
      tamper.work = () => 1e15;
      setTimeout(release, 50);
      return { answer: await model.run(inputs), onCpu: cpuCalls.start };
    },
    { plan, inputs },
  );
  assertOutputs(answer, outputs, TOLERANCE);
  assert.equal(onCpu, 0);
});

test("a call that waits goes to the CPU after all if the GPU is long overdue", async () => {
  const answer = await (
    await open()
  ).evaluate(
    async ({ plan, inputs }) => {
      const { model } = await start(plan);
      tamper.work = () => 3e9;
      return model.run(inputs);
    },
    { plan, inputs },
  );
  assertOutputs(answer, outputs, TOLERANCE);
});

test("a batch moves to the GPU between pieces", async () => {
  const { answer, onCpu } = await (
    await open()
  ).evaluate(
    async ({ plan, inputs }) => {
      const { model, release } = await start(plan);
      let isSettled = false;
      void model.settled.then(() => (isSettled = true));
      tamper.piece = () => 3;
      // The second piece lasts until the GPU is ready.
      tamper.advance = (real) => {
        if (cpuCalls.start < 2 || isSettled) return real();
        release();
        return 1;
      };
      return { answer: await model.run(inputs), onCpu: cpuCalls.start };
    },
    { plan, inputs },
  );
  assertOutputs(answer, outputs, TOLERANCE);
  assert.equal(onCpu, 2);
});

test("a piece that finds no memory on the CPU waits for the GPU", async () => {
  const answer = await (
    await open()
  ).evaluate(
    async ({ plan, inputs }) => {
      const { model, release } = await start(plan);
      tamper.advance = () => {
        release();
        throw new WebAssembly.RuntimeError("unreachable");
      };
      return model.run(inputs);
    },
    { plan, inputs },
  );
  assertOutputs(answer, outputs, TOLERANCE);
});

test("dispose ends a call that waits, and destroys a device that opens afterwards", async () => {
  const outcomes = await (
    await open()
  ).evaluate(
    async ({ plan, inputs }) => {
      const { model, release, device } = await start(plan);
      tamper.work = () => 1e15;
      setTimeout(() => model.dispose(), 50);
      const waited = await outcome(model.run(inputs));
      release();
      return [waited, await model.settled, (await (await device).lost).reason];
    },
    { plan, inputs },
  );
  assert.deepEqual(outcomes, ["disposed", "wasm", "destroyed"]);
});

test("a GPU that fails its first probes leaves the CPU in place, and is freed with the files", async () => {
  const page = await open();
  const { answer, state } = await page.evaluate(
    async ({ plan, inputs }) => {
      const { model, device } = await settle(plan);
      const state = [await model.settled, model.backend, model.reason?.code, (await device.lost).reason];
      return { answer: await model.run(inputs), state };
    },
    { plan: edited(({ variants }) => variants.forEach(spoilProbe)), inputs },
  );
  assertOutputs(answer, outputs, TOLERANCE);
  assert.deepEqual(state, ["wasm", "wasm", "probe-failed", "destroyed"]);
  assert.deepEqual(fetched(), FOR_BOTH);
  assert.deepEqual(await survivors(page), { memories: 1, files: 0 });
});

for (const [about, firstHolds, expected] of [
  ["the first variant, if that holds some of it", 4, ["webgpu", undefined]],
  ["the CPU, if no other variant holds it", 0, ["wasm", "probe-failed"]],
] as const) {
  test(`a call whose variant fails its probe goes to ${about}`, async () => {
    const plan = edited(({ variants: [first, ...later] }) => {
      first.batch = firstHolds;
      later.forEach(spoilProbe);
    });
    const { answer, settled, state } = await (
      await open()
    ).evaluate(
      async ({ plan, inputs }) => {
        const { model } = await settle(plan);
        const answer = await model.run(inputs);
        return { answer, settled: await model.settled, state: [model.backend, model.reason?.code] };
      },
      { plan, inputs },
    );
    assertOutputs(answer, outputs, TOLERANCE);
    assert.deepEqual([settled, state], ["webgpu", expected]);
  });
}

test("a device that is lost in mid-batch leaves the rest, and the calls behind it, to the CPU", async () => {
  const page = await open();
  const { answers, state } = await page.evaluate(
    async ({ plan, inputs }) => {
      const { model, device } = await settle(plan);
      const map = Reflect.get(GPUBuffer.prototype, "mapAsync");
      let pieces = 0;
      GPUBuffer.prototype.mapAsync = function (...args) {
        if (++pieces == 2) device.destroy();
        return map.apply(this, args);
      };
      const answers = await Promise.all([model.run(inputs), model.run(inputs)]);
      return { answers, state: [model.backend, model.reason?.code, pieces] };
    },
    { plan: edited(({ variants }) => variants.forEach((variant) => (variant.batch = 3))), inputs },
  );
  for (const answer of answers) assertOutputs(answer, outputs, TOLERANCE);
  assert.deepEqual(state, ["wasm", "device-lost", 2]);
  assert.deepEqual(fetched(), [...FOR_BOTH, ...FOR_CPU].sort());
  assert.deepEqual(await survivors(page), { memories: 1, files: 0 });
});

test("an idle model notices the loss, and finds its files whatever became of the page and the signal", async () => {
  const { answer, state } = await (
    await open()
  ).evaluate(
    async ({ plan, inputs }) => {
      const controller = new AbortController();
      let reports = 0;
      const { model, device } = await settle(plan, { signal: controller.signal, onProgress: () => reports++ });
      reports = 0;
      controller.abort();
      history.pushState(null, "", "/some/other/route");
      device.destroy();
      await device.lost;
      await new Promise((resolve) => setTimeout(resolve));
      const { backend } = model;
      return { answer: await model.run(inputs), state: [backend, reports] };
    },
    { plan: plan.slice(1), inputs },
  );
  assertOutputs(answer, outputs, TOLERANCE);
  assert.deepEqual(state, ["wasm", 0]);
});

test("if the files cannot be read again the call says so, and a later call tries again", async () => {
  const page = await open();
  const model = await page.evaluateHandle(async (plan) => {
    const { model, device } = await settle(plan);
    device.destroy();
    return model;
  }, plan);
  for (const [response, code] of [
    [{ status: 503 }, "download"],
    [{ body: "a later deployment" }, "hash-mismatch"],
  ] as const) {
    await page.route("**/no-encoder.onnx", (route) => route.fulfill(response));
    assert.equal(await model.evaluate((model, inputs) => outcome(model.run(inputs)), inputs), code);
    await page.unrouteAll();
  }
  assertOutputs(await model.evaluate((model, inputs) => model.run(inputs), inputs), outputs, TOLERANCE);
});

test("dispose stops the files from being read again", async () => {
  const page = await open();
  const settled = await page.evaluateHandle((plan) => settle(plan), plan);
  await page.route("**/no-encoder.onnx", () => settled.evaluate(({ model }) => model.dispose()));
  const found = await settled.evaluate(({ model, device }, inputs) => {
    device.destroy();
    return outcome(model.run(inputs));
  }, inputs);
  assert.equal(found, "disposed");
});

test("the GPU plays alone if the layers are not served, but not if they are the wrong ones", async () => {
  const page = await open();
  await page.route("**/*.layers", (route) => route.fulfill({ body: "other layers" }));
  assert.equal(await page.evaluate((plan) => outcome(start(plan)), plan), "hash-mismatch");
  await page.route("**/*.layers", (route) => route.fulfill({ status: 404 }));
  const answer = await page.evaluate(
    async ({ plan, inputs }) => (await start(plan, { gpu: navigator.gpu })).model.run(inputs),
    { plan, inputs },
  );
  assertOutputs(answer, outputs, TOLERANCE);
});

test("a borrowed device does not keep a disposed model's files alive", async () => {
  const page = await open();
  await page.evaluate(async (plan) => {
    const device = await (await navigator.gpu.requestAdapter())!.requestDevice();
    Object.assign(globalThis, { device });
    const kept: Record<string, Uint8Array> = {};
    const read = async (path: string) =>
      (kept[path] ??= new Uint8Array(await (await fetch(`scratch/${path}`)).arrayBuffer()));
    const model = await (await import("oneplan")).load(plan, { device, read });
    await model.settled;
    model.dispose();
  }, plan);
  assert.deepEqual(await survivors(page), { memories: 0, files: 0 });
});

test("a forced GPU and the GPU player alone never fetch the layers, and keep their errors", async () => {
  const outcomes = await (
    await open()
  ).evaluate(
    async ({ plan, spoiled, inputs }) => {
      const outcomes = [];
      for (const { load } of [await import("oneplan"), await import("oneplan/webgpu")]) {
        const device = await (await navigator.gpu.requestAdapter())!.requestDevice();
        const forced = { backend: "webgpu", allowSoftware: false } as const;
        const model = await load(plan, { ...forced, device });
        const refusals = [await outcome(load(plan, forced)), await outcome(load(spoiled, { ...forced, device }))];
        device.destroy();
        outcomes.push([...refusals, await outcome(model.run(inputs))]);
      }
      return outcomes;
    },
    { plan, spoiled: edited(({ variants }) => variants.forEach(spoilProbe)), inputs },
  );
  assert.deepEqual(outcomes, Array(2).fill(["software-adapter", "probe-failed", "device-lost"]));
  assert.ok(!requests.some((path) => path.includes("layers")));
});

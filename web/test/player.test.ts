// The GPU player's life cycle and errors in Chromium, on the conformance plans.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { LoadOptions, Model, Plan, Session } from "oneplan/webgpu";
import type { Page } from "playwright-core";
import { REPOSITORY, WEB } from "../scripts/tools.js";
import { launch } from "./support/chromium.js";
import { compileInto } from "./support/models.js";
import { PAGE, serve } from "./support/server.js";
import { spyOn } from "./support/spy.js";

/** Helpers that `open` puts in the page. */
declare function loadPlan(name: string, options?: LoadOptions): Promise<Model>;
/** What shapes.plan.json gives back for a value, which is that value. */
declare function echo(model: Session, value: number): Promise<number>;
declare function newDevice(): Promise<GPUDevice>;

const { url, scratch, requests } = await serve();
const newPage = await launch();
const conformance = (name: string) => readFileSync(join(REPOSITORY, "conformance", name), "utf8");
const LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

async function open(page?: Page) {
  page ??= await spyOn(await newPage(), url);
  await page.evaluate(async () => {
    const { load } = await import("oneplan/webgpu");
    Object.assign(globalThis, {
      loadPlan: (name: string, options = {}) =>
        load(`conformance/${name}.plan.json`, { allowSoftware: true, ...options }),
      echo: async (model: Session, value: number) => {
        const shared = { data: [value], dims: [1] };
        const answer = model.run({ rows: { data: [0, 0], dims: [1, 2] }, shared, flags: { data: [0n], dims: [1] } });
        shared.data[0] = 0;
        return (await answer).shared_out.data[0];
      },
      newDevice: async () => (await navigator.gpu.requestAdapter())!.requestDevice(),
    });
  });
  return page;
}

test("overlapping calls each get their own answer, around a wake and a bad call", async () => {
  const answers = await (
    await open()
  ).evaluate(async () => {
    const model = await loadPlan("shapes");
    return Promise.all([
      echo(model, 1),
      echo(model, 2),
      model.wake(),
      outcome(echo(model, -1)),
      echo(model, 3),
      echo(model, 3),
    ]);
  });
  assert.deepEqual(answers, [1, 2, undefined, "bad-input", 3, 3]);
});

test("wake runs every dispatch, even before the first call", async () => {
  const counts = await (
    await open()
  ).evaluate(async () => {
    const model = await loadPlan("changes");
    const dispatch = Reflect.get(GPUComputePassEncoder.prototype, "dispatchWorkgroups");
    const submit = Reflect.get(GPUQueue.prototype, "submit");
    const counts = { dispatches: 0, submits: 0 };
    GPUComputePassEncoder.prototype.dispatchWorkgroups = function (...groups) {
      counts.dispatches++;
      dispatch.apply(this, groups);
    };
    GPUQueue.prototype.submit = function (commands) {
      counts.submits++;
      submit.call(this, commands);
    };
    await model.wake();
    return counts;
  });
  assert.deepEqual(counts, { dispatches: 3, submits: 1 });
});

test("no commands pile up, whatever the sizes of calls", async () => {
  const { most, wrong } = await (
    await open()
  ).evaluate(async () => {
    const model = await loadPlan("changes");
    const found = { most: 0, wrong: 0 };
    for (let call = 0; call < 1500; call++) {
      // Lengths alternate at first, then come in pairs, and then in long runs.
      const length = 1 + (Math.floor(call / [1, 2, 40][Math.floor(call / 500)]) % 2);
      const [a, b] = [1 + (call % 98), 0].map((value) => ({ data: [value], dims: [1] }));
      const { when_a } = await model.run({ a, b, c: { data: Array(length).fill(call % 7), dims: [1, length] } });
      found.wrong += Number(when_a.data[0] != call % 7);
      found.most = Math.max(found.most, unsubmitted);
    }
    return found;
  });
  // One call is recorded ahead, and this plan gives it up to three submits.
  assert.deepEqual([most, wrong], [3, 0]);
});

test("a call has as many submits as its plan asks for, and Chromium gets no others", async () => {
  const page = await open();
  const outcomes = await page.evaluate(async () => {
    const model = await loadPlan("changes");
    const submit = Reflect.get(GPUQueue.prototype, "submit");
    const map = Reflect.get(GPUBuffer.prototype, "mapAsync");
    let submits = 0;
    GPUQueue.prototype.submit = function (commands) {
      submits++;
      submit.call(this, commands);
    };
    GPUBuffer.prototype.mapAsync = async function (...args) {
      await new Promise((resolve) => setTimeout(resolve, 30));
      return map.apply(this, args);
    };
    const one = { data: [1], dims: [1] };
    const answer = async (data: number[]) => {
      submits = 0;
      const { when_a_or_b } = await model.run({ a: one, b: one, c: { data, dims: [1, data.length] } });
      return [submits, when_a_or_b.data[0]];
    };
    return [await answer([5, 0]), await answer([6])];
  });
  assert.deepEqual(outcomes, [
    [3, 5],
    [1, 6],
  ]);
});

/** Puts weights.plan.json into the scratch folder, with other bytes after its digits. */
function deploy(padding: Buffer) {
  cpSync(join(REPOSITORY, "conformance"), scratch, { recursive: true });
  const plan = JSON.parse(conformance("weights.plan.json")) as Plan;
  const bytes = Buffer.concat([Buffer.from(conformance("digits.bin")), padding]);
  Object.assign(plan.files[0], { size: bytes.length, sha256: createHash("sha256").update(bytes).digest("hex") });
  writeFileSync(join(scratch, "digits.bin"), bytes);
  writeFileSync(join(scratch, "weights.plan.json"), JSON.stringify(plan));
}

for (const stale of ["digits.bin", "weights.plan.json"]) {
  test(`a cached ${stale} of an earlier deployment is fetched afresh, once`, async () => {
    const page = await open();
    deploy(Buffer.from("old"));
    await page.evaluate(async (path) => void (await (await fetch(path)).blob()), `cached/${stale}`);
    deploy(Buffer.from("new"));
    const visit = async () => {
      requests.length = 0;
      const loading = page.evaluate(async () =>
        outcome((await import("oneplan/webgpu")).load("cached/weights.plan.json", { allowSoftware: true })),
      );
      return [await loading, requests.filter((url) => url.endsWith(stale)).length];
    };
    assert.deepEqual(
      [await visit(), await visit()],
      [
        ["ok", 1],
        ["ok", 0],
      ],
    );
  });
}

test("the weights are held once while they load, and not at all afterwards", async () => {
  const SIZE = 40_000_000;
  deploy(Buffer.alloc(SIZE));
  const page = await open();
  const session = await page.context().newCDPSession(page);
  const copiesHeld = async () => {
    await session.send("HeapProfiler.collectGarbage");
    return Math.round((await session.send("Runtime.getHeapUsage")).backingStorageSize / SIZE);
  };
  await page.exposeFunction("copiesHeld", copiesHeld);
  const copies = await page.evaluate(async () => {
    const { copiesHeld } = globalThis as unknown as { copiesHeld: () => Promise<number> };
    const { load } = await import("oneplan/webgpu");
    const digest = crypto.subtle.digest.bind(crypto.subtle);
    const copies: number[] = [];
    Reflect.deleteProperty(globalThis, "Blob");
    crypto.subtle.digest = async (name, bytes) => {
      if (bytes.byteLength > 1e6) copies.push(await copiesHeld());
      return digest(name, bytes);
    };
    const model = await load("scratch/weights.plan.json", { allowSoftware: true });
    copies.push(await copiesHeld());
    model.dispose();
    return copies;
  });
  assert.deepEqual(copies, [1, 0]);
});

test("a device with too few threads or too little memory is named as the cause", async () => {
  const page = await open();
  const compiled = compileInto(scratch, join(REPOSITORY, "plans", "connect4.onnx"));
  const messages = await page.evaluate(async (compiled) => {
    const { load } = await import("oneplan/webgpu");
    const [small, full] = [await newDevice(), await newDevice()];
    const value = { maxComputeInvocationsPerWorkgroup: 128, maxComputeWorkgroupSizeX: 128 };
    Object.defineProperty(small, "limits", { value });
    small.createComputePipelineAsync = () => Promise.reject(new GPUPipelineError("", { reason: "validation" }));
    const scopes: string[] = [];
    full.pushErrorScope = (filter) => void scopes.push(filter);
    full.popErrorScope = () => Promise.resolve(scopes.pop() == "out-of-memory" ? new GPUOutOfMemoryError("") : null);
    const failure = (plan: string, device: GPUDevice) => load(plan, { device }).then(() => "ok", String);
    return Promise.all([
      failure(compiled, small),
      failure("released/scorer.plan.json", small),
      failure(compiled, full),
    ]);
  }, compiled);
  assert.match(messages[0], /device-limits: the plan needs maxComputeInvocationsPerWorkgroup of 256, .* has 128/);
  assert.match(messages[1], /device-limits: the device has 128 threads/);
  assert.match(messages[2], /out-of-memory/);
});

test("load, dispose, load works, and calls on a disposed model reject", async () => {
  const outcomes = await (
    await open()
  ).evaluate(async () => {
    const first = await loadPlan("shapes");
    const unfinished = outcome(echo(first, 1));
    first.dispose();
    first.dispose();
    return [await unfinished, await outcome(echo(first, 2)), await echo(await loadPlan("shapes"), 3)];
  });
  assert.deepEqual(outcomes, ["disposed", "disposed", 3]);
});

test("a disposed session rejects even if its plan has no state", async () => {
  const outcomes = await (
    await open()
  ).evaluate(async () => {
    const model = await loadPlan("shapes");
    const session = await model.session();
    const before = await echo(session, 1);
    session.dispose();
    return [before, await outcome(echo(session, 2)), await echo(model, 3)];
  });
  assert.deepEqual(outcomes, [1, "disposed", 3]);
});

test("a borrowed device outlives its models", async () => {
  const outcomes = await (
    await open()
  ).evaluate(async () => {
    const device = await newDevice();
    const [first, second] = await Promise.all([loadPlan("shapes", { device }), loadPlan("shapes", { device })]);
    first.dispose();
    return Promise.all([outcome(echo(first, 1)), echo(second, 2)]);
  });
  assert.deepEqual(outcomes, ["disposed", 2]);
});

test("a lost device fails pending calls, later calls and loading, and a new load works", async () => {
  const outcomes = await (
    await open()
  ).evaluate(async () => {
    const device = await newDevice();
    const model = await loadPlan("shapes", { device });
    await echo(model, 1);
    const pending = outcome(echo(model, 2));
    await new Promise<void>((resolve) => queueMicrotask(resolve));
    device.destroy();
    const later = [outcome(echo(model, 1)), outcome(model.wake()), outcome(loadPlan("shapes", { device }))];
    return Promise.all([pending, ...later, echo(await loadPlan("shapes"), 3)]);
  });
  assert.deepEqual(outcomes, [...Array<string>(4).fill("device-lost"), 3]);
});

test("progress ends at the size of the plan's files", async () => {
  const reports = await (
    await open()
  ).evaluate(async () => {
    const reports: number[][] = [];
    await loadPlan("weights", { onProgress: (...report) => reports.push(report) });
    return reports;
  });
  const total = (JSON.parse(conformance("weights.plan.json")) as Plan).files.reduce((sum, { size }) => sum + size, 0);
  assert.ok(reports.length >= 3);
  assert.deepEqual(reports.at(-1), [total, total]);
});

test("a signal stops a download that hangs, and kernels are built meanwhile", async () => {
  const page = await open();
  await page.route("**/digits.bin", () => undefined);
  const outcomes = await page.evaluate(async () => {
    const [device, controller] = [await newDevice(), new AbortController()];
    const create = device.createComputePipelineAsync.bind(device);
    device.createComputePipelineAsync = (descriptor) => create(descriptor).finally(() => controller.abort());
    const during = await outcome(loadPlan("shapes", { device, signal: controller.signal }));
    return [during, await outcome(loadPlan("shapes", { signal: controller.signal }))];
  });
  assert.deepEqual(outcomes, ["AbortError", "AbortError"]);
});

test("it plays in a Worker", async () => {
  const index = await (
    await open()
  ).evaluate((url) => {
    const source = `import { load } from "${url}dist/webgpu.js";
      const model = await load("${url}conformance/text.plan.json", { allowSoftware: true });
      postMessage((await model.choose("a", ["a", "bc", "b"])).index);`;
    const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })), { type: "module" });
    return new Promise((resolve, reject) => {
      worker.onmessage = ({ data }) => resolve(data);
      worker.onerror = reject;
    });
  }, url);
  assert.equal(index, 1);
});

const REPLACEMENTS: [about: string, file: string, response: { body?: string; status?: number }, code: string][] = [
  ["a page in place of the plan", "weights.plan.json", { body: "\n<!doctype html>" }, "html-page"],
  ["a page in place of the model", "digits.bin", { body: "\ufeff<html>" }, "html-page"],
  ["a page in place of the WGSL", "kernels.wgsl", { body: PAGE }, "html-page"],
  ["an LFS pointer in place of the plan", "weights.plan.json", { body: LFS_POINTER }, "lfs-pointer"],
  ["an LFS pointer in place of the model", "digits.bin", { body: LFS_POINTER }, "lfs-pointer"],
  ["a missing plan", "weights.plan.json", { status: 404 }, "download"],
  ["a missing model", "digits.bin", { status: 404 }, "download"],
  ["a changed model", "digits.bin", { body: "0123456780" }, "hash-mismatch"],
  ["a truncated plan", "weights.plan.json", { body: conformance("weights.plan.json").slice(0, 99) }, "bad-plan"],
  [
    "a GPU that computes wrongly",
    "weights.plan.json",
    { body: conformance("weights.plan.json").replace("[0, 49]", "[0, 50]") },
    "probe-failed",
  ],
  ["WGSL with CRLF line ends", "kernels.wgsl", { body: conformance("kernels.wgsl").replaceAll("\n", "\r\n") }, "ok"],
  ["a plan with a byte-order mark", "weights.plan.json", { body: "\ufeff" + conformance("weights.plan.json") }, "ok"],
];

for (const [about, file, response, code] of REPLACEMENTS) {
  test(`${about}: ${code}`, async () => {
    const page = await open();
    await page.route(`**/${file}`, (route) => route.fulfill(response));
    assert.equal(await page.evaluate(() => outcome(loadPlan("weights"))), code);
    await page.close();
  });
}

test("a software adapter, no adapter and no WebGPU are refused without waiting for the weights", async () => {
  const page = await open();
  await page.route("**/digits.bin", () => undefined);
  const outcomes = await page.evaluate(async () => {
    const software = await outcome(loadPlan("weights", { allowSoftware: false }));
    navigator.gpu.requestAdapter = () => Promise.resolve(null);
    const noAdapter = await outcome(loadPlan("weights"));
    Reflect.deleteProperty(Navigator.prototype, "gpu");
    return [software, noAdapter, await outcome(loadPlan("weights"))];
  });
  assert.deepEqual(outcomes, ["software-adapter", "no-webgpu", "no-webgpu"]);
});

test("a page without a secure context is told so", async () => {
  const page = await newPage();
  // The browser is answered from here, so the name is never looked up.
  await page.route("**/*", (route) =>
    route.fulfill(
      route.request().isNavigationRequest()
        ? { contentType: "text/html", body: PAGE }
        : { path: join(WEB, "dist", "webgpu.js") },
    ),
  );
  await spyOn(page, "http://insecure.test/");
  assert.equal(await (await open(page)).evaluate(() => outcome(loadPlan("weights"))), "insecure-context");
});

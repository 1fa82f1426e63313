// The demo's Compare page, on the quantized model as `npm run demo` builds it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import type { Page } from "playwright-core";
import type { Result } from "../demo/compare/worker.js";
import { gzippedSize } from "../demo/shared/catalog.js";
import { spellSize } from "../demo/shared/spell.js";
import {
  awaitStatus,
  fitsWidth,
  holdKey,
  LAPTOP,
  runComparison,
  SMALL_PHONE,
  startDemo,
  textOf,
} from "./support/demo.js";

const { catalog, withhold, open, openOnPlainHttp } = await startDemo({ quantize: true });
const NAMES = ["oneplan, GPU", "oneplan, CPU", "ONNX Runtime Web", "Exact solver"];

const headings = (page: Page) => page.getByRole("columnheader").allTextContents();
const cells = (page: Page, name: string) => page.getByRole("row", { name }).getByRole("cell").allTextContents();
const chartValues = (page: Page, id: string) => page.locator(`#${id} .series > span:nth-child(2)`).allTextContents();

test("all four engines are timed, the three that run the model agree, and so do table and charts", async () => {
  const page = await open("compare.html?software", SMALL_PHONE);
  await runComparison(page, 2);
  await awaitStatus(page, "Done.");
  assert.deepEqual(await headings(page), ["Measure", ...NAMES]);
  assert.deepEqual(await cells(page, "Same move"), ["100.0%", "100.0%", "–", "–"]);
  assert.deepEqual(await chartValues(page, "times"), await cells(page, "Median decision"));
  assert.deepEqual(await chartValues(page, "agreement"), await cells(page, "Best move"));

  const slowest = await cells(page, "Slowest");
  for (const [at, name] of NAMES.entries()) {
    const strip = page.getByRole("img", { name: new RegExp(`^${name}: 2 decisions, from .* to ${slowest[at]}$`) });
    assert.equal(await strip.locator("i").count(), 2);
  }
  const { gpuPlayer, player, plan, kernels, layers, ortScript, ortWasm, solver } = catalog;
  const code = [[gpuPlayer, plan, ...kernels], [player, plan, layers], [ortScript, ortWasm], [solver]];
  assert.deepEqual(await cells(page, "Code, gzipped"), code.map(gzippedSize).map(spellSize));
  assert.ok(await fitsWidth(page));
});

test("without a GPU its column gives way to a sentence, and no download is timed", async () => {
  const page = await open("compare.html");
  const late: string[] = [];
  page.once("worker", () =>
    page.on("request", (request) => request.url().startsWith("http") && late.push(request.url())),
  );
  await runComparison(page, 6);
  await awaitStatus(page, "Done.");
  assert.deepEqual(late, []);
  assert.deepEqual(await cells(page, "Same move"), ["100.0%", "–", "–"]);
  assert.deepEqual(await headings(page), ["Measure", ...NAMES.slice(1)]);
  assert.equal(await textOf(page, "#absences"), "oneplan, GPU did not run. This browser offers no GPU through WebGPU.");
  assert.equal((await chartValues(page, "sizes")).length, 3);
});

test("the chart's axis reaches the slowest decision, and its median is the table's", async () => {
  const page = await open("compare.html", LAPTOP, () => {
    const TIMES = [0, 100_000, 1000];
    globalThis.Worker = class extends Worker {
      constructor(url: string | URL, options?: WorkerOptions) {
        super(url, options);
        this.addEventListener("message", ({ data }: MessageEvent<{ result?: Result }>) =>
          data.result?.decisions.forEach((decision, at) => (decision.ms = TIMES[at])),
        );
      }
    };
  });
  await runComparison(page, 3);
  await awaitStatus(page, "Done.");
  const places = (selector: string) =>
    page.locator(selector).evaluateAll((marks) => marks.map((mark) => mark.style.getPropertyValue("--x")));
  const labels = await page.locator(".axis span").allTextContents();
  const ticks = await places(".axis span");
  const tickUnder = (place: string) => labels[ticks.indexOf(place)];
  assert.deepEqual((await places("#times .solver i")).map(tickUnder), ["≤ 0.1 ms", "100 s", "1 s"]);
  assert.deepEqual((await places("#times .solver b")).map(tickUnder), ["1 s"]);
  assert.deepEqual(await cells(page, "Median decision"), ["1.0 s", "1.0 s", "1.0 s"]);
  assert.deepEqual(await cells(page, "Slowest"), ["100.0 s", "100.0 s", "100.0 s"]);
});

test("Stop ends a search of the solver, by keyboard alone, and Run works again", async () => {
  const page = await open("compare.html");
  await page.getByLabel("Positions").selectOption("500");
  await page.getByRole("button", { name: "Run" }).focus();
  const started = page.waitForEvent("worker");
  await holdKey(page, "Enter", () => page.getByText(/^[1-9]\d* of 500$/).waitFor());
  assert.equal(await textOf(page, "#status"), "Timing: Exact solver…");

  await Promise.all([(await started).waitForEvent("close"), page.keyboard.press("Enter")]);
  assert.equal(await textOf(page, "#status"), "Stopped.");
  assert.equal(await page.getByRole("progressbar").count(), 0);
  assert.deepEqual(await cells(page, "Median decision"), ["–", "–", "–", "–"]);
  await page.keyboard.press("Enter");
  await awaitStatus(page, "Timing: Exact solver…");
});

test("Stop ends a download", async () => {
  const page = await open("compare.html");
  const [[response]] = await Promise.all([withhold(catalog.solver.url), runComparison(page, 1)]);
  const hungUp = once(response, "close");
  await page.getByRole("button", { name: "Stop" }).click();
  await hungUp;
  assert.equal(await textOf(page, "#status"), "Stopped.");
  assert.equal(await textOf(page, "#failure"), "");
});

test("on plain HTTP, the page says why oneplan is absent, and is not Done", async () => {
  const page = await openOnPlainHttp("compare.html");
  await runComparison(page, 1);
  await awaitStatus(page, "Not every engine could run.");
  assert.match(await textOf(page, "#absences"), /oneplan, CPU did not run\. The model cannot run on plain HTTP/);
});

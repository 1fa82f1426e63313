// The demo on a bad network: each file of each page is lost, cut, stale, stalled or slow.

import assert from "node:assert/strict";
import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { type Asset, sum } from "../demo/shared/catalog.js";
import { STALL_MS } from "../demo/shared/download.js";
import { spellSize } from "../demo/shared/spell.js";
import { awaitStatus, type Fault, removeWebGpu, runComparison, startDemo, testModel, textOf } from "./support/demo.js";

const { url, catalog, faults, requests, withhold, blankPage, open } = await startDemo();
const { onnx, plan, layers, kernels, player, gpuPlayer, ortScript, ortWasm, solver, compiler } = catalog;

/** Promises a whole file, and sends half. */
function sendHalf(response: ServerResponse, contents: Buffer, then?: () => void) {
  response.setHeader("content-length", contents.length).write(contents.subarray(0, contents.length >> 1), then);
}

const missing: Fault = (response) => response.writeHead(404).end("Not found");
const stalled: Fault = sendHalf;
const cut: Fault = (response, contents) => sendHalf(response, contents, () => response.destroy());
const stale: Fault = (response, contents) => response.end(Buffer.from(contents).fill(contents[99] ^ 1, 99, 100));

const STALLED = "The download has stalled. Check your connection.";
const wrongCopy = (title: string) => `The server sent a damaged or outdated copy of ${title}.`;

/** Each has another sentence than the one before it, so a retry that did nothing would show. */
const FAULTS: [Fault, (title: string) => string][] = [
  [missing, (title) => `The server does not have ${title}.`],
  [cut, (title) => `The download of ${title} broke off. Check your connection.`],
  [stale, wrongCopy],
  [stalled, () => STALLED],
];

interface Scenario {
  path: string;
  /** All that the page fetches. */
  assets: Asset[];
  /** What a visitor does once the page has opened. */
  begin: (page: Page) => Promise<unknown>;
  succeeds: (page: Page) => Promise<unknown>;
}

const PLAY: Scenario = {
  path: "index.html",
  assets: [player, plan, onnx, layers, ...kernels],
  begin: () => Promise.resolve(),
  succeeds: (page) => awaitStatus(page, "Your move"),
};
const SCENARIOS: Scenario[] = [
  PLAY,
  {
    path: "compare.html",
    assets: [...PLAY.assets, gpuPlayer, ortScript, ortWasm, solver, catalog.compareWorker],
    begin: (page) => runComparison(page, 1),
    succeeds: (page) => awaitStatus(page, "Done."),
  },
  {
    path: "compile.html",
    assets: [catalog.compileWorker, compiler],
    begin: (page) => page.locator("#files").setInputFiles(testModel("no-encoder.onnx")),
    succeeds: (page) => page.getByText("no-encoder.onnx compiles").waitFor(),
  },
];

const alert = (page: Page) => page.getByRole("alert").locator("p");

async function retry(page: Page, { begin }: Scenario) {
  const button = page.getByRole("alert").getByRole("button");
  if ((await button.textContent()) == "Try again") return button.press("Enter");
  await Promise.all([page.waitForEvent("load"), button.press("Enter")]);
  await begin(page);
}

/** Bytes that are still on their way put the stall off, so one jump of the clock may not be enough. */
async function outwaitStall(page: Page) {
  while ((await alert(page).count()) == 0) await page.clock.fastForward(STALL_MS);
}

for (const scenario of SCENARIOS) {
  const { path, assets, begin, succeeds } = scenario;

  test(`${path} says which download failed and how, and its retry works`, async () => {
    const page = await blankPage();
    await page.clock.install();
    const fetched = new Set<string>();
    page.on("request", (request) => request.url().startsWith(url) && fetched.add(request.url().slice(url.length)));
    let tryNext = () => page.goto(url + path).then(() => begin(page));

    for (const asset of assets) {
      for (const [fault, sentence] of FAULTS) {
        faults.set(asset.url, fault);
        await Promise.all([once(requests, asset.url), tryNext()]);
        if (fault == stalled) await outwaitStall(page);
        assert.equal(await alert(page).textContent(), sentence(asset.title), asset.name);
        assert.equal(await textOf(page, "#status"), "");
        assert.equal(await page.getByRole("progressbar").count(), 0);
        faults.clear();
        tryNext = () => retry(page, scenario);
      }
    }
    await tryNext();
    await succeeds(page);
    assert.equal(await alert(page).count(), 0);
    assert.deepEqual(fetched, new Set([path, ...assets.map(({ url }) => url)]));
  });

  test(`${path} says so when the page itself is cut or stalls in its script, and reloads`, async () => {
    const page = await blankPage();
    for (const hangUp of [true, false]) {
      const answer = withhold(path);
      const navigation = page.goto(url + path, { waitUntil: "commit" });
      const [response, contents] = await answer;
      response.write(contents.subarray(0, contents.indexOf("</script>") - 99));
      await navigation;
      await page.getByText("This page has not arrived in full").waitFor({ state: "attached" });
      if (hangUp) response.destroy();
      // The notice waits a few seconds, so that it never flashes on a page that is only loading.
      await page.evaluate(() => document.getAnimations().forEach((animation) => animation.finish()));
      await Promise.all([page.waitForEvent("load"), page.getByRole("link", { name: "Reload" }).click()]);
      assert.equal(await page.getByText("This page has not arrived in full").count(), 0);
    }
  });
}

test("whatever else a server sends in place of a file gets a sentence too", async () => {
  const answers: [Fault, string][] = [
    [(response) => response.writeHead(503).end(), "The server could not send the model."],
    [(response) => response.end("<!doctype html>"), wrongCopy("the model")],
    [(response) => response.destroy(), "The download of the model broke off. Check your connection."],
    // It never ends.
    [(response, contents) => response.write(Buffer.concat([contents, contents])), wrongCopy("the model")],
  ];
  const page = await blankPage();
  for (const [fault, sentence] of answers) {
    faults.set(onnx.url, fault);
    await page.goto(url);
    assert.equal(await alert(page).textContent(), sentence);
  }
});

test("a bad copy that the browser has cached is replaced, with no failure shown", async () => {
  for (const { url } of PLAY.assets) {
    faults.set(url, (response, contents) => {
      faults.delete(url);
      stale(response.setHeader("cache-control", "max-age=3600"), contents);
    });
  }
  await PLAY.succeeds(await open(""));
});

test("a cached page of an earlier deployment, whose files are gone, is replaced by Reload", async () => {
  faults.set("index.html", (response, contents) => {
    response.setHeader("cache-control", "max-age=3600").end(contents.toString().replace(onnx.url, "assets/old.onnx"));
  });
  const page = await open("");
  assert.equal(await alert(page).textContent(), "The server does not have the model.");
  faults.clear();
  await retry(page, PLAY);
  await PLAY.succeeds(page);
});

test("a slow download without WebGPU shows the bytes that have arrived, and is no stall", async () => {
  const others = sum([player, plan, layers].map(({ size }) => size));
  const total = others + onnx.size;
  const answer = withhold(onnx.url);
  const page = await blankPage();
  await page.addInitScript(removeWebGpu);
  await page.clock.install({ time: 0 });
  await page.clock.pauseAt(60_000);
  await page.goto(url);

  const [response, contents] = await answer;
  const part = Math.ceil(contents.length / 4);
  for (let sent = part; sent < contents.length; sent += part) {
    response.write(contents.subarray(sent - part, sent));
    await page.getByText(`${spellSize(others + sent)} of ${spellSize(total)}`).waitFor();
    const share = await page.getByRole("progressbar").evaluate((bar: HTMLProgressElement) => bar.value);
    assert.ok(Math.abs(share - (others + sent) / total) < 0.05, `${share} after ${sent} bytes`);
    await page.clock.fastForward(STALL_MS - 1);
  }
  response.end(contents.subarray(3 * part));
  await PLAY.succeeds(page);
  assert.equal(await page.getByRole("progressbar").count(), 0);
});

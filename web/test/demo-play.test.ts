// The demo's Play page.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { gzippedSize, sum } from "../demo/shared/catalog.js";
import { Game } from "../demo/shared/game.js";
import { spellSize } from "../demo/shared/spell.js";
import {
  awaitStatus,
  fitsWidth,
  holdKey,
  LAPTOP,
  PHONE,
  removeWebGpu,
  SMALL_PHONE,
  startDemo,
  textOf,
} from "./support/demo.js";

const { catalog, withhold, open, openOnPlainHttp } = await startDemo();
const CPU_CODE = [catalog.player, catalog.plan, catalog.layers];

const awaitTurn = async (page: Page) => (await awaitStatus(page, /Your move|win|draw/))!;
const discs = (page: Page) => Promise.all(["human", "model"].map((side) => page.locator(`.cell.${side}`).count()));

function played(columns: string) {
  const game = new Game();
  for (const column of columns) game.play(Number(column) - 1);
  return game;
}

test("the rules find four in each direction, and not around an edge", () => {
  const games = ["1122334", "1212121", "12233434464", "76655454424", "5566771"].map(played);
  const wins = games.map(({ winning }) => winning.length);
  assert.deepEqual(wins, [4, 4, 4, 4, 0]);
  assert.equal(played("4455761").isOver, false);
});

test("a position is spelled as the model was trained", () => {
  const { context, options } = played("1111112").question();
  assert.equal(context, "2:tt.....m......t......m......t......m......");
  assert.deepEqual(options.slice(0, 2), [null, "column 2"]);
});

test("without WebGPU, a whole game can be played by keyboard, and the sizes are those of what runs", async () => {
  const page = await open("", LAPTOP, removeWebGpu);
  await awaitTurn(page);
  assert.equal(await textOf(page, "#backend"), "CPU (WebAssembly)");
  assert.equal(await textOf(page, "#reason"), "This browser offers no GPU through WebGPU.");
  assert.equal(await textOf(page, "#code"), `${spellSize(gzippedSize(CPU_CODE))} gzipped`);
  assert.equal(await textOf(page, "#model"), spellSize(catalog.onnx.size));

  for (const key of ["ArrowRight", "ArrowLeft", "Enter"]) await page.keyboard.press(key);
  while ((await awaitTurn(page)).includes("Your move")) {
    const [human, model] = await discs(page);
    assert.equal(human, model);
    const shares = await page.locator("#preferences > div").allTextContents();
    assert.ok(Math.abs(sum(shares.map((share) => parseInt(share || "0"))) - 100) < 4);
    const open = await page.locator('#board [aria-disabled="false"]').first().getAttribute("aria-label");
    await page.keyboard.press(/\d/.exec(open!)![0]);
  }
  assert.match((await page.getByRole("button", { name: "Column 3" }).getAttribute("aria-label"))!, /: you/);
  assert.ok((await page.locator(".winning").count()) >= 4);
  assert.match(await textOf(page, "#time"), /\d m?s/);
  await page.keyboard.press("n");
  assert.deepEqual(await discs(page), [0, 0]);
});

test("the GPU takes over, and when it is lost the game carries on on the CPU", async () => {
  const page = await open("?software", LAPTOP, () => {
    const request = Reflect.get(GPUAdapter.prototype, "requestDevice");
    GPUAdapter.prototype.requestDevice = async function (descriptor) {
      const device = await request.call(this, descriptor);
      addEventListener("lose-device", () => device.destroy());
      return device;
    };
  });
  await page.getByText("GPU (WebGPU)").waitFor();
  assert.equal(await textOf(page, "#code"), `${spellSize(gzippedSize([...CPU_CODE, ...catalog.kernels]))} gzipped`);
  await page.keyboard.press("4");
  await awaitStatus(page, "It played");
  assert.equal(await textOf(page, "#backend"), "GPU (WebGPU)");

  await page.evaluate(() => dispatchEvent(new Event("lose-device")));
  await page.keyboard.press("4");
  await awaitTurn(page);
  assert.deepEqual(await discs(page), [2, 2]);
  assert.equal(await textOf(page, "#backend"), "CPU (WebAssembly)");
  assert.equal(await textOf(page, "#reason"), "The browser took the GPU away.");
});

test("a held key, or a second click, plays once", async () => {
  const page = await open("");
  await awaitTurn(page);
  await holdKey(page, "4", () => awaitStatus(page, "It played"));
  assert.deepEqual(await discs(page), [1, 1]);
  await holdKey(page, "Enter", () => awaitTurn(page));
  assert.deepEqual(await discs(page), [2, 2]);

  await page
    .getByRole("button", { name: "Column 1" })
    .evaluate((button: HTMLElement) => [button.click(), button.click()]);
  await awaitTurn(page);
  assert.deepEqual(await discs(page), [3, 3]);
});

test("a move that the model owed to an abandoned game is not played", async () => {
  const page = await open("");
  await awaitTurn(page);
  await page.getByRole("button", { name: "Model starts" }).dblclick();
  await awaitTurn(page);
  await page.keyboard.press("1");
  await awaitTurn(page);
  assert.deepEqual(await discs(page), [1, 2]);
});

test("a decision that fails gets a sentence, and the game carries on after a retry", async () => {
  const page = await open("");
  await awaitTurn(page);
  // The player encodes each question's text.
  await page.evaluate(() => {
    const encode = Reflect.get(TextEncoder.prototype, "encode");
    TextEncoder.prototype.encode = () => {
      TextEncoder.prototype.encode = encode;
      throw Error("out of luck");
    };
  });
  await page.keyboard.press("4");
  assert.equal(await page.getByRole("alert").locator("p").textContent(), "Something went wrong in this browser.");
  await page.getByRole("button", { name: "Try again" }).click();
  await awaitStatus(page, "It played");
  assert.deepEqual(await discs(page), [1, 1]);
});

test("the heading, the status, the whole board and New game show without scrolling", async () => {
  const page = await open("");
  await page.getByRole("button", { name: "Model starts" }).click();
  await awaitTurn(page);
  for (const viewport of [LAPTOP, PHONE, SMALL_PHONE]) {
    await page.setViewportSize(viewport);
    for (const selector of ["h1", "#status", "#preferences", "#board", "#restart"]) {
      const { y, height } = (await page.locator(selector).boundingBox())!;
      assert.ok(y >= 0 && y + height <= viewport.height, `${selector} at ${viewport.width}x${viewport.height}`);
    }
    assert.ok(await fitsWidth(page));
  }
});

test("a screen reader is told each bar, column and time", async () => {
  const page = await open("");
  await page.getByRole("button", { name: "Model starts" }).click();
  await awaitTurn(page);
  assert.equal(await page.getByRole("img", { name: /^Column \d: \d+%$/ }).count(), 7);
  assert.equal(await page.getByRole("button", { name: /^Column \d: (empty|model)$/ }).count(), 7);
  assert.equal(await page.getByRole("img", { name: /^The time of each decision: .*\d m?s$/ }).count(), 1);
});

test("a clock of whole milliseconds gives no tenths", async () => {
  const page = await open("", LAPTOP, () => {
    const now = performance.now.bind(performance);
    performance.now = () => Math.floor(now());
  });
  await page.getByRole("button", { name: "Model starts" }).click();
  await awaitTurn(page);
  assert.match(await textOf(page, "#time"), /^((< 1|\d+) ms|[\d.]+ s)$/);
});

test("the keys do nothing while the model downloads", async () => {
  const answer = withhold(catalog.onnx.url);
  const page = await open("");
  for (const key of ["4", "Enter", "n"]) await page.keyboard.press(key);
  assert.equal(await textOf(page, "#status"), "Downloading the model…");
  const [response, contents] = await answer;
  response.end(contents);
  await awaitTurn(page);
  assert.deepEqual(await discs(page), [0, 0]);
});

test("on plain HTTP, the page says what to do", async () => {
  const page = await openOnPlainHttp("index.html");
  assert.equal(
    await page.getByRole("alert").locator("p").textContent(),
    "The model cannot run on plain HTTP. Open this page over HTTPS, or on localhost.",
  );
});

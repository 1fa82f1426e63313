// The demo's three pages, as `npm run demo` builds them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import type { Page } from "playwright-core";
import { Game } from "../demo/game.js";
import { buildSite, EXAMPLE, serveSite, SITE } from "../scripts/site.js";
import { REPOSITORY } from "../scripts/tools.js";
import { launch } from "./support/chromium.js";

await buildSite(EXAMPLE);
const { url, close } = await serveSite(0);
after(close);
const newPage = await launch();
const PHONE = { width: 360, height: 720 };

const played = (columns: string) =>
  [...columns].reduce((game, column) => (game.play(Number(column) - 1), game), new Game());
const fitsWidth = (page: Page) => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);

async function awaitTurn(page: Page) {
  return (await page
    .getByRole("status")
    .filter({ hasText: /Your move|win|draw/ })
    .textContent())!;
}

test("the rules find four in each direction, and not around an edge", () => {
  const wins = ["1122334", "1212121", "12233434464", "76655454424", "5566771"].map(
    (moves) => played(moves).winning.length,
  );
  assert.deepEqual(wins, [4, 4, 4, 4, 0]);
  assert.equal(played("4455761").isOver, false);
});

test("a position is spelled as the model was trained", () => {
  const { context, options } = played("1111112").question();
  assert.equal(context, "2:tt.....m......t......m......t......m......");
  assert.deepEqual(options.slice(0, 2), [null, "column 2"]);
});

test("a whole game can be played by keyboard, on WebGPU", async () => {
  const page = await newPage(`${url}?software`);
  await awaitTurn(page);
  assert.equal(await page.locator("#backend").textContent(), "oneplan on WebGPU");
  for (const key of ["ArrowRight", "ArrowLeft", "Enter"]) await page.keyboard.press(key);
  while ((await awaitTurn(page)).includes("Your move")) {
    assert.equal(await page.locator(".cell.human").count(), await page.locator(".cell.model").count());
    const shares = await page.locator("#preferences > div").allTextContents();
    assert.ok(Math.abs(shares.reduce((sum, share) => sum + parseInt(share || "0"), 0) - 100) < 4);
    const open = await page.locator('#board [aria-disabled="false"]').first().getAttribute("aria-label");
    await page.keyboard.press(/\d/.exec(open!)![0]);
  }
  assert.match((await page.getByRole("button", { name: "Column 3" }).getAttribute("aria-label"))!, /: you/);
  assert.ok((await page.locator(".winning").count()) >= 4);
  assert.match((await page.locator("#time").textContent())!, /\d m?s/);
  await page.keyboard.press("n");
  assert.equal(await page.locator(".cell:is(.human, .model)").count(), 0);
});

test("on a phone without a GPU, the model moves through the fallback", async () => {
  const page = await newPage(url, PHONE);
  await page.getByRole("button", { name: "Model starts" }).click();
  assert.match(await awaitTurn(page), /It played/);
  assert.equal(await page.locator("#backend").textContent(), "ONNX Runtime Web");
  assert.ok(await fitsWidth(page));
});

test("the comparison times all three engines, and the two that run the model agree", async () => {
  const page = await newPage(`${url}compare.html?software`, PHONE);
  await page.locator("tbody tr").first().waitFor();
  // A software adapter is too slow for any count that the page offers.
  await page.getByLabel("Positions").evaluate((select) => select.replaceChildren(new Option("3")));
  await page.getByRole("button", { name: "Run" }).click();
  await page.getByText("Done.").waitFor();
  assert.equal(await page.locator("#failures").textContent(), "");
  assert.equal(await page.getByRole("row", { name: "Same move" }).locator("td").first().textContent(), "100.0%");
  assert.equal(await page.locator("#times b").count(), 3);
  assert.ok(await fitsWidth(page));
});

test("a dropped file gets its verdict, layers and plan", async () => {
  const page = await newPage(`${url}compile.html`, PHONE);
  await page.getByRole("button", { name: "Try" }).click();
  await page.getByText("connect4.onnx compiles").waitFor();
  assert.equal(await page.locator("#plan").textContent(), readFileSync(join(SITE, "connect4.plan.json"), "utf8"));
  assert.match((await page.locator("#layers").textContent())!, /attention/);
  assert.ok(await fitsWidth(page));

  await page.locator("#files").setInputFiles(join(REPOSITORY, "tests", "models", "explicit-masks.onnx"));
  await page.getByText("explicit-masks.onnx is refused").waitFor();
  await page.getByLabel("Bounds").fill("length=20, slots=5, letters=7");
  await page.keyboard.press("Enter");
  await page.getByText("explicit-masks.onnx compiles").waitFor();
  await page.locator("#files").setInputFiles(join(REPOSITORY, "tests", "models", "no-encoder.onnx"));
  await page.getByText("no-encoder.onnx compiles").waitFor();

  await page
    .locator("#files")
    .setInputFiles({ name: "<b>.onnx", mimeType: "text/html", buffer: Buffer.from("<html>") });
  await page.getByText("<b>.onnx cannot be read").waitFor();
});

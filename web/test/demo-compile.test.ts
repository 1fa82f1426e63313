// The demo's page Your model.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { parseBounds } from "../demo/compile/bounds.js";
import { dataLocations, findData } from "../demo/compile/external-data.js";
import { oneplan } from "../scripts/tools.js";
import { fitsWidth, SMALL_PHONE, startDemo, testModel, textOf } from "./support/demo.js";
import { scratchFolder } from "./support/server.js";

const { folder, catalog, faults, withhold, open, openOnPlainHttp } = await startDemo();
const scratch = scratchFolder();

const bytesOf = (name: string) => readFileSync(testModel(name));
const DATA = bytesOf("external-data.onnx.data");
/** As long as the location that it replaces, so that the protobuf stays whole. */
const NESTED_PATH = "weights/of/the/data.bin";
const NESTED = Buffer.from(
  bytesOf("external-data.onnx").toString("latin1").replaceAll("external-data.onnx.data", NESTED_PATH),
  "latin1",
);

function makeFolder(name: string, files: Record<string, Buffer | string>) {
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(scratch, name, path)), { recursive: true });
    writeFileSync(join(scratch, name, path), contents);
  }
  return join(scratch, name);
}

function choose(page: Page, files: Record<string, Buffer>) {
  const list = Object.entries(files).map(([name, buffer]) => ({ name, buffer, mimeType: "" }));
  return page.locator("#files").setInputFiles(list);
}

/** Drops onto the heading, which is outside the marked area. */
async function drop(page: Page, path: string) {
  const session = await page.context().newCDPSession(page);
  const { x, y } = (await page.locator("h1").boundingBox())!;
  for (const type of ["dragEnter", "dragOver", "drop"] as const) {
    await session.send("Input.dispatchDragEvent", {
      type,
      x,
      y,
      data: { items: [], files: [path], dragOperationsMask: 1 },
    });
  }
}

async function setBounds(page: Page, text: string) {
  await page.getByLabel("Bounds").fill(text);
  await page.keyboard.press("Enter");
}

/** Gives all that the verdict says. */
async function awaitVerdict(page: Page, heading: string) {
  await page.getByRole("heading", { name: heading, exact: true }).waitFor();
  assert.equal(await page.locator("#result").isVisible(), heading.endsWith(" compiles"));
  return textOf(page, "#verdict");
}

function planOfCli(model: string, ...flags: string[]) {
  return readFileSync(oneplan("compile", model, "-o", scratchFolder(), ...flags).trim(), "utf8");
}

test("bounds are pairs of a name and a whole number, each name once", () => {
  assert.deepEqual(parseBounds(" a = 1, past length=20,"), { a: 1, "past length": 20 });
  assert.deepEqual(parseBounds(" "), {});
  for (const text of ["a", "a=", "=1", "a=1.5", "a=-1", "a=1 b=2", "a=1, a=2", "a=MAX", "a=99999999999"]) {
    assert.equal(parseBounds(text), undefined, text);
  }
});

test("external data is never taken from another model's folder, or by a name that two locations share", () => {
  const given = (path: string) => ({ path, file: new File([], path) });
  const found = (locations: string[], ...paths: string[]) =>
    findData(given("a/model.onnx"), locations, paths.map(given)).map(({ file }) => file.name);
  assert.deepEqual(found(["data"], "b/data", "a/data", "a/b/data"), ["a/data"]);
  assert.deepEqual(found(["data"], "b/data"), []);
  assert.deepEqual(found(["x/data", "y/data"], "data", "a/y/data"), ["a/y/data"]);

  const long = "x".repeat(200);
  assert.deepEqual(dataLocations(Buffer.from(`\n\blocation\x12\xcb\x01.//${long}`, "latin1")), [long]);
});

test("the example gives the command line's plan, its layers and its files, on a phone", async () => {
  const page = await open("compile.html", SMALL_PHONE);
  await page.getByRole("button", { name: "Try" }).click();
  await awaitVerdict(page, "connect4.onnx compiles");
  assert.equal(await textOf(page, "#plan"), readFileSync(join(folder, catalog.plan.url), "utf8"));
  assert.match(await textOf(page, "#layers"), /attention/);
  for (const { name, url } of [catalog.plan, catalog.layers, ...catalog.kernels]) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name }).click()]);
    assert.deepEqual(readFileSync(await download.path()), readFileSync(join(folder, url)));
  }
  assert.ok(await fitsWidth(page));
});

test("each remedy for a dynamic axis names Bounds, and works there", async () => {
  const page = await open("compile.html");
  await choose(page, { "explicit-masks.onnx": bytesOf("explicit-masks.onnx") });
  assert.match(await awaitVerdict(page, "explicit-masks.onnx is refused"), /you need, in Bounds: slots=MAX$/);
  await setBounds(page, "slot=5");
  assert.match(await awaitVerdict(page, "explicit-masks.onnx was not compiled"), /in Bounds, name one of .*"slots"/);
  await setBounds(page, "slots=100000000");
  assert.doesNotMatch(await awaitVerdict(page, "explicit-masks.onnx is refused"), /--dim/);
  await setBounds(page, "slots=5");
  assert.match(await awaitVerdict(page, "explicit-masks.onnx compiles"), /these bounds are --dim slots=5\./);
  assert.equal(await textOf(page, "#plan"), planOfCli(testModel("explicit-masks.onnx"), "--dim", "slots=5"));
});

test("neither a verdict nor its bounds outlive their file, even for one of the same name", async () => {
  const page = await open("compile.html");
  const bert = { "bert.onnx": bytesOf("bert.onnx") };
  await choose(page, bert);
  await awaitVerdict(page, "bert.onnx compiles");
  await setBounds(page, "length=");
  await awaitVerdict(page, "The bounds for bert.onnx are not valid");
  await choose(page, { "bert.onnx": Buffer.from("<html>") });
  await awaitVerdict(page, "bert.onnx was not compiled");

  await setBounds(page, "length=9");
  await choose(page, bert);
  await awaitVerdict(page, "bert.onnx compiles");
  assert.equal(await page.getByLabel("Bounds").inputValue(), "");
  assert.equal(await textOf(page, "#plan"), planOfCli(testModel("bert.onnx")));
});

test("a file that is given while the example downloads or compiles has the last word", async () => {
  const page = await open("compile.html");
  const [[response]] = await Promise.all([
    withhold(catalog.onnx.url),
    page.getByRole("button", { name: "Try" }).click(),
  ]);
  const hungUp = once(response, "close");
  await choose(page, { "<b>.onnx": Buffer.from("<html>") });
  await hungUp;
  await awaitVerdict(page, "<b>.onnx was not compiled");

  const started = page.waitForEvent("worker");
  const closed = started.then((worker) => worker.waitForEvent("close"));
  await Promise.all([started, page.getByRole("button", { name: "Try" }).click()]);
  await choose(page, { "bert.onnx": bytesOf("bert.onnx") });
  await closed;
  await awaitVerdict(page, "bert.onnx compiles");
});

test("a failed download leaves no verdict, and blames no file", async () => {
  const page = await open("compile.html");
  await choose(page, { "bert.onnx": bytesOf("bert.onnx") });
  await awaitVerdict(page, "bert.onnx compiles");
  faults.set(catalog.onnx.url, (response) => response.writeHead(500).end());
  await page.getByRole("button", { name: "Try" }).click();
  await page.getByText("The server could not send the model.").waitFor();
  assert.equal(await textOf(page, "#verdict"), "");
  assert.equal(await page.locator("#result").isVisible(), false);
  faults.clear();
  await page.getByRole("button", { name: "Try again" }).click();
  await awaitVerdict(page, "connect4.onnx compiles");
});

test("of two models, each can have its verdict", async () => {
  const page = await open("compile.html");
  await choose(page, { "b.onnx": bytesOf("explicit-masks.onnx"), "a.onnx": bytesOf("bert.onnx") });
  assert.match(await awaitVerdict(page, "a.onnx compiles"), /You gave 2 models/);
  await setBounds(page, "slots=5");
  await page.getByRole("combobox", { name: "Model" }).selectOption("b.onnx");
  await awaitVerdict(page, "b.onnx is refused");
});

test("external data in a subfolder can be added afterwards, and replaced if it is cut short", async () => {
  const page = await open("compile.html");
  await choose(page, { "model.onnx": NESTED });
  assert.match(await awaitVerdict(page, "model.onnx was not compiled"), /data\.bin.*\n.*choose or drop the complete/);
  await choose(page, { "data.bin": DATA.subarray(0, 99) });
  await page.getByText("is truncated").waitFor();
  await choose(page, { "data.bin": DATA });
  await awaitVerdict(page, "model.onnx compiles");

  await choose(page, { "model.onnx": NESTED });
  await awaitVerdict(page, "model.onnx was not compiled");
});

test("a folder can be chosen or dropped", async () => {
  const files = { "onnx/model.onnx": NESTED, [`onnx/${NESTED_PATH}`]: DATA, "README.md": "" };
  const page = await open("compile.html");
  const [chooser] = await Promise.all([
    page.waitForEvent("filechooser"),
    page.getByRole("button", { name: "Choose a folder" }).press("Enter"),
  ]);
  await chooser.setFiles(makeFolder("chosen", files));
  await awaitVerdict(page, "chosen/onnx/model.onnx compiles");
  assert.equal(await textOf(page, "#plan"), planOfCli(join(scratch, "chosen", "onnx", "model.onnx")));

  await drop(page, makeFolder("dropped", { ...files, "tokenizer.json": "{}" }));
  assert.match(await awaitVerdict(page, "dropped/onnx/model.onnx compiles"), /leaves tokenizer\.json out/);
  await drop(page, makeFolder("notes", { "a.txt": "a", "b.txt": "b" }));
  await awaitVerdict(page, "No ONNX file was found");
});

test("the page works on plain HTTP", async () => {
  const page = await openOnPlainHttp("compile.html");
  assert.equal(await page.evaluate(() => isSecureContext), false);
  await choose(page, { "bert.onnx": bytesOf("bert.onnx") });
  await awaitVerdict(page, "bert.onnx compiles");
});

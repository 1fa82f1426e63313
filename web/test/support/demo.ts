// The demo, built and served on loopback by a server that can be told to fail.

import { EventEmitter, once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";
import { after, afterEach } from "node:test";
import type { Page } from "playwright-core";
import { buildSite, EXAMPLE } from "../../scripts/site.js";
import { REPOSITORY } from "../../scripts/tools.js";
import { launch } from "./chromium.js";
import { scratchFolder } from "./server.js";

export const LAPTOP = { width: 1366, height: 650 };
export const PHONE = { width: 390, height: 844 };
export const SMALL_PHONE = { width: 360, height: 640 };

/** Answers for a file, in place of the server. */
export type Fault = (response: ServerResponse, contents: Buffer) => void;

export const testModel = (name: string) => join(REPOSITORY, "tests", "models", name);
export const textOf = async (page: Page, selector: string) => (await page.locator(selector).textContent())!;
export const awaitStatus = (page: Page, hasText: string | RegExp) =>
  page.getByRole("status").filter({ hasText }).textContent();
export const fitsWidth = (page: Page) => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);

/** Runs in a page before its scripts. */
export function removeWebGpu() {
  Reflect.deleteProperty(Navigator.prototype, "gpu");
}

/** Presses a key, and lets it repeat once `between` has passed. */
export async function holdKey(page: Page, key: string, between: () => Promise<unknown>) {
  await page.keyboard.down(key);
  await between();
  await page.keyboard.down(key);
  await page.keyboard.up(key);
}

/** Starts a comparison on fewer positions than the page offers. The solver has the first six in its book. */
export async function runComparison(page: Page, count: number) {
  await page.getByLabel("Positions").evaluate((select, count) => select.replaceChildren(new Option(`${count}`)), count);
  await page.getByRole("button", { name: "Run" }).click();
}

async function serveFolder(folder: string) {
  const faults = new Map<string, Fault>();
  /** Emits each path once its answer has begun. */
  const requests = new EventEmitter();
  const server = createServer((request, response) => {
    const path = new URL(request.url!, "http://localhost").pathname.slice(1) || "index.html";
    const respond = (contents: Buffer) => {
      response.setHeader("content-type", extname(path) == ".html" ? "text/html" : "application/octet-stream");
      response.setHeader("cache-control", "no-store");
      if (faults.has(path)) faults.get(path)!(response, contents);
      else response.end(contents);
      requests.emit(path);
    };
    readFile(join(folder, path)).then(respond, () => response.writeHead(404).end());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`, faults, requests };
}

/** Quantizing takes seconds, so only the tests that depend on it ask for it. Pages and faults end with each test. */
export async function startDemo({ quantize = false } = {}) {
  const folder = scratchFolder();
  const catalog = buildSite(folder, EXAMPLE, { quantize });
  const { url, faults, requests } = await serveFolder(folder);
  const newPage = await launch();
  const pages: Page[] = [];
  afterEach(async () => {
    faults.clear();
    await Promise.all(pages.splice(0).map((page) => page.close()));
  });

  /** Leaves the next request for a path to the caller to answer. */
  function withhold(path: string) {
    return new Promise<Parameters<Fault>>((resolve) =>
      faults.set(path, (...answer) => {
        faults.delete(path);
        resolve(answer);
      }),
    );
  }

  async function blankPage(viewport = LAPTOP) {
    const page = await newPage(undefined, viewport);
    pages.push(page);
    return page;
  }

  async function open(path: string, viewport = LAPTOP, initScript?: () => void) {
    const page = await blankPage(viewport);
    if (initScript) await page.addInitScript(initScript);
    await page.goto(url + path);
    return page;
  }

  /** Browsers trust loopback, so this page gets another origin, whose requests never leave the test. */
  async function openOnPlainHttp(path: string) {
    const page = await blankPage();
    await page.route("http://demo.test/**", (route) =>
      route.fulfill({ path: join(folder, new URL(route.request().url()).pathname) }),
    );
    await page.goto(`http://demo.test/${path}`);
    return page;
  }

  return { url, folder, catalog, faults, requests, withhold, blankPage, open, openOnPlainHttp };
}

// Chromium, and its software WebGPU adapter. Every page is also held to WebKit's rules.

import { existsSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { enforceWebKitRules } from "./webkit.js";

/** `$CHROMIUM`, or the first Chromium or Chrome on the `PATH`. */
function chromiumPath() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const candidates = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    folders.map((folder) => join(folder, name)),
  );
  const path = process.env.CHROMIUM ?? candidates.find(existsSync);
  if (!path) throw Error("these tests need Chromium: put it on the PATH, or set $CHROMIUM");
  return path;
}

/** Points Dawn for Node at the software Vulkan driver that comes with Chromium, where there is one. */
export function useSwiftShader() {
  const folders = [dirname(realpathSync(chromiumPath())), "/usr/lib/chromium"];
  const driver = folders.map((folder) => join(folder, "vk_swiftshader_icd.json")).find(existsSync);
  if (driver) process.env.VK_ICD_FILENAMES = process.env.VK_DRIVER_FILES = driver;
}

/** Starts a browser that lasts until the file's tests end, and gives a function that opens a page in it. */
export async function launch() {
  const args = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-quic"];
  const browser = await chromium.launch({ executablePath: chromiumPath(), args });
  after(() => browser.close());
  return async (url?: string, viewport = { width: 1120, height: 760 }) => {
    const page = await browser.newPage({ viewport });
    page.setDefaultTimeout(240_000);
    // An uncaught error or an unhandled rejection in the page fails the test that is running.
    page.on("pageerror", (error) => {
      throw error;
    });
    // tsx wraps named functions in this helper, also those that `evaluate` sends to the page.
    await page.addInitScript("globalThis.__name = (value) => value");
    await page.addInitScript(enforceWebKitRules);
    if (url) await page.goto(url);
    return page;
  };
}

// Finds the programs and folders that tests use.

import { existsSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const REPOSITORY = fileURLToPath(new URL("../../../", import.meta.url));

/** `$CHROMIUM`, or the first Chromium or Chrome on the `PATH`. */
export function chromiumPath() {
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

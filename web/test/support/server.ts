// A loopback server for the built package, onnxruntime-web and a scratch folder.

import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { text } from "node:stream/consumers";
import { after } from "node:test";
import { REPOSITORY, WEB } from "../../scripts/tools.js";

const IMPORTS = {
  oneplan: "/dist/index.js",
  "oneplan/fallback": "/dist/index.js",
  "oneplan/webgpu": "/dist/webgpu.js",
  "oneplan/compiler": "/dist/compiler.js",
  "onnxruntime-web/wasm": "/ort/ort.wasm.bundle.min.mjs",
};
export const PAGE = `<!doctype html><script type="importmap">${JSON.stringify({ imports: IMPORTS })}</script>`;
const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

/** A folder that lasts until the file's tests end. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "oneplan-"));
  after(() => rmSync(folder, { recursive: true }));
  return folder;
}

export type Site = Awaited<ReturnType<typeof serve>>;

/** `requests` lists the paths asked for, and `reports` emits what pages post. Under /cached/, scratch has a max-age. */
export async function serve() {
  const [requests, reports] = [[] as string[], new EventEmitter()];
  const scratch = scratchFolder();
  const folders: Record<string, string> = {
    dist: join(WEB, "dist"),
    ort: join(WEB, "node_modules", "onnxruntime-web", "dist"),
    conformance: join(REPOSITORY, "conformance"),
    released: join(REPOSITORY, "tests", "released"),
    scratch,
    cached: scratch,
  };
  const respond = async (url: string, response: ServerResponse) => {
    const [, folder, ...parts] = new URL(url, "http://localhost").pathname.split("/").map(decodeURIComponent);
    if (!folder) return response.setHeader("content-type", "text/html").end(PAGE);
    const path = join(folders[folder], ...parts);
    const contents = await readFile(path);
    if (folder == "cached") response.setHeader("cache-control", "max-age=3600");
    response.setHeader("content-type", TYPES[extname(path)] ?? "application/octet-stream").end(contents);
  };
  const server = createServer((request, response) => {
    requests.push(request.url!);
    if (request.url == "/report")
      return void text(request).then((body) => reports.emit("report", body, response.end()));
    respond(request.url!, response).catch(() => response.writeHead(404).end());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`, scratch, requests, reports };
}

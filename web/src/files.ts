// Fetches a plan and its files, and checks that they are the ones that were compiled.

import { badPlan, COMPILE_AGAIN, fail } from "./error.js";
import { FORMATS, type Plan, type PlanFile } from "./plan.js";

export type Bytes = Uint8Array<ArrayBuffer>;

/** These are also given to `fetch`, so `signal` cancels loading, and `headers` or `cache` work. */
export interface FileOptions extends RequestInit {
  /** Supplies the files that the plan names. By default they are fetched from beside the plan. */
  read?: (path: string) => Uint8Array | Promise<Uint8Array>;
  /** Reports the download of the plan's files, in bytes. */
  onProgress?: (loaded: number, total: number) => void;
}

/** A plan's URL, or its bytes. */
export type PlanSource = string | URL | Uint8Array;

/** A plan, and the URL that its files lie beside. That is empty if the plan came as bytes. */
export interface Bundle {
  plan: Plan;
  url: string;
}

type OnBytes = (count: number) => void;

const CARRIAGE_RETURN = 13;
/** Enough of a file's start to tell what was sent in its place. */
const TELLING_BYTES = 99;

export function decode(bytes: Uint8Array) {
  return new TextDecoder().decode(bytes);
}

/** Names what servers and checkouts most often deliver in place of a file. */
function refuseStandIn(bytes: Uint8Array, name: string) {
  const start = decode(bytes.slice(0, TELLING_BYTES)).trimStart();
  if (start.startsWith("<")) fail("html-page", `${name} is an HTML page`, "check the URL");
  if (start.startsWith("version h")) fail("lfs-pointer", `${name} is a Git LFS pointer`, "run `git lfs pull`");
}

function staysInItsFolder(path: string) {
  return !path.includes("\\") && path.split("/").every((part) => part != "" && part != "..");
}

async function hexDigest(bytes: Bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Gives the bytes once they have proved to be the ones that were compiled. */
export async function check({ path, sha256 }: PlanFile, unchecked: Promise<Bytes>) {
  const bytes = await unchecked;
  if ((await hexDigest(bytes)) != sha256) {
    refuseStandIn(bytes, path);
    fail("hash-mismatch", `${path} has changed`, COMPILE_AGAIN);
  }
  return bytes;
}

/** Reads a body into one array. It stops soon after `size` bytes, since a longer file is the wrong one. */
async function readInto(size: number, body: ReadableStream<Uint8Array>, onBytes?: OnBytes) {
  const bytes = new Uint8Array(size + TELLING_BYTES);
  const reader = body.getReader();
  let end = 0;
  while (end < bytes.length) {
    const { value } = await reader.read();
    if (!value) break;
    const chunk = value.subarray(0, bytes.length - end);
    bytes.set(chunk, end);
    end += chunk.length;
    onBytes?.(chunk.length);
  }
  return bytes.subarray(0, end);
}

/** A file by its path, or with an empty path the plan itself. Text has no `size`, since its line ends may vary. */
async function obtain(planUrl: string, path: string, options: FileOptions, onBytes?: OnBytes, size?: number) {
  try {
    if (path && options.read) return (await options.read(path)) as Bytes;
    // A request resolves the plan's URL as `fetch` does, in a page and in a Worker.
    const url = new URL(path.split("/").map(encodeURIComponent).join("/"), new Request(planUrl).url);
    const response = await fetch(url, options);
    if (!response.ok) throw Error(`status ${response.status}`);
    if (size != null) return await readInto(size, response.body!, onBytes);
    const text = new Uint8Array(await response.arrayBuffer());
    onBytes?.(text.length);
    return text;
  } catch (error) {
    fail("download", `${path || planUrl}: ${String(error)}`, "check the URL, and keep the plan's files beside it");
  }
}

export async function openPlan(source: PlanSource, options: FileOptions): Promise<Bundle> {
  if (!crypto.subtle) fail("insecure-context", "the page is not secure", "use HTTPS or localhost");
  const url = ArrayBuffer.isView(source) ? "" : String(source);
  const json = url ? await obtain(url, "", options) : (source as Bytes);
  refuseStandIn(json, url || "the plan");
  const plan = JSON.parse(decode(json)) as Plan;
  if (!FORMATS.includes(plan.format)) fail("bad-plan", `the plan has format ${plan.format}`, "update oneplan");
  return { plan, url };
}

/** Gives a way to fetch a plan's files. Start them all together, so that progress has its total from the first. */
export function fetcher(planUrl: string, options: FileOptions) {
  let loaded = 0;
  let total = 0;

  function report(count: number) {
    loaded += count;
    options.onProgress?.(loaded, total);
  }

  return async ({ path, size }: PlanFile) => {
    if (!staysInItsFolder(path)) badPlan(`${path} is outside the plan's folder`);
    total += size;
    return path.endsWith(".wgsl")
      ? (await obtain(planUrl, path, options, report)).filter((byte) => byte != CARRIAGE_RETURN)
      : obtain(planUrl, path, options, report, size);
  };
}

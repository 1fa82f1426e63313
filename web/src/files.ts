// Fetches a plan and its files, and checks that they are the ones that were compiled.

import { badPlan, fail } from "./error.js";
import type { Plan, PlanFile } from "./plan.js";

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

/** A plan, and a function that starts to fetch and check each of its files. */
export type Bundle = [plan: Plan, fetchFiles: () => Promise<Bytes>[]];

const FORMAT = 1;
const CARRIAGE_RETURN = 13;
/** Enough of a file's start to tell what was sent in its place. */
const TELLING_BYTES = 99;

export const decode = (bytes: Uint8Array) => new TextDecoder().decode(bytes);

/** Names what servers and checkouts most often deliver in place of a file. */
const refuseStandIn = (bytes: Uint8Array, name: string) => {
  const start = decode(bytes.slice(0, TELLING_BYTES));
  if (/^\s*</.test(start)) fail("html-page", name);
  if (/^version h/.test(start)) fail("lfs-pointer", name);
};

/** Reads a body into one array. It stops soon after `size` bytes, since a longer file is the wrong one. */
async function readInto(size: number, body: ReadableStream<Uint8Array>, onBytes: (count: number) => void) {
  const bytes = new Uint8Array(size + TELLING_BYTES);
  const reader = body.getReader();
  let end = 0;
  while (end < bytes.length) {
    const { value } = await reader.read();
    if (!value) break;
    const chunk = value.subarray(0, bytes.length - end);
    bytes.set(chunk, end);
    end += chunk.length;
    onBytes(chunk.length);
  }
  return bytes.subarray(0, end);
}

export async function open(source: PlanSource, options: FileOptions): Promise<Bundle> {
  const subtle = crypto.subtle ?? fail("insecure-context");
  const planUrl = ArrayBuffer.isView(source) ? "" : String(source);
  let loaded = 0;
  let total = 0;
  const report = (count: number) => options.onProgress?.((loaded += count), total);

  /** A file of the plan by its path, or with an empty path the plan itself. Text may come in any size. */
  async function obtain(path: string, size?: number) {
    try {
      if (path && options.read) return (await options.read(path)) as Bytes;
      const url = new URL(path.replace(/[^/]+/g, encodeURIComponent), new Request(planUrl).url);
      const response = await fetch(url, options);
      if (!response.ok) throw Error(`status ${response.status}`);
      if (size != null) return await readInto(size, response.body!, report);
      const text = new Uint8Array(await response.arrayBuffer());
      if (path) report(text.length);
      return text;
    } catch (error) {
      return fail("download", `${path || planUrl} ${String(error)}`);
    }
  }

  async function fetchFile({ path, size, sha256 }: PlanFile) {
    if (/\/(\.\.)?\/|\\/.test(`/${path}/`)) badPlan(path);
    total += size;
    const bytes = path.endsWith(".wgsl")
      ? (await obtain(path)).filter((byte) => byte != CARRIAGE_RETURN)
      : await obtain(path, size);
    const digest = new Uint8Array(await subtle.digest("SHA-256", bytes));
    if (digest.some((byte, at) => byte != parseInt(sha256.slice(2 * at, 2 * at + 2), 16))) {
      refuseStandIn(bytes, path);
      fail("hash-mismatch", path);
    }
    return bytes;
  }

  const json = planUrl ? await obtain("") : (source as Bytes);
  refuseStandIn(json, planUrl);
  const plan = JSON.parse(decode(json)) as Plan;
  if (plan.format != FORMAT) badPlan("format");
  return [plan, () => plan.files.map(fetchFile)];
}

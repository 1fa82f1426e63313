// Fetches a plan and its files, and checks that they are the ones that were compiled.

import { badPlan, fail } from "./error.js";
import type { Plan } from "./plan.js";

export type Bytes = Uint8Array<ArrayBuffer>;

/** These are also given to `fetch`, so `signal` cancels loading, and `headers` or `cache` work. */
export interface FileOptions extends RequestInit {
  /** Supplies the files that the plan names. By default they are fetched from beside the plan. */
  read?: (path: string) => Uint8Array | Promise<Uint8Array>;
  /** Reports the download of the plan's files, in bytes. */
  onProgress?: (loaded: number, total: number) => void;
}

/** A plan, and a function that starts to fetch and check each of its files. */
export type Bundle = [plan: Plan, fetchFiles: () => Promise<Bytes>[]];

const FORMAT = 1;
const CARRIAGE_RETURN = 13;

export const decode = (bytes: Uint8Array) => new TextDecoder().decode(bytes);

/** Names what servers and checkouts most often deliver in place of a file. */
const refuseStandIn = (bytes: Uint8Array, name: string) => {
  const start = decode(bytes.slice(0, 99));
  if (/^\s*</.test(start)) fail("html-page", name);
  if (/^version h/.test(start)) fail("lfs-pointer", name);
};

/** Reads a plan from its URL or its bytes. */
export const open = async (source: string | URL | Uint8Array, options: FileOptions): Promise<Bundle> => {
  const subtle = crypto.subtle ?? fail("insecure-context");
  let loaded = 0;
  let total = 0;

  const planUrl = (source as Partial<Bytes>).buffer ? "" : (source as string);

  /** A file of the plan by its path, or with an empty path the plan itself. */
  const obtain = async (path: string) => {
    try {
      if (path && options.read) return (await options.read(path)) as Bytes;
      const response = await fetch(
        new URL(path.replace(/[^/]+/g, encodeURIComponent), new Request(planUrl).url),
        options,
      );
      const chunks: Bytes[] = [];
      // eslint-disable-next-line @typescript-eslint/only-throw-error -- caught just below
      if (!response.ok) throw response.status;
      for (let reader = response.body!.getReader(), chunk; (chunk = (await reader.read()).value);) {
        chunks.push(chunk);
        if (path) options.onProgress?.((loaded += chunk.length), total);
      }
      return new Uint8Array(await new Blob(chunks).arrayBuffer());
    } catch (error) {
      return fail("download", `${path || planUrl} ${error as string}`);
    }
  };

  const json = planUrl ? await obtain("") : (source as Bytes);
  refuseStandIn(json, planUrl);
  const plan = JSON.parse(decode(json)) as Plan;
  if (plan.format != FORMAT) badPlan("format");

  const fetchFiles = () =>
    plan.files.map(async ({ path, size, sha256 }) => {
      if (/\/(\.\.)?\/|\\/.test(`/${path}/`)) badPlan(path);
      total += size;
      let bytes = await obtain(path);
      if (/\.wgsl$/.test(path)) bytes = bytes.filter((byte) => byte != CARRIAGE_RETURN);
      const digest = new Uint8Array(await subtle.digest("SHA-256", bytes));
      if (digest.some((byte, at) => byte != +("0x" + sha256.substr(2 * at, 2)))) {
        refuseStandIn(bytes, path);
        fail("hash-mismatch", path);
      }
      return bytes;
    });
  return [plan, fetchFiles];
};

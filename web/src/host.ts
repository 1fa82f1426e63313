// What differs between browsers and Node.

import { fail } from "./error.js";
import type { Bytes, FileOptions, PlanSource } from "./files.js";

/** The little that is used of Node. It is reached through globals, so that bundlers have nothing to resolve. */
interface NodeGlobals {
  Buffer?: { from(text: string, encoding: "base64"): Bytes };
  setImmediate?(callback: () => void): void;
  process?: {
    getBuiltinModule?(name: "fs/promises"): { readFile(path: string): Promise<Uint8Array> };
    getBuiltinModule?(name: "path"): { resolve(...parts: string[]): string };
    getBuiltinModule?(name: "url"): { fileURLToPath(url: string): string };
    getBuiltinModule?(name: "zlib"): { inflateSync(bytes: Bytes): Bytes };
    versions?: { node?: string };
  };
}

const node = globalThis as NodeGlobals;

export function isNode() {
  return Boolean(node.process?.versions?.node) && !globalThis.location;
}

/** Resolves in a later task. A timer would be clamped or throttled, and an open port would keep Node alive. */
export function nextTask() {
  return new Promise<void>((resolve) => {
    if (node.setImmediate) return node.setImmediate(resolve);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(null);
  });
}

/** Undoes base64 and deflation. Node would take ten times as long to start its web streams as to do the work. */
export async function unpack(base64: string): Promise<Bytes> {
  const zlib = node.process?.getBuiltinModule?.("zlib");
  if (zlib) return zlib.inflateSync(node.Buffer!.from(base64, "base64"));
  const characters = atob(base64);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  const inflated = new Response(bytes).body!.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(inflated).arrayBuffer());
}

/** Pins down where a plan is, since its files may be read again after the page or the process has moved. */
export async function locate<Options extends FileOptions>(source: PlanSource, options: Options) {
  if (ArrayBuffer.isView(source)) return { source, options };
  const name = String(source);
  if (!isNode() || /^(https?|blob|data):/i.test(name)) return { source: absolute(name), options };
  try {
    const { plan, read } = await openOnDisk(name);
    return { source: plan, options: { ...options, read: options.read ?? read } };
  } catch (error) {
    fail("download", `${name}: ${String(error)}`, "check the path, or pass the plan's bytes and `read`");
  }
}

/** A URL that does not parse is left for `fetch` to refuse. */
function absolute(url: string) {
  try {
    return globalThis.location ? new Request(url).url : url;
  } catch {
    return url;
  }
}

async function openOnDisk(name: string) {
  const { process } = node;
  if (!process?.getBuiltinModule) throw Error("a path needs Node 20.16 or later");
  const [fs, paths] = [process.getBuiltinModule("fs/promises"), process.getBuiltinModule("path")];
  const path = paths.resolve(name.startsWith("file:") ? process.getBuiltinModule("url").fileURLToPath(name) : name);
  return { plan: await fs.readFile(path), read: (file: string) => fs.readFile(paths.resolve(path, "..", file)) };
}

// Every file that a page needs comes through here: counted, watched for stalls, and checked.

import { type Asset, type Bytes, checksum, sum } from "./catalog.js";
import { Failure, Outdated } from "./failure.js";

/** A slow download may take any time, but none may be silent for this long. */
export const STALL_MS = 15_000;

/** Contents, by the asset's name. */
export type Files = Map<string, Bytes>;

type OnBytes = (received: number) => void;

async function fetchChecked(asset: Asset, request: RequestInit, onBytes: OnBytes) {
  const response = await fetch(asset.url, request);
  if (response.status == 404) throw new Outdated(`The server does not have ${asset.title}.`);
  if (!response.ok) throw new Failure(`The server could not send ${asset.title}.`);

  const wrongFile = new Outdated(`The server sent a damaged or outdated copy of ${asset.title}.`);
  const bytes = new Uint8Array(asset.size);
  const reader = response.body!.getReader();
  let end = 0;
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    if (end + chunk.value.length > asset.size) {
      await reader.cancel();
      throw wrongFile;
    }
    bytes.set(chunk.value, end);
    end += chunk.value.length;
    onBytes(end);
  }
  if (checksum(bytes.subarray(0, end)) != asset.checksum) throw wrongFile;
  return bytes;
}

async function fetchTwice(asset: Asset, signal: AbortSignal, onBytes: OnBytes) {
  try {
    // The browser's cache may have kept a bad answer, so the second try goes past it.
    const again = () => fetchChecked(asset, { signal, cache: "reload" }, onBytes);
    return await fetchChecked(asset, { signal }, onBytes).catch(again);
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Failure) throw error;
    throw new Failure(`The download of ${asset.title} broke off. Check your connection.`, { cause: error });
  }
}

/** Downloads files side by side, each of them once. It rejects with a `Failure`, or with the signal's reason. */
export async function download(
  listed: Asset[],
  signal: AbortSignal,
  onProgress: (received: number, total: number) => void,
): Promise<Files> {
  const assets = [...new Set(listed)];
  const total = sum(assets.map(({ size }) => size));
  const received = assets.map(() => 0);
  const requests = new AbortController();
  // All files share one timer, since on a slow line one may wait while another moves.
  let stallTimer: ReturnType<typeof setTimeout> | undefined;

  function advance() {
    if (requests.signal.aborted) return;
    clearTimeout(stallTimer);
    const stall = () => requests.abort(new Failure("The download has stalled. Check your connection."));
    stallTimer = setTimeout(stall, STALL_MS);
    onProgress(sum(received), total);
  }

  async function fetchEntry(asset: Asset, index: number) {
    const bytes = await fetchTwice(asset, requests.signal, (count) => {
      received[index] = count;
      advance();
    });
    return [asset.name, bytes] as const;
  }

  signal.throwIfAborted();
  signal.addEventListener("abort", () => requests.abort(signal.reason));
  advance();
  try {
    const entries = await Promise.all(assets.map(fetchEntry));
    signal.throwIfAborted();
    return new Map(entries);
  } finally {
    clearTimeout(stallTimer);
    // When one file fails, the others stop.
    requests.abort();
  }
}

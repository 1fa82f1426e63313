// Runs work that downloads and allocates, so that it can be cancelled, undone and tried again.

import { free, type Owned } from "./engine.js";
import { type ErrorCode, OneplanError } from "./error-type.js";
import { badPlan } from "./error.js";
import type { FileOptions, PlanSource } from "./files.js";

/** What it lists in `owned` is freed if it fails. */
type Work<Options, Result> = (options: Options, owned: Owned) => Promise<Result>;

/** After a new deployment, these may only mean that the browser's cache holds some of the old files. */
const MAY_BE_STALE: ErrorCode[] = ["download", "hash-mismatch", "html-page", "lfs-pointer"];

/** Does the work, and once more past the browser's cache if that may help. */
export async function attempt<Options extends FileOptions, Result>(
  source: PlanSource,
  options: Options,
  work: Work<Options, Result>,
) {
  try {
    return await attemptOnce(options, work);
  } catch (error) {
    const fetches = !ArrayBuffer.isView(source) || !options.read;
    const mayBeStale = fetches && error instanceof OneplanError && MAY_BE_STALE.includes(error.code);
    if (!mayBeStale) throw error;
    return attemptOnce({ ...options, cache: "reload" }, work);
  }
}

async function attemptOnce<Options extends FileOptions, Result>(options: Options, work: Work<Options, Result>) {
  const { signal } = options;
  // When one file fails, the others stop downloading.
  const downloads = new AbortController();
  const owned: Owned = [];
  function stop() {
    downloads.abort();
    free(owned);
  }
  signal?.throwIfAborted();
  signal?.addEventListener("abort", stop);
  try {
    const result = await work({ ...options, signal: downloads.signal }, owned);
    signal?.throwIfAborted();
    return result;
  } catch (error) {
    stop();
    signal?.throwIfAborted();
    badPlan(error);
  } finally {
    signal?.removeEventListener("abort", stop);
  }
}

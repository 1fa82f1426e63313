import { type Engine, free, type Owned } from "./engine.js";
import { type ErrorCode, OneplanError } from "./error-type.js";
import { badPlan } from "./error.js";
import { type Bundle, type FileOptions, open, type PlanSource } from "./files.js";
import { serve } from "./model.js";

type Start<Options> = (bundle: Bundle, options: Options, owned: Owned) => Promise<Engine>;

/** After a new deployment, these may only mean that the browser's cache holds some of the old files. */
const MAY_BE_STALE: ErrorCode[] = ["download", "hash-mismatch", "html-page", "lfs-pointer"];

/** Makes a `load` function from a way to start an engine. */
export function loader<Options extends FileOptions>(start: Start<Options>) {
  return async (source: PlanSource, options = {} as Options) => {
    try {
      return await attempt(start, source, options);
    } catch (error) {
      const fetches = !ArrayBuffer.isView(source) || !options.read;
      const mayBeStale = fetches && error instanceof OneplanError && MAY_BE_STALE.includes(error.code);
      if (!mayBeStale) throw error;
      return attempt(start, source, { ...options, cache: "reload" });
    }
  };
}

async function attempt<Options extends FileOptions>(start: Start<Options>, source: PlanSource, options: Options) {
  const { signal } = options;
  const owned: Owned = [];
  // When one file fails, the others stop downloading.
  const downloads = new AbortController();
  const stop = () => downloads.abort();
  signal?.throwIfAborted();
  signal?.addEventListener("abort", stop);
  try {
    const bundle = await open(source, { ...options, signal: downloads.signal });
    const engine = await start(bundle, options, owned);
    signal?.throwIfAborted();
    return serve(bundle.plan, engine, owned);
  } catch (error) {
    stop();
    free(owned);
    signal?.throwIfAborted();
    badPlan(error);
  } finally {
    signal?.removeEventListener("abort", stop);
  }
}

import { badPlan } from "./error.js";
import { type Bundle, type FileOptions, open } from "./files.js";
import { type Engine, free, type Owned, serve } from "./model.js";

/** Makes a `load` function from a way to start an engine. */
export const loader =
  <Options extends FileOptions>(start: (bundle: Bundle, options: Options, owned: Owned) => Promise<Engine>) =>
  async (source: string | URL | Uint8Array, options = {} as Options) => {
    const owned: Owned = [];
    const stopIfAborted = () => options.signal?.throwIfAborted();
    try {
      const bundle = await open(source, options);
      const engine = await start(bundle, options, owned);
      stopIfAborted();
      return serve(bundle[0], engine, owned);
    } catch (error) {
      free(owned);
      stopIfAborted();
      return badPlan(error);
    }
  };

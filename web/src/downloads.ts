// A plan's files, fetched and hashed once for both back ends.

import { type Bytes, check, fetcher, type FileOptions } from "./files.js";
import type { PlanFile } from "./plan.js";

/** One file on its way. */
export interface Download {
  /** For work that can overlap with hashing. No answer may rest on this alone. */
  unchecked: Promise<Bytes>;
  checked: Promise<Bytes>;
}

export type Downloads = Map<PlanFile, Download>;

/** Starts each file once, however often it is listed. */
export function download(planUrl: string, files: PlanFile[], options: FileOptions): Downloads {
  const fetchFile = fetcher(planUrl, options);
  const downloads: Downloads = new Map();
  for (const file of new Set(files)) {
    const unchecked = fetchFile(file);
    const checked = check(file, unchecked);
    // It may fail before anything waits for it.
    void Promise.allSettled([checked]);
    downloads.set(file, { unchecked, checked });
  }
  return downloads;
}

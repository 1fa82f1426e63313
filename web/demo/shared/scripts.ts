// Runs scripts from their bytes. `import()` and `new Worker()` on an address tell neither progress nor cause.

import type { Bytes } from "./catalog.js";
import { type Fault, toFault } from "./failure.js";

/** Hears how many steps of a job are done. */
export type OnStep = (done: number) => void;

type Message<Result> = { done: number } | { result: Result } | { fault: Fault };

async function withUrl<Result>(script: Bytes, use: (url: string) => Promise<Result>) {
  const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
  try {
    return await use(url);
  } finally {
    URL.revokeObjectURL(url);
  }
}

export function importScript<Module>(script: Bytes) {
  return withUrl(script, (url) => import(url) as Promise<Module>);
}

/** Does a job in a fresh worker, which ends with the job or with the signal. The script must call `serveWork`. */
export function inWorker<Job, Result>(script: Bytes, job: Job, signal: AbortSignal, onStep?: OnStep) {
  return withUrl(script, (url) => {
    signal.throwIfAborted();
    const worker = new Worker(url, { type: "module" });
    const outcome = new Promise<Result>((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason as Error));
      worker.onerror = (event) => reject(Error(event.message ?? "the worker did not start"));
      worker.onmessage = ({ data }: MessageEvent<Message<Result>>) => {
        if ("done" in data) onStep?.(data.done);
        else if ("result" in data) resolve(data.result);
        else reject(Object.assign(Error(), data.fault));
      };
      worker.postMessage(job);
    });
    return outcome.finally(() => worker.terminate());
  });
}

export function serveWork<Job, Result>(work: (job: Job, onStep: OnStep) => Promise<Result>) {
  const tell = (message: Message<Result>) => postMessage(message);
  onmessage = async ({ data }: MessageEvent<Job>) => {
    try {
      tell({ result: await work(data, (done) => tell({ done })) });
    } catch (error) {
      tell({ fault: toFault(error) });
    }
  };
}

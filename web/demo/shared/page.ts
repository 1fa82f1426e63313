// What every page has: one task at a time, with its status, its progress, and a retry if it fails.

import { byId, element } from "./dom.js";
import { explain, Outdated } from "./failure.js";
import { spellSize } from "./spell.js";

/** `?software` in the address accepts a software adapter, which is how the tests play on WebGPU. */
export const allowSoftware = new URLSearchParams(location.search).has("software");

const bar = element("progress", { "aria-labelledby": "status" }) as HTMLProgressElement;
const amount = element("span");
const progress = element("div", { id: "progress", hidden: "" }, bar, amount);
const failure = element("div", { id: "failure", role: "alert" });
let task = new AbortController();

/** Call it last, when the page is ready for use. */
export function openPage() {
  byId("status").after(progress, failure);
  byId("incomplete").remove();
  document.querySelector("main")!.inert = false;
  // A held Enter would press whichever button the last press gave the focus to.
  addEventListener("keydown", (event) => {
    if (event.repeat && event.key == "Enter") event.preventDefault();
  });
}

/** Replaces the status, and with it the progress of the step before. */
export function say(status: string) {
  if (byId("status").textContent != status) byId("status").textContent = status;
  progress.hidden = true;
}

export function showProgress(done: number, total: number, spell: (count: number) => string = String) {
  progress.hidden = false;
  bar.value = done / total;
  bar.ariaValueText = amount.textContent = `${spell(done)} of ${spell(total)}`;
}

export const showDownload = (received: number, total: number) => showProgress(received, total, spellSize);

/** The sentence for an error, and its detail folded away. */
export function describe(error: unknown, prefix = "") {
  const { sentence, detail } = explain(error);
  const folded = detail ? [element("details", {}, element("summary", {}, "Details"), detail)] : [];
  return [element("p", {}, prefix + sentence), ...folded];
}

export function cancelTask() {
  task.abort();
  failure.replaceChildren();
  say("");
}

/** Ends the task, and offers `retry`. */
export function failTask(error: unknown, retry: () => void) {
  cancelTask();
  const mustReload = error instanceof Outdated;
  const button = element("button", { type: "button", class: "primary" }, mustReload ? "Reload" : "Try again");
  button.addEventListener("click", () => {
    if (mustReload) return location.reload();
    retry();
    // The button is gone, and the keyboard should carry on from here.
    if (document.activeElement == document.body) byId("status").focus();
  });
  failure.replaceChildren(element("div", {}, ...describe(error)), button);
  failure.scrollIntoView({ block: "nearest" });
}

/** Cancels the task before it. `work` must not touch the page once its signal is aborted. */
export function startTask(work: (signal: AbortSignal) => Promise<void>) {
  cancelTask();
  task = new AbortController();
  const { signal } = task;
  work(signal).catch((error) => {
    if (!signal.aborted) failTask(error, () => startTask(work));
  });
}

// The comparison page's charts, as plain elements that follow the page's width.

import { element } from "./page.js";

interface Series {
  /** A class that sets its colour. */
  id: string;
  name: string;
}

const TICKS = ["0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s"];
const GOLDEN_RATIO = 0.618034;

/** A logarithmic axis over `TICKS`. */
const place = (ms: number) => Math.min(1, Math.max(0, (Math.log10(ms) + 1) / (TICKS.length - 1)));

/** A dot per decision, spread over the height of its strip. */
export function strips(series: (Series & { times: number[]; median: number })[]) {
  const rows = series.map(({ id, name, times, median }) => {
    const dots = times.map((ms, at) => element("i", { style: `--x: ${place(ms)}; --y: ${(at * GOLDEN_RATIO) % 1}` }));
    const mark = element("b", { style: `--x: ${place(median)}` });
    return element("div", { class: id }, name, element("div", { class: "strip" }, ...dots, mark));
  });
  const ticks = TICKS.map((tick, at) => element("span", { style: `--x: ${at / (TICKS.length - 1)}` }, tick));
  return [...rows, element("div", { class: "strip axis" }, ...ticks)];
}

export function bars(series: (Series & { value: number })[], spell: (value: number) => string) {
  const greatest = Math.max(...series.map(({ value }) => value));
  return series.map(({ id, name, value }) =>
    element(
      "div",
      { class: id, style: `--share: ${value / greatest}` },
      element("span", {}, name),
      element("span", {}, spell(value)),
    ),
  );
}

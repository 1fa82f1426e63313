// The charts, as plain elements that follow the page's width.

import { gzippedSize } from "../shared/catalog.js";
import { CLOCK_STEP_MS } from "../shared/clock.js";
import { byId, element } from "../shared/dom.js";
import { spellShare, spellSize, spellTime } from "../shared/spell.js";
import { type Engine, filesOf } from "./engines.js";
import { bestShare, median, timesOf } from "./figures.js";
import type { Result } from "./worker.js";

export interface Series extends Engine {
  result: Result;
}

/** Its multiples spread dots evenly over the height of a strip. */
const GOLDEN_RATIO = 0.618034;

/** Powers of ten, from the clock's step to the longest time. Shorter times lie on the first tick, which says so. */
function logarithmicAxis(longest: number) {
  const ticks = [CLOCK_STEP_MS, 10 * CLOCK_STEP_MS];
  while (ticks.at(-1)! < longest) ticks.push(10 * ticks.at(-1)!);
  const place = (ms: number) => Math.log10(Math.max(1, ms / CLOCK_STEP_MS)) / (ticks.length - 1);
  const labels = ticks.map((ms, at) => {
    const text = ms < 1000 ? `${ms} ms` : `${ms / 1000} s`;
    return element("span", { style: `--x: ${place(ms)}` }, at == 0 ? `≤ ${text}` : text);
  });
  return { place, labels };
}

const caption = (name: string, value: string) => [element("span", {}, name), element("span", {}, value)];

/** A dot for each decision. */
function strips(series: Series[]) {
  const { place, labels } = logarithmicAxis(Math.max(...series.flatMap(({ result }) => timesOf(result))));
  const rows = series.map(({ id, name, result }) => {
    const times = timesOf(result);
    const dots = times.map((ms, at) => element("i", { style: `--x: ${place(ms)}; --y: ${(at * GOLDEN_RATIO) % 1}` }));
    const mark = element("b", { style: `--x: ${place(median(result))}` });
    const range = `${spellTime(Math.min(...times))} to ${spellTime(Math.max(...times))}`;
    const label = `${name}: ${times.length} decisions, from ${range}`;
    const strip = element("div", { class: "strip", role: "img", "aria-label": label }, ...dots, mark);
    return element("div", { class: `series ${id}` }, ...caption(name, spellTime(median(result))), strip);
  });
  return [...rows, element("div", { class: "strip axis", "aria-hidden": "true" }, ...labels)];
}

function bars(series: Series[], value: (one: Series) => number, spell: (value: number) => string) {
  const greatest = Math.max(...series.map(value));
  return series.map((one) => {
    const attributes = { class: `series ${one.id}`, style: `--share: ${value(one) / greatest}` };
    return element("div", attributes, ...caption(one.name, spell(value(one))));
  });
}

export function drawCharts(series: Series[]) {
  byId("charts").hidden = series.length == 0;
  byId("times").replaceChildren(...strips(series));
  byId("sizes").replaceChildren(...bars(series, (one) => gzippedSize(filesOf(one)), spellSize));
  byId("agreement").replaceChildren(...bars(series, ({ result }) => bestShare(result), spellShare));
}

// The table of results, with a column for each engine.

import { gzippedSize } from "../shared/catalog.js";
import { byId, element, fillTable } from "../shared/dom.js";
import { spellShare, spellSize, spellTime } from "../shared/spell.js";
import type { Engine } from "./engines.js";
import { bestShare, median, quantile, sameShare } from "./figures.js";
import type { Result } from "./worker.js";

export interface Column extends Engine {
  result?: Result;
}

interface Measure {
  heading: string;
  value: (column: Column, all: Column[]) => number | undefined;
  spell: (value: number) => string;
  /** Picks the value to highlight. */
  best?: (...values: number[]) => number;
}

function timeMeasure(heading: string, time: (result: Result) => number): Measure {
  return { heading, value: ({ result }) => result && time(result), spell: spellTime, best: Math.min };
}

function sameAsOrt({ id, result }: Column, all: Column[]) {
  const ort = all.find(({ id }) => id == "ort")?.result;
  return (id == "gpu" || id == "cpu") && result && ort ? sameShare(result, ort) : undefined;
}

const MEASURES: Measure[] = [
  { heading: "Code, gzipped", value: ({ code }) => gzippedSize(code), spell: spellSize, best: Math.min },
  { heading: "Model, gzipped", value: ({ model }) => gzippedSize(model) || undefined, spell: spellSize },
  timeMeasure("To first answer", ({ startMs }) => startMs),
  timeMeasure("Median decision", median),
  timeMeasure("95th percentile", (result) => quantile(result, 0.95)),
  timeMeasure("Slowest", (result) => quantile(result, 1)),
  {
    heading: "Best move by the solver",
    value: ({ result }) => result && bestShare(result),
    spell: spellShare,
    best: Math.max,
  },
  { heading: "Same move as ONNX Runtime", value: sameAsOrt, spell: spellShare },
];

function row({ heading, value, spell, best }: Measure, columns: Column[]) {
  const values = columns.map((column) => value(column, columns));
  const known = values.filter((one) => one !== undefined);
  // Values that read the same are a tie.
  const bestText = best && known.length > 1 ? spell(best(...known)) : undefined;
  const cells = values.map((one) => {
    const text = one === undefined ? "–" : spell(one);
    return element("td", {}, text == bestText ? element("strong", {}, text) : text);
  });
  return element("tr", {}, element("th", { scope: "row" }, heading), ...cells);
}

export function drawTable(columns: Column[]) {
  const rows = MEASURES.map((measure) => row(measure, columns));
  fillTable(byId("results"), ["Measure", ...columns.map(({ name }) => name)], rows);
}

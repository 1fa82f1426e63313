// The comparison page.

import { bars, strips } from "./charts.js";
import type { EngineId, Job, Message, Result } from "./compare.worker.js";
import {
  allowSoftware,
  assetUrl,
  byId,
  element,
  fetchManifest,
  fillTable,
  spellShare,
  spellSize,
  spellTime,
} from "./page.js";

const NAMES: Record<EngineId, string> = {
  oneplan: "oneplan, WebGPU",
  ort: "ONNX Runtime Web, wasm",
  solver: "Exact solver",
};
const ENGINES = Object.keys(NAMES) as EngineId[];

interface Measure {
  heading: string;
  value: (id: EngineId, result?: Result) => number | undefined;
  spell: (value: number) => string;
  best?: (...values: number[]) => number;
}

const { plan, sizes } = await fetchManifest();
/** A result, or why there is none. */
const outcomes = new Map<EngineId, Result | string>();

const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(share * values.length)];
const overRounds = ({ rounds }: Result, share: number) =>
  quantile(
    rounds.map((times) => quantile(times, share)),
    0.5,
  );
const modelSize = (id: EngineId) => (id == "solver" ? 0 : sizes.model.gzipped);

function resultOf(id: EngineId) {
  const outcome = outcomes.get(id);
  return typeof outcome == "object" ? outcome : undefined;
}

function sameAsOrt(id: EngineId, result?: Result) {
  const ort = resultOf("ort");
  if (id != "oneplan" || !result || !ort) return undefined;
  return result.moves.filter((move, at) => move == ort.moves[at]).length / result.moves.length;
}

const MEASURES: Measure[] = [
  { heading: "Code, gzipped", value: (id) => sizes[id].gzipped, spell: spellSize, best: Math.min },
  { heading: "Model, gzipped", value: (id) => modelSize(id) || undefined, spell: spellSize },
  { heading: "To first answer", value: (_, result) => result?.startMs, spell: spellTime, best: Math.min },
  {
    heading: "Median decision",
    value: (_, result) => result && overRounds(result, 0.5),
    spell: spellTime,
    best: Math.min,
  },
  {
    heading: "95th percentile",
    value: (_, result) => result && overRounds(result, 0.95),
    spell: spellTime,
    best: Math.min,
  },
  {
    heading: "Slowest",
    value: (_, result) => result && Math.max(...result.rounds.flat()),
    spell: spellTime,
    best: Math.min,
  },
  { heading: "Best move by the solver", value: (_, result) => result?.best, spell: spellShare, best: Math.max },
  { heading: "Same move as ONNX Runtime", value: sameAsOrt, spell: spellShare },
];

function cell(id: EngineId, { value, spell, best }: Measure) {
  const own = value(id, resultOf(id));
  const all = ENGINES.flatMap((other) => value(other, resultOf(other)) ?? []);
  return element(
    "td",
    { class: all.length > 1 && own === best?.(...all) && best ? "best" : "" },
    own === undefined ? "–" : spell(own),
  );
}

const row = (measure: Measure) =>
  element("tr", {}, element("th", { scope: "row" }, measure.heading), ...ENGINES.map((id) => cell(id, measure)));

function draw() {
  fillTable(byId("results"), ["", ...Object.values(NAMES)], MEASURES.map(row));
  const failures = [...outcomes].flatMap(([id, outcome]) =>
    typeof outcome == "string" ? `${NAMES[id]} did not run: ${outcome}` : [],
  );
  byId("failures").replaceChildren(...failures.map((failure) => element("p", {}, failure)));
  const series = ENGINES.map((id) => ({ id, name: NAMES[id], result: resultOf(id) }));
  const finished = series.flatMap(({ result, ...rest }) => (result ? { ...rest, result } : []));
  byId("charts").hidden = !finished.length;
  byId("times").replaceChildren(
    ...strips(finished.map((one) => ({ ...one, times: one.result.rounds[0], median: overRounds(one.result, 0.5) }))),
  );
  byId("sizes").replaceChildren(
    ...bars(
      series.map((one) => ({ ...one, value: sizes[one.id].gzipped + modelSize(one.id) })),
      spellSize,
    ),
  );
  byId("agreement").replaceChildren(
    ...bars(
      finished.map((one) => ({ ...one, value: one.result.best })),
      spellShare,
    ),
  );
}

function run() {
  const worker = new Worker(new URL("compare.worker.ts", import.meta.url), { type: "module" });
  const show = (status: string, running: boolean) => {
    byId("status").textContent = status;
    byId<HTMLButtonElement>("start").disabled = running;
    if (!running) worker.terminate();
  };
  worker.onerror = () => show("The comparison stopped with an error.", false);
  worker.onmessage = ({ data }: MessageEvent<Message>) => {
    if ("status" in data) return show(data.status, true);
    if ("done" in data) return show("Done.", false);
    outcomes.set(data.engine, data.outcome);
    draw();
  };
  outcomes.clear();
  draw();
  show("Loading the solver", true);
  const count = Number(byId<HTMLSelectElement>("count").value);
  worker.postMessage({
    planUrl: assetUrl(plan),
    solverUrl: assetUrl("solver.wasm"),
    count,
    allowSoftware,
  } satisfies Job);
}

byId("controls").addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
draw();

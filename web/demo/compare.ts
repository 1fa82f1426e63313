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

interface Column {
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

const COLUMNS: Column[] = [
  { heading: "Code, gzip", value: (id) => sizes[id].gzipped, spell: spellSize, best: Math.min },
  { heading: "Model, gzip", value: (id) => modelSize(id) || undefined, spell: spellSize },
  { heading: "Start", value: (_, result) => result?.startMs, spell: spellTime, best: Math.min },
  { heading: "Median", value: (_, result) => result && overRounds(result, 0.5), spell: spellTime, best: Math.min },
  { heading: "95th", value: (_, result) => result && overRounds(result, 0.95), spell: spellTime, best: Math.min },
  {
    heading: "Slowest",
    value: (_, result) => result && Math.max(...result.rounds.flat()),
    spell: spellTime,
    best: Math.min,
  },
  { heading: "Best move", value: (_, result) => result?.best, spell: spellShare, best: Math.max },
  { heading: "Same as ORT", value: sameAsOrt, spell: spellShare },
];
const SIZE_COLUMNS = 2;

function cell(id: EngineId, { value, spell, best }: Column) {
  const own = value(id, resultOf(id));
  const all = ENGINES.flatMap((other) => value(other, resultOf(other)) ?? []);
  return element(
    "td",
    { class: all.length > 1 && own === best?.(...all) && best ? "best" : "" },
    own === undefined ? "–" : spell(own),
  );
}

function row(id: EngineId) {
  const outcome = outcomes.get(id);
  const cells = COLUMNS.map((column) => cell(id, column));
  if (typeof outcome == "string") {
    const failure = element("td", { colspan: String(COLUMNS.length - SIZE_COLUMNS) }, `Did not run: ${outcome}`);
    cells.splice(SIZE_COLUMNS, Infinity, failure);
  }
  return element("tr", { class: id }, element("th", { scope: "row" }, NAMES[id]), ...cells);
}

function draw() {
  fillTable(byId("results"), ["Engine", ...COLUMNS.map(({ heading }) => heading)], ENGINES.map(row));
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

// The Compare page: times each engine in turn on the same positions.

import { byId } from "../shared/dom.js";
import { download } from "../shared/download.js";
import { lacksGpu } from "../shared/failure.js";
import {
  allowSoftware,
  cancelTask,
  describe,
  openPage,
  say,
  showDownload,
  showProgress,
  startTask,
} from "../shared/page.js";
import { inWorker } from "../shared/scripts.js";
import { drawCharts } from "./charts.js";
import { type Engine, ENGINES, filesOf, MODEL_ENGINES, SOLVER } from "./engines.js";
import type { Position } from "./solver.js";
import { drawTable } from "./table.js";
import type { Job, Result } from "./worker.js";

const [startButton, stopButton] = ["start", "stop"].map(byId<HTMLButtonElement>);
const countField = byId<HTMLSelectElement>("count");

const results = new Map<Engine, Result>();
/** Why an engine could not run. */
const absences = new Map<Engine, unknown>();

function draw() {
  const present = ENGINES.filter((engine) => !absences.has(engine));
  const columns = present.map((engine) => ({ ...engine, result: results.get(engine) }));
  drawTable(columns);
  drawCharts(columns.flatMap(({ result, ...engine }) => (result ? { ...engine, result } : [])));
  const reasons = [...absences].flatMap(([{ name }, error]) => describe(error, `${name} did not run. `));
  byId("absences").replaceChildren(...reasons);
}

function setRunning(isRunning: boolean) {
  const [enabled, disabled] = isRunning ? [stopButton, startButton] : [startButton, stopButton];
  const hadFocus = document.activeElement == disabled;
  enabled.disabled = false;
  disabled.disabled = true;
  countField.disabled = isRunning;
  if (hadFocus) enabled.focus({ preventScroll: true });
}

async function compare(count: number, signal: AbortSignal) {
  // Everything is downloaded first, so that no engine is timed while bytes arrive.
  say("Downloading the engines…");
  const files = await download([CATALOG.compareWorker, ...ENGINES.flatMap(filesOf)], signal, showDownload);
  const script = files.get(CATALOG.compareWorker.name)!;

  async function time(engine: Engine, positions: Position[] = []) {
    const own = new Map(filesOf(engine).map(({ name }) => [name, files.get(name)!]));
    say(`Timing: ${engine.name}…`);
    showProgress(0, count);
    const job = { engine: engine.id, catalog: CATALOG, files: own, allowSoftware, count, positions };
    results.set(engine, await inWorker<Job, Result>(script, job, signal, (done) => showProgress(done, count)));
    draw();
  }

  await time(SOLVER);
  for (const engine of MODEL_ENGINES) {
    try {
      await time(engine, results.get(SOLVER)!.positions);
    } catch (error) {
      signal.throwIfAborted();
      absences.set(engine, error);
      draw();
    }
  }
  const failed = [...absences.values()].some((error) => !lacksGpu(error));
  say(failed ? "Not every engine could run. The table says why, and Run tries again." : "Done.");
}

byId("controls").addEventListener("submit", (event) => {
  event.preventDefault();
  startTask(async (signal) => {
    results.clear();
    absences.clear();
    draw();
    setRunning(true);
    try {
      await compare(Number(countField.value), signal);
    } finally {
      setRunning(false);
    }
  });
});
stopButton.addEventListener("click", () => {
  cancelTask();
  say(results.size ? "Stopped. The results are those of the engines that had finished." : "Stopped.");
});
draw();
openPage();

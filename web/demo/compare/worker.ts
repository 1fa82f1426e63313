// Times one engine. Each gets a fresh worker, so that all start alike and any can be stopped in mid-search.

import type * as Oneplan from "oneplan";
import type { Asset, Catalog } from "../shared/catalog.js";
import type { Files } from "../shared/download.js";
import type { Question } from "../shared/game.js";
import { importScript, type OnStep, serveWork } from "../shared/scripts.js";
import type { EngineId } from "./engines.js";
import { startOrt } from "./ort.js";
import { type Position, selfPlay, startSolver } from "./solver.js";

export interface Job {
  engine: EngineId;
  catalog: Catalog;
  files: Files;
  allowSoftware: boolean;
  /** How many positions the solver is to make. */
  count: number;
  /** What the solver made, for the other engines to answer. */
  positions: Position[];
}

export interface Result {
  /** From files in memory to the first answer. */
  startMs: number;
  positions: Position[];
  /** One for each position. */
  decisions: { column: number; ms: number }[];
}

type Decide = (question: Question) => Promise<number>;

const bytesOf = ({ files }: Job, { name }: Asset) => files.get(name)!;

async function startOneplan(job: Job, player: Asset, backend?: "wasm"): Promise<Decide> {
  const { load } = await importScript<typeof Oneplan>(bytesOf(job, player));
  const { files, catalog, allowSoftware } = job;
  const model = await load(bytesOf(job, catalog.plan), { read: (path) => files.get(path)!, backend, allowSoftware });
  return async ({ context, options }) => (await model.choose(context, options)).index;
}

function startModel(job: Job): Promise<Decide> {
  const { gpuPlayer, player, ortScript, ortWasm, onnx, inputs } = job.catalog;
  if (job.engine == "gpu") return startOneplan(job, gpuPlayer);
  if (job.engine == "cpu") return startOneplan(job, player, "wasm");
  return startOrt(bytesOf(job, ortScript), bytesOf(job, ortWasm), bytesOf(job, onnx), inputs);
}

async function timeModel(job: Job, onStep: OnStep): Promise<Result> {
  const { positions } = job;
  const start = performance.now();
  const decide = await startModel(job);
  // The last position, so that no engine is asked the same thing twice running.
  await decide(positions.at(-1)!);
  const startMs = performance.now() - start;

  const decisions: Result["decisions"] = [];
  for (const position of positions) {
    onStep(decisions.length);
    const asked = performance.now();
    const column = await decide(position);
    decisions.push({ column, ms: performance.now() - asked });
  }
  return { startMs, positions, decisions };
}

async function timeSolver(job: Job, onStep: OnStep): Promise<Result> {
  const start = performance.now();
  const games = selfPlay(await startSolver(bytesOf(job, job.catalog.solver)));
  const positions = [games.next().value];
  const startMs = performance.now() - start;

  while (positions.length < job.count) {
    onStep(positions.length);
    positions.push(games.next().value);
  }
  return { startMs, positions, decisions: positions.map(({ best, ms }) => ({ column: best[0], ms })) };
}

serveWork<Job, Result>((job, onStep) => (job.engine == "solver" ? timeSolver : timeModel)(job, onStep));

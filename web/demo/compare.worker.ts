// Runs the comparison off the page's thread, since one search of the solver can take seconds.

import { load as loadOnGpu, type Model } from "oneplan";
import { load as loadWithFallback } from "oneplan/fallback";
import { messageOf } from "./page.js";
import { loadSolver, type Position, selfPlay } from "./solver.js";

export type EngineId = "oneplan" | "ort" | "solver";

export interface Job {
  planUrl: string;
  solverUrl: string;
  count: number;
  allowSoftware: boolean;
}

export interface Result {
  /** From the first request to the first answer, downloads included. */
  startMs: number;
  /** The time of each decision, by round. */
  rounds: number[][];
  moves: number[];
  /** The share of its moves that the solver finds best. */
  best: number;
}

export type Message = { status: string } | { engine: EngineId; outcome: Result | string } | { done: true };

const WARM_UPS = 20;
const ROUNDS = 3;

const tell = (message: Message) => postMessage(message);

async function solve({ solverUrl, count }: Job) {
  const start = performance.now();
  const games = selfPlay(await loadSolver(solverUrl));
  const positions = [games.next().value];
  const startMs = performance.now() - start;
  while (positions.length < count) {
    tell({ status: `The solver is playing: ${positions.length} of ${count}` });
    positions.push(games.next().value);
  }
  const moves = positions.map(({ best }) => best[0]);
  tell({ engine: "solver", outcome: { startMs, rounds: [positions.map(({ ms }) => ms)], moves, best: 1 } });
  return positions;
}

async function time(name: string, load: () => Promise<Model>, positions: Position[]): Promise<Result> {
  tell({ status: `Loading ${name}` });
  const start = performance.now();
  const model = await load();
  const decide = async ({ context, options }: Position) => {
    const asked = performance.now();
    const { index } = await model.choose(context, options);
    return { index, ms: performance.now() - asked };
  };
  await decide(positions[0]);
  const startMs = performance.now() - start;
  for (const position of positions.slice(0, WARM_UPS)) await decide(position);

  const rounds = [];
  while (rounds.length < ROUNDS) {
    tell({ status: `${name}: round ${rounds.length + 1} of ${ROUNDS}` });
    const decisions = [];
    for (const position of positions) decisions.push(await decide(position));
    rounds.push(decisions);
  }
  model.dispose();
  const moves = rounds[0].map(({ index }) => index);
  const best = positions.filter(({ best }, at) => best.includes(moves[at])).length / positions.length;
  return { startMs, rounds: rounds.map((round) => round.map(({ ms }) => ms)), moves, best };
}

async function compare(job: Job) {
  const positions = await solve(job);
  const engines = [
    ["oneplan", "oneplan", () => loadOnGpu(job.planUrl, { allowSoftware: job.allowSoftware })],
    ["ort", "ONNX Runtime Web", () => loadWithFallback(job.planUrl, { backend: "wasm" })],
  ] as const;
  for (const [engine, name, load] of engines) {
    tell({ engine, outcome: await time(name, load, positions).catch(messageOf) });
  }
}

onmessage = async ({ data }: MessageEvent<Job>) => {
  await compare(data).catch((error) => tell({ engine: "solver", outcome: messageOf(error) }));
  tell({ done: true });
};

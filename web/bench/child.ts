// One engine in a fresh process: its time to a first answer, and then its steady calls.

import { fork } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { installDawn } from "./dawn.js";
import { type Answer, cycle, round, summary } from "./measure.js";
import { prepareOrt, prepareTunedOrt } from "./ort.js";
import { readSubject, startOurs, type Subject, WAYS } from "./ours.js";
import { DEFAULT_TUNING, preparePeer } from "./peer.js";
import { settings } from "./settings.js";
import { inputsFor } from "./workloads.js";

export interface Job {
  /** One of our `WAYS`, `peer`, or a back end of ONNX Runtime Web. */
  engine: string;
  plan: string;
  /** The sizes to time after the first answer. */
  warm?: number[][];
  rounds?: number;
  /** Rounds to run before those, and discard. */
  warmUpRounds?: number;
  /** A file from `--tuned`, to run in place of the plan's model. */
  tuned?: string;
}

export interface Outcome {
  firstAnswer: number;
  /** Until our GPU player has taken over, which it does once it has answered its probe. */
  takeover?: number;
  /** One for each size of `warm`. */
  rows: Row[];
  relaxedSimd?: boolean;
  /** By how many megabytes the process has grown since the files were read: in the end, and at most. */
  memory?: { held: number; peak: number };
  progress: string;
  error?: string;
}

type Row = Awaited<ReturnType<typeof timeRounds>>;
type Started = { answer: Answer; settled?: Promise<string> };

const CPU_ENGINES = ["oneplan wasm", "wasm"];
const NO_SHADER_CACHES = { __GL_SHADER_DISK_CACHE: "0", MESA_SHADER_CACHE_DISABLE: "true" };

const send = (message: Partial<Outcome>) => new Promise((resolve) => process.send!(message, resolve));
const inputsAt = ({ plan }: Subject, dims: number[], count: number) =>
  inputsFor(plan, { kind: "changing", dims }, count);

export async function timeRounds(answer: Answer, subject: Subject, dims: number[], count = settings.rounds) {
  const inputs = inputsAt(subject, dims, settings.calls);
  const output = await answer(inputs[0]);
  const rounds = [];
  while (rounds.length < count) rounds.push(await round(cycle(answer, inputs)));
  return { times: summary(rounds), output };
}

/** Tells the parent how far a first answer has come, so that a stall can be told from a slow start. */
function reportProgress() {
  const calls: Record<string, number> = {};
  const watched = [
    [GPUAdapter.prototype, "requestDevice"],
    [GPUDevice.prototype, "createComputePipeline"],
    [GPUDevice.prototype, "createComputePipelineAsync"],
    [GPUBuffer.prototype, "mapAsync"],
  ] as const;
  const restorers = watched.map(([prototype, name]) => {
    const method = Reflect.get(prototype, name) as (...args: unknown[]) => unknown;
    Reflect.set(prototype, name, function (this: unknown, ...args: unknown[]) {
      calls[name] = (calls[name] ?? 0) + 1;
      void send({ progress: `${name} at ${Math.round(performance.now())} ms; so far ${JSON.stringify(calls)}` });
      return method.apply(this, args);
    });
    return () => Reflect.set(prototype, name, method);
  });
  return () => restorers.forEach((restore) => restore());
}

/** Our player offers the host its build with relaxed SIMD first, and takes it if it is valid. */
function reportRelaxedSimd() {
  const { validate } = WebAssembly;
  WebAssembly.validate = (bytes) => {
    WebAssembly.validate = validate;
    const relaxedSimd = validate(bytes);
    void send({ relaxedSimd });
    return relaxedSimd;
  };
}

/** Without garbage, whose arrays another thread frees. */
async function residentBytes() {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc()");
  await sleep(100);
  return process.memoryUsage.rss();
}

/** Everything that is not timed: reading code and files. The function that it gives is the cold start. */
async function prepare({ engine, tuned }: Job, subject: Subject): Promise<() => Promise<Started>> {
  if (engine in WAYS) {
    reportRelaxedSimd();
    return () => startOurs(subject, WAYS[engine]);
  }
  if (engine == "peer") {
    const loadPeer = await preparePeer(subject.model.bytes);
    return () => loadPeer(DEFAULT_TUNING);
  }
  const loadOrt = await (tuned ? prepareTunedOrt() : prepareOrt(engine));
  const bytes = tuned ? readFileSync(tuned) : subject.model.bytes;
  return async () => ({ answer: await loadOrt(bytes) });
}

export async function child(job: Job) {
  const { engine, plan, warm = [] } = job;
  const usesGpu = !CPU_ENGINES.includes(engine);
  if (usesGpu) await installDawn();
  const subject = readSubject(plan);
  const [inputs] = inputsAt(subject, warm[0] ?? settings.dims[0], 1);
  const start = await prepare(job, subject);
  const stopReporting = usesGpu && warm.length > 0 ? reportProgress() : undefined;
  const before = await residentBytes();

  const begun = performance.now();
  const { answer, settled } = await start();
  const settledAt = settled?.then(() => performance.now());
  await answer(inputs);
  await send({ firstAnswer: performance.now() - begun });
  if ((await settled) == "webgpu") await send({ takeover: (await settledAt!) - begun });
  stopReporting?.();

  const rows = [];
  for (const dims of warm) {
    if (job.warmUpRounds) await timeRounds(answer, subject, dims, job.warmUpRounds);
    rows.push(await timeRounds(answer, subject, dims, job.rounds));
    await send({ rows });
  }
  const grown = (bytes: number) => (bytes - before) / 1e6;
  await send({
    memory: { held: grown(await residentBytes()), peak: grown(1024 * process.resourceUsage().maxRSS) },
  });
}

/** Runs a job under this process's node flags, and stops it once it has been silent for `--timeout`. */
export function spawn(job: Job) {
  const worker = fork(process.argv[1], [...process.argv.slice(2), "--child", JSON.stringify(job)], {
    env: { ...process.env, ...NO_SHADER_CACHES },
    execArgv: process.execArgv,
    serialization: "advanced",
  });
  const watchdog = setTimeout(() => worker.kill("SIGKILL"), 1000 * settings.timeout);
  const outcome: Outcome = { firstAnswer: NaN, rows: [], progress: "starting" };
  worker.on("message", (message: Partial<Outcome>) => {
    watchdog.refresh();
    Object.assign(outcome, message);
  });
  return new Promise<Outcome>((resolve) =>
    worker.on("close", (code, signal) => {
      clearTimeout(watchdog);
      if (signal != "SIGTERM") outcome.error = `ended with ${signal ?? code} after: ${outcome.progress}`;
      resolve(outcome);
    }),
  );
}

/** Runs the jobs in turn, `--rounds` times over, and gives the outcomes of each. */
export async function alternate(jobs: Job[]) {
  const outcomes = jobs.map((): Outcome[] => []);
  for (let turn = 0; turn < settings.rounds; turn++) {
    for (const [index, job] of jobs.entries()) outcomes[index].push(await spawn(job));
  }
  return outcomes;
}

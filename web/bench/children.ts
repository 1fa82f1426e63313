// Sections that need fresh processes: time to first answer, and ONNX Runtime Web, which may not answer at all.

import { fork } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Rig } from "./compare.js";
import { type Answer, cycle, difference, median, report, round, summary } from "./measure.js";
import { prepareOrt, prepareTunedOrt } from "./ort.js";
import { loadOurs, readSubject, type Subject } from "./ours.js";
import { DEFAULT_TUNING, preparePeer } from "./peer.js";
import { settings } from "./settings.js";
import { inputsFor } from "./workloads.js";

export interface Job {
  /** `oneplan`, `peer`, or a back end of ONNX Runtime Web. */
  engine: string;
  plan: string;
  /** The sizes to time after the first answer. */
  warm?: number[][];
  /** A file from `--tuned`, to run in place of the plan's model. */
  tuned?: string;
}

type Times = ReturnType<typeof summary>;
type Message = { progress: string } | { firstAnswer: number } | { index: number; times: Times; output: Float32Array };

const NO_SHADER_CACHES = { __GL_SHADER_DISK_CACHE: "0", MESA_SHADER_CACHE_DISABLE: "true" };

const send = (message: Message) => new Promise((resolve) => process.send!(message, resolve));
const inputsAt = ({ plan }: Subject, dims: number[], count: number) =>
  inputsFor(plan, { kind: "changing", dims }, count);

async function timeRounds(answer: Answer, subject: Subject, dims: number[]) {
  const inputs = inputsAt(subject, dims, settings.calls);
  const output = await answer(inputs[0]);
  const rounds = [];
  while (rounds.length < settings.rounds) rounds.push(await round(cycle(answer, inputs)));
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

/** Everything that is not timed: reading code and files. The function that it gives is the cold start. */
async function prepare({ engine, tuned }: Job, subject: Subject): Promise<() => Promise<Answer>> {
  if (engine == "oneplan") return async () => (await loadOurs(subject)).answer;
  if (engine == "peer") {
    const loadPeer = await preparePeer(subject.model.bytes);
    return async () => (await loadPeer(DEFAULT_TUNING)).answer;
  }
  const loadOrt = await (tuned ? prepareTunedOrt() : prepareOrt(engine));
  const bytes = tuned ? readFileSync(tuned) : subject.model.bytes;
  return () => loadOrt(bytes);
}

export async function child(job: Job) {
  const { plan, warm } = job;
  const subject = readSubject(plan);
  const [inputs] = inputsAt(subject, (warm ?? settings.dims)[0], 1);
  const start = await prepare(job, subject);
  const stopReporting = warm && reportProgress();
  const begun = performance.now();
  const answer = await start();
  await answer(inputs);
  await send({ firstAnswer: performance.now() - begun });
  if (!stopReporting) return;
  stopReporting();
  for (const [index, dims] of warm.entries()) await send({ index, ...(await timeRounds(answer, subject, dims)) });
}

/** Runs a job, and stops it once it has been silent for `--timeout`. */
function spawn(job: Job) {
  const options = { env: { ...process.env, ...NO_SHADER_CACHES }, serialization: "advanced" } as const;
  const worker = fork(process.argv[1], [...process.argv.slice(2), "--child", JSON.stringify(job)], options);
  const watchdog = setTimeout(() => worker.kill("SIGKILL"), 1000 * settings.timeout);
  const result = { firstAnswer: NaN, rows: [] as { times: Times; output: Float32Array }[], progress: "starting" };
  worker.on("message", (message: Message) => {
    watchdog.refresh();
    if ("index" in message) result.rows[message.index] = message;
    else Object.assign(result, message);
  });
  return new Promise<typeof result & { error?: string }>((resolve) =>
    worker.on("close", (code, signal) => {
      clearTimeout(watchdog);
      resolve(
        signal == "SIGTERM" ? result : { ...result, error: `ended with ${signal ?? code} after: ${result.progress}` },
      );
    }),
  );
}

export async function cold(subject: Subject) {
  const engines = settings.peer ? ["oneplan", "peer"] : ["oneplan"];
  const samples = engines.map((): number[] => []);
  for (let turn = 0; turn < settings.rounds; turn++) {
    for (const [index, engine] of engines.entries()) {
      samples[index].push((await spawn({ engine, plan: subject.path })).firstAnswer);
    }
  }
  const [ours, peer] = samples.map(median);
  report({ section: "cold", engine: subject.name, ours, peer, ratio: peer && peer / ours, samples });
}

export async function againstOrt({ device }: Rig, subject: Subject) {
  const row = { section: "ort", model: subject.model.name };
  const { firstAnswer } = await spawn({ engine: "oneplan", plan: subject.path });
  report({ ...row, engine: subject.name, firstAnswer });
  const { answer, dispose } = await loadOurs(subject, device);
  const ours: Awaited<ReturnType<typeof timeRounds>>[] = [];
  for (const dims of settings.dims) {
    ours.push(await timeRounds(answer, subject, dims));
    report({ ...row, engine: subject.name, dims, ...ours.at(-1)!.times });
  }
  dispose();
  for (const backend of settings.backends) {
    const theirs = await spawn({ engine: backend, plan: subject.path, warm: settings.dims });
    const engine = `onnxruntime-web ${backend}`;
    report({
      ...row,
      engine,
      firstAnswer: theirs.firstAnswer,
      ratio: theirs.firstAnswer / firstAnswer,
      error: theirs.error,
    });
    theirs.rows.forEach(({ times, output }, index) => {
      const against = { ratio: times.wall / ours[index].times.wall, differs: difference(ours[index].output, output) };
      report({ ...row, engine, dims: settings.dims[index], ...times, ...against });
    });
  }
}

/** Times ours before each file of `--tuned`, so that both meet the machine in the same state. */
export async function againstTunedOrt({ device }: Rig, subject: Subject) {
  if (!settings.tuned) throw Error("this section needs --tuned");
  const { answer, dispose } = await loadOurs(subject, device);
  for (const dims of settings.dims) {
    const files = readdirSync(settings.tuned).filter((name) => name.startsWith(`${dims.join("x")}-`));
    if (!files.length) throw Error(`--tuned has no file for ${dims.join("x")}`);
    for (const file of files) {
      const ours = await timeRounds(answer, subject, dims);
      const job = { engine: "webgpu", plan: subject.path, warm: [dims], tuned: join(settings.tuned, file) };
      const { rows, error } = await spawn(job);
      const against = rows.map(({ times, output }) => ({
        theirs: times.wall,
        ratio: times.wall / ours.times.wall,
        differs: difference(output, ours.output),
      }));
      report({ section: "tuned", engine: subject.name, file, ours: ours.times.wall, ...against[0], error });
    }
  }
  dispose();
}

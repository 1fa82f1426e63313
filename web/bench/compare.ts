// Sections that share one device: our plans alone, and interleaved with the peer.

import { setTimeout as sleep } from "node:timers/promises";
import { type Answer, cycle, difference, elapsed, median, report, round, summary, WARM_UPS } from "./measure.js";
import { loadOurs, type Subject } from "./ours.js";
import { DEFAULT_TUNING, preparePeer, SPLITS } from "./peer.js";
import { settings } from "./settings.js";
import type { Stopwatch } from "./stopwatch.js";
import { type Inputs, inputsFor, type Kind, TYPICAL_OPTIONS, type Workload } from "./workloads.js";

export interface Rig {
  device: GPUDevice;
  stopwatch: Stopwatch;
}

interface Contender {
  engine: string;
  /** The ONNX file that it plays. */
  model: string;
  answer: Answer;
  isPeer?: boolean;
}

/** Half precision moves logits by about 0.01. A peer that is off by more than this is not doing the work. */
const WRONG = 0.2;
const TUNING_CALLS = 30;
const GPU_CALLS = 60;

function workloads({ plan }: Subject): Workload[] {
  const slots = plan.inputs[plan.text?.indexOf("slots") ?? -1]?.shape.at(-1);
  const kinds: Kind[] = plan.text ? ["changing", "repeated"] : ["changing"];
  if (Number(slots) > TYPICAL_OPTIONS) kinds.push("typical");
  return settings.dims.flatMap((dims) =>
    ((settings.kinds as Kind[] | undefined) ?? (dims[0] == 1 ? kinds : kinds.slice(0, 1))).map((kind) => ({
      kind,
      dims,
    })),
  );
}

const gpuCalls = (wall: number, most = GPU_CALLS) =>
  Math.ceil(Math.min(most, settings.calls, (500 * settings.seconds) / wall));

async function gpuTime({ stopwatch }: Rig, call: () => Promise<unknown>, calls: number) {
  const laps = await stopwatch.time(call, calls);
  const totals = laps.map((call) => call.reduce((sum, { ms }) => sum + ms, 0));
  return { gpu: median(totals), dispatches: laps[0].flatMap(({ kernels }) => kernels).length };
}

export async function profile(rig: Rig, subject: Subject) {
  const { answer, dispose } = await loadOurs(subject, rig.device);
  for (const workload of workloads(subject)) {
    const call = cycle(answer, inputsFor(subject.plan, workload, settings.calls));
    const times = summary([await round(call)]);
    const gpu = await gpuTime(rig, call, gpuCalls(times.wall));
    const laps = await rig.stopwatch.time(call, gpuCalls(times.wall, 15), true);
    const microseconds: Record<string, number[]> = {};
    laps[0].forEach(({ kernels: [kernel] }, at) => {
      (microseconds[kernel] ??= []).push(Math.round(1e4 * median(laps.map((call) => call[at].ms))) / 10);
    });
    report({ section: "profile", engine: subject.name, ...workload, ...times, ...gpu, microseconds });
  }
  dispose();
}

/** The peer in each precision, with the split that gives the least wall time and the one that gives the least GPU time. */
async function tunedPeers(rig: Rig, { model }: Subject, inputs: Inputs[], batch: number) {
  const loadPeer = await preparePeer(model.bytes);
  const peers: Contender[] = [];
  for (const precision of rig.device.features.has("shader-f16") ? (["f32", "f16"] as const) : (["f32"] as const)) {
    const trials = [];
    for (const split of SPLITS) {
      const { answer } = await loadPeer({ precision, split }, batch);
      const call = cycle(answer, inputs);
      const wall = median(await round(call, Math.min(TUNING_CALLS, settings.calls)));
      const { gpu } = await gpuTime(rig, call, gpuCalls(wall, 10));
      trials.push({ engine: `peer ${precision} split ${split}`, model: model.name, answer, isPeer: true, wall, gpu });
    }
    peers.push(
      ...new Set([trials.toSorted((a, b) => a.wall - b.wall)[0], trials.toSorted((a, b) => a.gpu - b.gpu)[0]]),
    );
  }
  return peers;
}

async function race(rig: Rig, contenders: Contender[], workload: Workload, inputs: Inputs[]) {
  const calls = contenders.map(({ answer }) => cycle(answer, inputs));
  const rounds = contenders.map((): number[][] => []);
  for (let turn = 0; turn < settings.rounds; turn++) {
    for (const [index, call] of calls.entries()) rounds[index].push(await round(call));
  }
  const rows = [];
  for (const [index, { engine, model, answer, isPeer }] of contenders.entries()) {
    const times = summary(rounds[index]);
    const gpu = await gpuTime(rig, calls[index], gpuCalls(times.wall));
    const first = contenders.find((other) => other.model == model)!;
    const differs = difference(await answer(inputs[0]), await first.answer(inputs[0]));
    rows.push({ engine, model, isPeer, ...times, ...gpu, differs });
  }
  const rivals = rows.filter(({ isPeer, differs }) => isPeer && differs < WRONG);
  const [wall, gpu] = (["wall", "gpu"] as const).map((key) => Math.min(...rivals.map((row) => row[key])));
  for (const { isPeer, ...row } of rows) {
    const ratios = isPeer || !rivals.length ? {} : { wallRatio: wall / row.wall, gpuRatio: gpu / row.gpu };
    report({ section: "compare", ...workload, ...row, ...ratios });
  }
}

/** The plans must all take the same inputs. Ratios are to the peer's best row on any of their files. */
export async function compare(rig: Rig, subjects: Subject[]) {
  const ours: Contender[] = [];
  for (const subject of subjects) {
    ours.push({ engine: subject.name, model: subject.model.name, ...(await loadOurs(subject, rig.device)) });
  }
  const files = new Map(subjects.map((subject) => [subject.model.name, subject]));
  const peersByBatch: Contender[][] = [];
  for (const workload of workloads(subjects[0])) {
    const [batch] = workload.dims;
    const inputs = inputsFor(subjects[0].plan, workload, settings.calls + WARM_UPS);
    if (!peersByBatch[batch]) {
      peersByBatch[batch] = [];
      for (const subject of files.values()) {
        await tunedPeers(rig, subject, inputs, batch).then(
          (peers) => peersByBatch[batch].push(...peers),
          (error) => report({ section: "compare", engine: "peer", model: subject.model.name, error: String(error) }),
        );
      }
    }
    await race(rig, [...ours, ...peersByBatch[batch]], workload, inputs);
  }
}

export async function idle({ device }: Rig, subject: Subject) {
  const inputs = inputsFor(subject.plan, { kind: "changing", dims: [1] }, WARM_UPS);
  const loadPeer = await preparePeer(subject.model.bytes);
  const engines = {
    [subject.name]: await loadOurs(subject, device),
    peer: await loadPeer({ ...DEFAULT_TUNING, split: 16384 }),
  };
  for (const [engine, { answer, wake }] of Object.entries(engines)) {
    const call = cycle(answer, inputs);
    const warm = median(await round(call, Math.min(100, settings.calls)));
    const [asleep, woken]: number[][] = [[], []];
    for (let sample = 0; sample < settings.rounds; sample++) {
      await sleep(1000);
      asleep.push(await elapsed(call));
      await sleep(1000);
      await wake();
      woken.push(await elapsed(call));
    }
    report({ section: "idle", engine, warm, afterIdle: median(asleep), afterWake: median(woken) });
  }
}

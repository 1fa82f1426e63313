// A plan and its files in memory, played by the minified player.

import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { load, type LoadOptions, type Plan } from "oneplan";
import type { Answer } from "./measure.js";

export interface Subject {
  path: string;
  name: string;
  plan: Plan;
  /** The ONNX file, which the other engines load. */
  model: { name: string; bytes: Uint8Array };
  read: (path: string) => Uint8Array;
}

/** Not a copy, which would count towards the process's peak of memory. */
function readBytes(path: string) {
  const { buffer, byteOffset, length } = readFileSync(path);
  return new Uint8Array(buffer, byteOffset, length);
}

export function readSubject(path: string): Subject {
  const plan = JSON.parse(readFileSync(path, "utf8")) as Plan;
  const files = new Map(
    [...plan.files, ...(plan.layers ? [plan.layers] : [])].map((file) => [
      file.path,
      readBytes(join(dirname(path), file.path)),
    ]),
  );
  const read = (file: string) => files.get(file)!;
  const model = plan.files[0].path;
  return {
    path,
    name: path.replace(/\.plan\.json$/, ""),
    plan,
    model: { name: basename(model), bytes: read(model) },
    read,
  };
}

export function portable(subject: Subject): Subject {
  const variants = subject.plan.variants.filter(({ features }) => !features);
  return { ...subject, name: `${subject.name} (portable)`, plan: { ...subject.plan, variants } };
}

/** The ways to load a plan that a fresh process can time. */
export const WAYS: Record<string, LoadOptions> = {
  oneplan: { allowSoftware: true },
  // It must see the adapter before `load` resolves, to know whether that is software.
  "oneplan without allowSoftware": {},
  "oneplan webgpu": { backend: "webgpu", allowSoftware: true },
  "oneplan wasm": { backend: "wasm" },
};

export async function startOurs({ plan, read }: Subject, options: LoadOptions) {
  const model = await load(new TextEncoder().encode(JSON.stringify(plan)), { ...options, read });
  const answer: Answer = async (inputs) => (await model.run(inputs))[plan.outputs[0].name].data;
  return { answer, settled: model.settled, wake: () => model.wake(), dispose: () => model.dispose() };
}

/** The GPU player alone, so that no call is timed on the CPU. */
export const loadOurs = (subject: Subject, device: GPUDevice) => startOurs(subject, { backend: "webgpu", device });

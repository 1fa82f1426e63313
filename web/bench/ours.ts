// A plan and its files in memory, played by the minified player.

import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { load, type Plan } from "oneplan";
import type { Answer } from "./measure.js";

export interface Subject {
  path: string;
  name: string;
  plan: Plan;
  /** The ONNX file, which the other engines load. */
  model: { name: string; bytes: Uint8Array };
  read: (path: string) => Uint8Array;
}

export function readSubject(path: string): Subject {
  const plan = JSON.parse(readFileSync(path, "utf8")) as Plan;
  const files = new Map(
    plan.files.map((file) => [file.path, new Uint8Array(readFileSync(join(dirname(path), file.path)))]),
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

export async function loadOurs({ plan, read }: Subject, device?: GPUDevice) {
  const model = await load(new TextEncoder().encode(JSON.stringify(plan)), { read, device, allowSoftware: true });
  const answer: Answer = async (inputs) => (await model.run(inputs))[plan.outputs[0].name].data;
  return { answer, wake: () => model.wake(), dispose: () => model.dispose() };
}

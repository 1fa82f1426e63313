// Our GPU player against ONNX Runtime Web, which gets a process of its own since it may not answer at all.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { spawn, timeRounds } from "./child.js";
import type { Rig } from "./compare.js";
import { difference, report } from "./measure.js";
import { loadOurs, type Subject } from "./ours.js";
import { settings } from "./settings.js";

export async function againstOrt({ device }: Rig, subject: Subject) {
  const row = { section: "ort", model: subject.model.name };
  const { firstAnswer } = await spawn({ engine: "oneplan webgpu", plan: subject.path });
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

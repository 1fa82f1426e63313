// Our WebAssembly against ONNX Runtime Web's, each on one thread and on the plan's own ONNX file.

import { alternate, type Outcome } from "./child.js";
import { difference, median, report } from "./measure.js";
import type { Subject } from "./ours.js";
import { settings } from "./settings.js";

/** V8 goes on optimising ONNX Runtime's large module for seconds after its first call. */
const WARM_UP_ROUNDS = 4;

export async function cpu(subject: Subject) {
  const job = { plan: subject.path, warm: settings.dims, warmUpRounds: WARM_UP_ROUNDS, rounds: 1 };
  const outcomes = await alternate(["oneplan wasm", "wasm"].map((engine) => ({ ...job, engine })));
  const error = outcomes.flat().find(({ error }) => error)?.error;
  if (error) throw Error(error);

  const [[ours], [theirs]] = outcomes;
  const row = { section: "cpu", engine: subject.name, relaxedSimd: ours.relaxedSimd };
  function sideBySide(measure: (outcome: Outcome) => number) {
    const samples = outcomes.map((runs) => runs.map(measure));
    const [ours, theirs] = samples.map(median);
    return { ours, theirs, ratio: theirs / ours, samples };
  }
  report({ ...row, measure: "first answer", dims: settings.dims[0], ...sideBySide(({ firstAnswer }) => firstAnswer) });
  for (const [index, dims] of settings.dims.entries()) {
    const differs = difference(ours.rows[index].output, theirs.rows[index].output);
    report({ ...row, measure: "call", dims, ...sideBySide(({ rows }) => rows[index].times.wall), differs });
  }
  report({ ...row, measure: "megabytes held", ...sideBySide(({ memory }) => memory!.held) });
  report({ ...row, measure: "megabytes at most", ...sideBySide(({ memory }) => memory!.peak) });
}

// From bytes in memory to a first answer, and to the GPU's takeover.

import { alternate } from "./child.js";
import { median, report } from "./measure.js";
import type { Subject } from "./ours.js";
import { settings } from "./settings.js";

const OURS = ["oneplan", "oneplan without allowSoftware", "oneplan webgpu"];

/** Ratios are to the peer's first answer. */
export async function cold(subject: Subject) {
  const engines = settings.peer ? [...OURS, "peer"] : OURS;
  const outcomes = await alternate(engines.map((engine) => ({ engine, plan: subject.path })));
  const peer = settings.peer ? median(outcomes.at(-1)!.map(({ firstAnswer }) => firstAnswer)) : undefined;
  const summarise = (samples: number[]) =>
    samples.length > 0 ? { ms: median(samples), ratio: peer && peer / median(samples), samples } : undefined;
  for (const [index, engine] of engines.entries()) {
    const runs = outcomes[index];
    report({
      section: "cold",
      plan: subject.name,
      engine,
      firstAnswer: summarise(runs.map(({ firstAnswer }) => firstAnswer)),
      takeover: summarise(runs.flatMap(({ takeover }) => takeover ?? [])),
      relaxedSimd: runs[0].relaxedSimd,
      error: runs.find(({ error }) => error)?.error,
    });
  }
}

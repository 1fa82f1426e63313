// Compiles ONNX files with the CLI, and plays their cases in a page.

import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { Backend, Plan, Tensor } from "oneplan";
import type { Page } from "playwright-core";
import { oneplan, REPOSITORY } from "../../scripts/tools.js";
import { assertOutputs, readLines, toTensors } from "./cases.js";
import { scratchFolder } from "./server.js";

export const readPlan = (path: string) => JSON.parse(readFileSync(path, "utf8")) as Plan;

/** The compiler writes it into every plan. */
export const TOLERANCE = readPlan(
  oneplan("compile", join(REPOSITORY, "tests", "traps", "tanh.onnx"), "-o", scratchFolder()).trim(),
).tolerance;

export type Tensors = Record<string, Tensor>;

/** The models in tests/released, and the URLs of the plans that earlier releases made of them. */
export const RELEASED = readdirSync(join(REPOSITORY, "tests", "released"))
  .filter((name) => name.endsWith(".onnx"))
  .map((name) => ({
    model: join(REPOSITORY, "tests", "released", name),
    plan: `/released/${basename(name, ".onnx")}.plan.json`,
  }));

/** The bounds within which the cases of explicit-masks.onnx stay. */
export const boundsOf = (model: string): Record<string, number> =>
  basename(model) == "explicit-masks.onnx" ? { length: 20, slots: 5, letters: 7 } : {};

/** Compiles into the server's scratch folder, and gives the plan's URL. */
export function compileInto(scratch: string, model: string, ...flags: string[]) {
  const bounds = Object.entries(boundsOf(model)).flatMap(([name, bound]) => ["--dim", `${name}=${bound}`]);
  oneplan("compile", model, "-o", scratch, ...bounds, ...flags);
  return `/scratch/${encodeURIComponent(basename(model, ".onnx"))}.plan.json`;
}

export const casesOf = (model: string): { inputs: Tensors; outputs: Tensors }[] =>
  readLines(model.replace(/\.onnx$/, ".jsonl")).map(({ inputs, outputs }) => ({
    inputs: toTensors(inputs!),
    outputs: toTensors(outputs!),
  }));

/** Joins tensors along their first axis. */
export function stack(all: Tensors[]): Tensors {
  const joined = (name: string) => ({
    data: all.flatMap((tensors) => Array.from(tensors[name].data)),
    dims: all[0][name].dims.with(
      0,
      all.reduce((rows, tensors) => rows + tensors[name].dims[0], 0),
    ),
  });
  return Object.fromEntries(Object.keys(all[0]).map((name) => [name, joined(name)]));
}

/** A batch that cycles through the rows of a model's cases, which must have one shape. */
export function batchOf(model: string, rows: number) {
  const cases = casesOf(model);
  function cycled(all: Tensors[]): Tensors {
    const entries = Object.entries(stack(all)).map(([name, { data, dims }]) => {
      const length = (rows * data.length) / dims[0];
      return [
        name,
        { data: Array.from({ length }, (_, at) => data[at % data.length]), dims: dims.with(0, rows) },
      ] as const;
    });
    return Object.fromEntries(entries);
  }
  return { inputs: cycled(cases.map(({ inputs }) => inputs)), outputs: cycled(cases.map(({ outputs }) => outputs)) };
}

/** The unit vector along the sum of each text's tokens, or along its first. */
export function pooled({ data, dims: [batch, length, width] }: Tensor, mask: Tensor, pool: string): Tensor {
  const vectors = Array.from({ length: batch }, (_, text) => {
    const all = Array.from({ length }, (_, position) => text * length + position);
    const tokens = pool == "first" ? all.slice(0, 1) : all.filter((token) => mask.data[token]);
    const sums = Array.from({ length: width }, (_, at) =>
      tokens.reduce((sum, token) => sum + Number(data[token * width + at]), 0),
    );
    return sums.map((sum) => sum / Math.hypot(...sums));
  });
  return { data: vectors.flat(), dims: [batch, width] };
}

/** A page for each build of the CPU player. The second finds the first build invalid, as Safari does. */
export async function cpuPages(newPage: (url: string) => Promise<Page>, url: string) {
  const [relaxed, plain] = [await newPage(url), await newPage(url)];
  await plain.evaluate(() => {
    const { validate } = WebAssembly;
    WebAssembly.validate = () => {
      WebAssembly.validate = validate;
      return false;
    };
  });
  return { relaxed, plain };
}

export function play(page: Page, plan: string, backend: Backend, calls: Tensors[]): Promise<Tensors[]> {
  return page.evaluate(
    async ({ plan, backend, calls }) => {
      const model = await (await import("oneplan")).load(plan, { backend, allowSoftware: true });
      const answers = await Promise.all(calls.map((inputs) => model.run(inputs)));
      model.dispose();
      return answers;
    },
    { plan, backend, calls },
  );
}

/** Plays the first `count` of a model's cases one by one and then, if they have one shape, together as a batch. */
export async function assertAgrees(page: Page, plan: string, backend: Backend, model: string, count: number) {
  const cases = casesOf(model).slice(0, count);
  if (
    new Set(
      cases.map(({ inputs }) =>
        Object.values(inputs)
          .map(({ dims }) => dims)
          .join(),
      ),
    ).size == 1
  ) {
    cases.push({
      inputs: stack(cases.map(({ inputs }) => inputs)),
      outputs: stack(cases.map(({ outputs }) => outputs)),
    });
  }
  const answers = await play(
    page,
    plan,
    backend,
    cases.map(({ inputs }) => inputs),
  );
  cases.forEach(({ outputs }, index) => assertOutputs(answers[index], outputs, TOLERANCE, `${backend}, call ${index}`));
}

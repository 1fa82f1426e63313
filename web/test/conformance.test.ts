// The minified player against conformance/, in Node on Dawn.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { load, type Model, OneplanError, type Session } from "oneplan";
import { create } from "webgpu";
import { REPOSITORY } from "../scripts/tools.js";
import { assertClose, assertOutputs, type Case, readLines, toTensor, toTensors } from "./support/cases.js";
import { useSwiftShader } from "./support/chromium.js";

useSwiftShader();
const gpu = create([]);
const FOLDER = join(REPOSITORY, "conformance");
const read = (path: string) => readFile(join(FOLDER, path));
const models: Model[] = [];
after(() => models.forEach((model) => model.dispose()));

async function open(plan: Uint8Array) {
  const model = await load(plan, { gpu, read, allowSoftware: true });
  models.push(model);
  return model;
}

/** Every error of the minified player has its code, a cause and a remedy. */
const refusal = (code: string) => ({ code, message: RegExp(`^${code}: .+\\n  remedy: \\S`, "s") });

async function check(
  model: Model,
  { about, inputs, context = "", options = [], truncate, outputs = {}, choice }: Case,
  session: Session = model,
) {
  if (inputs)
    return assertOutputs(await session.run(toTensors(inputs)), toTensors(outputs), model.plan.tolerance, about);
  const { index, probabilities, logits } = await model.choose(context, options, { truncate });
  const expected = toTensor(outputs.logits).data.map(Number);
  const filled = (_: unknown, slot: number) => typeof options[slot] == "string";
  const weights = options.map((option, slot) => (option == null ? 0 : Math.exp(expected[slot])));
  const total = weights.reduce((sum, weight) => sum + weight);
  assert.equal(index, choice, about);
  assertClose(logits.filter(filled), expected.filter(filled), model.plan.tolerance, about);
  assertClose(
    probabilities,
    weights.map((weight) => weight / total),
    model.plan.tolerance,
    about,
  );
}

for (const file of readdirSync(FOLDER).filter((name) => name.endsWith(".plan.json"))) {
  test(`conformance/${file}`, async () => {
    const model = await open(await read(file));
    const sessions: Record<string, Session> = {};
    for (const line of readLines(join(FOLDER, file.replace(".plan.json", ".jsonl")))) {
      const session = line.session == null ? model : (sessions[line.session] ??= await model.session());
      if (line.error) await assert.rejects(check(model, line, session), refusal("bad-input"), line.about);
      else await check(model, line, session);
    }
  });
}

function replaced(json: string, pointer: string, value: unknown) {
  const root = JSON.parse(json) as Record<string, unknown>;
  const keys = pointer.split("/").slice(1);
  const last = keys.pop()!;
  keys.reduce((part, key) => part[key] as typeof root, root)[last] = value;
  return Buffer.from(JSON.stringify(root));
}

const CODES = { read: "download", hash: "hash-mismatch", probe: "probe-failed", plan: "bad-plan" };
type Damage = { about: string; at: string; value: unknown; error: keyof typeof CODES };

for (const { about, at, value, error } of readLines<Damage>(join(FOLDER, "damaged.jsonl"))) {
  test(`a plan with ${about} is refused`, async () => {
    const plan = replaced(readFileSync(join(FOLDER, "weights.plan.json"), "utf8"), at, value);
    const [{ inputs }] = readLines(join(FOLDER, "weights.jsonl"));
    const answer = open(plan).then((model) => model.run(toTensors(inputs!)));
    await assert.rejects(answer, OneplanError);
    await assert.rejects(answer, refusal(CODES[error]));
  });
}

// The minified player, which has only the GPU for these plans, against conformance/, in Node on Dawn.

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

/** What state.plan.json has summed in this session, after it adds `x`. */
async function add(session: Session, x: number) {
  const { total } = await session.run({ x: { data: [x], dims: [1] } });
  return total.data[0];
}

test("two sessions never mix, even when their calls overlap and are alike", async () => {
  const model = await open(await read("state.plan.json"));
  const [first, second] = await Promise.all([model.session(), model.session()]);
  const turns = Array.from({ length: 20 }, (_, turn) => turn + 1);
  const totals = turns.flatMap(() => [add(first, 1), add(second, 1), add(model, 1), add(second, 2)]);
  assert.deepEqual(
    await Promise.all(totals),
    turns.flatMap((turn) => [turn, 3 * turn - 2, 1, 3 * turn]),
  );
});

test("wake leaves a session's state alone", async () => {
  const model = await open(await read("state.plan.json"));
  const session = await model.session();
  await add(session, 5);
  await model.wake();
  assert.equal(await add(session, 2), 7);
});

test("a disposed session rejects its calls, and leaves the model and other sessions usable", async () => {
  const model = await open(await read("state.plan.json"));
  const [ended, other] = await Promise.all([model.session(), model.session()]);
  await Promise.all([add(ended, 1), add(other, 2)]);
  const unfinished = add(ended, 1);
  ended.dispose();
  await assert.rejects(unfinished, refusal("disposed"));
  await assert.rejects(add(ended, 1), refusal("disposed"));
  await model.wake();
  assert.deepEqual([await add(other, 2), await add(model, 3), await add(await model.session(), 4)], [4, 3, 4]);
});

test("a disposed model ends its sessions, and starts no more", async () => {
  const model = await open(await read("state.plan.json"));
  const session = await model.session();
  model.dispose();
  await assert.rejects(add(session, 1), refusal("disposed"));
  await assert.rejects(model.session(), refusal("disposed"));
});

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

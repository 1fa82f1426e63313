// The zoo's core models in Chromium, as they are and quantized. $ONEPLAN_ZOO is the zoo's folder.
// $ONEPLAN_MODELS may name some of them, with spaces between.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { oneplan } from "../../scripts/tools.js";
import { assertOutputs } from "../support/cases.js";
import { launch } from "../support/chromium.js";
import { assertAgrees, casesOf, compileInto, cpuPages, play, TOLERANCE } from "../support/models.js";
import { playOnOrt } from "../support/ort.js";
import { serve } from "../support/server.js";

assert.ok(process.env.ONEPLAN_ZOO, "set $ONEPLAN_ZOO to the zoo's folder");
const CORE = join(process.env.ONEPLAN_ZOO, "core");
const chosen = process.env.ONEPLAN_MODELS?.split(" ").map((name) => `${name}.onnx`);
const names = chosen ?? readdirSync(CORE).filter((name) => name.endsWith(".onnx"));
assert.ok(names.length, `there are no models in ${CORE}`);

const { url, scratch } = await serve();
const { relaxed: page, plain } = await cpuPages(await launch(), url);

for (const name of names) {
  const model = join(CORE, name);
  test(`${name} agrees on WebGPU`, () => assertAgrees(page, compileInto(scratch, model), "webgpu", model, 2));

  test(`${name} agrees on both builds of the CPU player`, async () => {
    const plan = compileInto(scratch, model);
    for (const host of [page, plain]) await assertAgrees(host, plan, "wasm", model, Infinity);
  });

  for (const format of name == "dynamic-int8.onnx" ? [] : ["f16", "int8", "int4"]) {
    test(`onnxruntime-web and the plan agree on ${name} as ${format}`, async () => {
      const quantized = join(scratch, `${format}-${name}`);
      oneplan("quantize", model, "--to", format, "-o", quantized);
      const plan = compileInto(scratch, quantized);
      const [{ inputs }] = casesOf(model);
      const expected = await playOnOrt(page, `/scratch/${format}-${name}`, inputs);
      for (const [host, backend] of [
        [page, "webgpu"],
        [page, "wasm"],
        [plain, "wasm"],
      ] as const) {
        const [answer] = await play(host, plan, backend, [inputs]);
        assertOutputs(answer, expected, TOLERANCE, backend);
      }
    });
  }
}

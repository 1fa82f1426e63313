// The zoo's core models in Chromium, as they are and quantized. $ONEPLAN_ZOO is the zoo's folder.
// $ONEPLAN_MODELS may name some of them, with spaces between.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { oneplan } from "../../scripts/tools.js";
import { assertOutputs } from "../support/cases.js";
import { launch } from "../support/chromium.js";
import { assertAgrees, casesOf, compileInto, play, TOLERANCE } from "../support/models.js";
import { serve } from "../support/server.js";

assert.ok(process.env.ONEPLAN_ZOO, "set $ONEPLAN_ZOO to the zoo's folder");
const CORE = join(process.env.ONEPLAN_ZOO, "core");
const chosen = process.env.ONEPLAN_MODELS?.split(" ").map((name) => `${name}.onnx`);
const names = chosen ?? readdirSync(CORE).filter((name) => name.endsWith(".onnx"));
assert.ok(names.length, `there are no models in ${CORE}`);

const { url, scratch } = await serve();
const page = await (await launch())(url);

for (const name of names) {
  const model = join(CORE, name);
  test(`${name} agrees on WebGPU`, () => assertAgrees(page, compileInto(scratch, model), "webgpu", model, 2));

  for (const format of name == "dynamic-int8.onnx" ? [] : ["f16", "int8", "int4"]) {
    test(`onnxruntime-web and the plan agree on ${name} as ${format}`, async () => {
      const quantized = join(scratch, `${format}-${name}`);
      oneplan("quantize", model, "--to", format, "-o", quantized);
      const plan = compileInto(scratch, quantized);
      const calls = casesOf(model)
        .slice(0, 1)
        .map(({ inputs }) => inputs);
      const [ours, theirs] = [await play(page, plan, "webgpu", calls), await play(page, plan, "wasm", calls)];
      theirs.forEach((expected, index) => assertOutputs(ours[index], expected, TOLERANCE, `case ${index}`));
    });
  }
}

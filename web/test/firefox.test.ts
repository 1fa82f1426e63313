// The player in Firefox, on whatever adapter it finds.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { REPOSITORY } from "../scripts/tools.js";
import { assertClose, assertOutputs } from "./support/cases.js";
import { inFirefox } from "./support/firefox.js";
import { batchOf, casesOf, compileInto, RELEASED, TOLERANCE } from "./support/models.js";
import { serve } from "./support/server.js";

const site = await serve();

test("new plans give their answers on both back ends, and released ones on the GPU", async () => {
  const fresh = ["base", "bert", "matmul-nbits"].map((name) => {
    const model = join(REPOSITORY, "tests", "models", `${name}.onnx`);
    return { model, plan: compileInto(site.scratch, model) };
  });
  const jobs = [
    ...[...fresh, ...RELEASED].map((job) => ({ ...job, backend: "webgpu" as const })),
    ...fresh.map((job) => ({ ...job, backend: "wasm" as const })),
  ].map((job) => ({ ...job, cases: casesOf(job.model) }));
  const answers = await inFirefox(
    site,
    async (jobs) => {
      const { load } = await import("oneplan");
      const answers = [];
      for (const { plan, backend, cases } of jobs) {
        const model = await load(plan, { backend, allowSoftware: true });
        for (const { inputs } of cases) {
          const outputs = Object.entries(await model.run(inputs));
          answers.push(Object.fromEntries(outputs.map(([name, { data, dims }]) => [name, { data: [...data], dims }])));
        }
        model.dispose();
      }
      return answers;
    },
    jobs,
  );
  const expected = jobs.flatMap(({ plan, cases }) => cases.map(({ outputs }) => ({ plan, outputs })));
  expected.forEach(({ plan, outputs }, index) => assertOutputs(answers[index], outputs, TOLERANCE, plan));
});

test("a model answers before the GPU takes over, afterwards, and once the device is lost", async () => {
  const path = join(REPOSITORY, "tests", "traps", "tanh.onnx");
  const { inputs, outputs } = batchOf(path, 5);
  const { answers, backends } = await inFirefox(
    site,
    async ({ plan, inputs }) => {
      const device = await (await navigator.gpu.requestAdapter())!.requestDevice();
      const model = await (await import("oneplan")).load(plan, { device });
      const answer = async () => [...(await model.run(inputs)).out.data];
      const answers = [await answer()];
      const settled = await model.settled;
      answers.push(await answer());
      device.destroy();
      answers.push(await answer());
      return { answers, backends: [settled, model.backend, model.reason?.code] };
    },
    { plan: compileInto(site.scratch, path), inputs },
  );
  assert.deepEqual(backends, ["webgpu", "wasm", "device-lost"]);
  for (const answer of answers) assertClose(answer, outputs.out.data, TOLERANCE);
});

// Counted rather than timed: calls that each waited for the timer could not outnumber its ticks.
test("several calls finish within one tick of Firefox's 100 ms timer", async (context) => {
  const { calls, ticks } = await inFirefox(
    site,
    async (calls) => {
      const model = await (await import("oneplan")).load("/conformance/text.plan.json", { allowSoftware: true });
      let ticks = 0;
      setInterval(() => ticks++, 100);
      for (let call = 0; call < calls; call++) await model.choose(call % 2 ? "a" : "b", ["a", "bc"]);
      return { calls, ticks };
    },
    100,
  );
  context.diagnostic(`${calls} calls in ${ticks} ticks`);
  assert.ok(ticks < calls / 2);
});

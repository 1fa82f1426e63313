// The player in Firefox, on whatever adapter it finds.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { REPOSITORY } from "../scripts/tools.js";
import { assertOutputs } from "./support/cases.js";
import { inFirefox } from "./support/firefox.js";
import { casesOf, compileInto, RELEASED, TOLERANCE } from "./support/models.js";
import { serve } from "./support/server.js";

const site = await serve();

test("new plans and released ones give their answers", async () => {
  const fresh = ["base", "bert", "matmul-nbits"].map((name) => {
    const model = join(REPOSITORY, "tests", "models", `${name}.onnx`);
    return { model, plan: compileInto(site.scratch, model) };
  });
  const jobs = [...fresh, ...RELEASED].map(({ model, plan }) => ({ plan, cases: casesOf(model) }));
  const answers = await inFirefox(
    site,
    async (jobs) => {
      const { load } = await import("oneplan");
      const answers = [];
      for (const { plan, cases } of jobs) {
        const model = await load(plan, { allowSoftware: true });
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

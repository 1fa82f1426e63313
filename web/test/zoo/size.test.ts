import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { oneplan } from "../../scripts/tools.js";
import { readPlan } from "../support/models.js";
import { scratchFolder } from "../support/server.js";
import { gzippedSize, KB, GPU_PLAYER } from "../support/size.js";

test("the GPU player with the plan and WGSL of large is at most 16 KB gzipped", (context) => {
  assert.ok(process.env.ONEPLAN_ZOO, "set $ONEPLAN_ZOO to the zoo's folder");
  const folder = scratchFolder();
  const plan = oneplan("compile", join(process.env.ONEPLAN_ZOO, "connect4", "large.onnx"), "-o", folder).trim();
  const shaders = readPlan(plan).files.filter(({ path }) => path.endsWith(".wgsl"));
  const sizes = [GPU_PLAYER, plan, ...shaders.map(({ path }) => join(folder, path))].map(gzippedSize);
  const total = sizes.reduce((sum, size) => sum + size);
  context.diagnostic(`${sizes.join(" + ")} = ${total} bytes`);
  assert.ok(total <= 16 * KB, `they have ${total} bytes`);
});

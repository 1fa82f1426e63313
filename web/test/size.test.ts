import assert from "node:assert/strict";
import { test } from "node:test";
import { gzippedSize, GPU_PLAYER, KB, WHOLE_PLAYER } from "./support/size.js";

test("the GPU player is at most 6 KB gzipped", () => {
  const size = gzippedSize(GPU_PLAYER);
  assert.ok(size <= 6 * KB, `it has ${size} bytes`);
});

test("all of oneplan is at most 100 KB gzipped", () => {
  const size = WHOLE_PLAYER.map(gzippedSize).reduce((sum, size) => sum + size);
  assert.ok(size <= 100 * KB, `it has ${size} bytes`);
});

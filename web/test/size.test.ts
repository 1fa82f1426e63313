import assert from "node:assert/strict";
import { test } from "node:test";
import { gzippedSize, KB, PLAYER } from "./support/size.js";

test("the GPU player is at most 6 KB gzipped", () => {
  const size = gzippedSize(PLAYER);
  assert.ok(size <= 6 * KB, `it has ${size} bytes`);
});

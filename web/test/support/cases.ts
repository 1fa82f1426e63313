// Case files, and comparing answers with them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { Tensor } from "oneplan";

type Nested = number | boolean | Nested[];

export interface Case {
  about?: string;
  /** Calls with the same name share a session. */
  session?: string;
  inputs?: Record<string, Nested>;
  context?: string;
  options?: (string | null)[];
  truncate?: boolean;
  outputs?: Record<string, Nested>;
  choice?: number;
  error?: string;
}

export const readLines = <Line = Case>(path: string) =>
  readFileSync(path, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as Line);

export function toTensor(nested: Nested): Tensor<(number | boolean)[]> {
  if (!Array.isArray(nested)) return { data: [nested], dims: [] };
  const rows = nested.map(toTensor);
  return { data: rows.flatMap((row) => row.data), dims: [rows.length, ...(rows[0]?.dims ?? [])] };
}

export const toTensors = (tensors: Record<string, Nested>) =>
  Object.fromEntries(Object.entries(tensors).map(([name, nested]) => [name, toTensor(nested)]));

export function assertClose(found: ArrayLike<unknown>, expected: ArrayLike<unknown>, tolerance: number, about = "") {
  assert.equal(found.length, expected.length, about);
  Array.from(expected, Number).forEach((value, at) => {
    const error = Math.abs(Number(found[at]) - value);
    assert.ok(error <= tolerance * Math.max(1, Math.abs(value)), `${about}: ${Number(found[at])} is not ${value}`);
  });
}

export function assertOutputs(
  found: Record<string, Tensor>,
  expected: Record<string, Tensor>,
  tolerance: number,
  about = "",
) {
  assert.deepEqual(Object.keys(found).sort(), Object.keys(expected).sort(), about);
  for (const [name, { data, dims }] of Object.entries(expected)) {
    assert.deepEqual(found[name].dims, dims, about);
    assertClose(found[name].data, data, tolerance, `${about} ${name}`);
  }
}

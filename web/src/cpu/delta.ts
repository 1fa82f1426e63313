// Applies a delta in Fossil's format. The library that makes one copies byte by byte, which would delay a first answer.

import type { Bytes } from "../files.js";

const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz~";

/** A delta is the target's length, and then parts: `LENGTH@OFFSET,` from the source, or `LENGTH:BYTES`. */
export function applyDelta(source: Bytes, delta: Bytes): Bytes {
  let at = 0;

  /** Reads a number and the character that ends it. */
  function read() {
    let value = 0;
    for (;;) {
      const mark = String.fromCharCode(delta[at++]);
      if (!DIGITS.includes(mark)) return { value, mark };
      value = value * DIGITS.length + DIGITS.indexOf(mark);
    }
  }

  const target = new Uint8Array(read().value);
  let end = 0;
  while (end < target.length) {
    const { value: length, mark } = read();
    if (mark == "@") {
      const offset = read().value;
      target.set(source.subarray(offset, offset + length), end);
    } else {
      target.set(delta.subarray(at, at + length), end);
      at += length;
    }
    end += length;
  }
  return target;
}

// Arrays laid end to end.

export function totalLength(parts: ArrayLike<number>[]) {
  return parts.reduce((sum, { length }) => sum + length, 0);
}

/** Fills the start of `whole`, and gives it back. */
export function join<Whole extends Int32Array | Float32Array>(parts: ArrayLike<number>[], whole: Whole) {
  let end = 0;
  for (const part of parts) {
    whole.set(part, end);
    end += part.length;
  }
  return whole;
}

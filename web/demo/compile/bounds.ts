// The Bounds field, which is the command line's `--dim`.

export type Bounds = Record<string, number>;

export const BOUNDS_SYNTAX =
  "Write each axis once as NAME=MAX, with a whole number, and put commas between them: length=128, slots=8.";

/** Nine digits always fit the compiler's integers. */
const BOUND = /^\s*([^=\s][^=]*?)\s*=\s*(\d{1,9})\s*$/;

/** Gives nothing if the text is not valid. */
export function parseBounds(text: string): Bounds | undefined {
  const bounds = new Map<string, number>();
  for (const part of text.split(",").filter((part) => part.trim())) {
    const match = BOUND.exec(part);
    if (!match || bounds.has(match[1])) return undefined;
    bounds.set(match[1], Number(match[2]));
  }
  return Object.fromEntries(bounds);
}

import type { REMEDIES } from "./remedies.js";

export type ErrorCode = keyof typeof REMEDIES;

export class OneplanError extends Error {
  override name = "OneplanError";
  /** The cause. docs/browser.md gives the remedy for each. */
  declare code: ErrorCode;
}

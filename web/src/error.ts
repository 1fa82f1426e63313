import { type ErrorCode, OneplanError } from "./error-type.js";
import { REMEDIES } from "./remedies.js";

/** Set by the build: false for the production player, which leaves the remedies to the docs. */
declare const VERBOSE: boolean;

export const fail = (code: ErrorCode, subject?: unknown): never => {
  const message = subject ? `${code}: ${subject as string}` : code;
  throw Object.assign(new OneplanError(VERBOSE ? `${message}\n${REMEDIES[code]}` : message), { code });
};

export const badInput = (subject: string) => fail("bad-input", subject);

/** Whatever goes wrong while following a plan and has no cause yet, such as a missing field, is the plan's fault. */
export const badPlan = (cause: unknown) => {
  if (cause instanceof OneplanError) throw cause;
  return fail("bad-plan", cause);
};

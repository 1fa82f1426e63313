import { type ErrorCode, OneplanError } from "./error-type.js";

export const USE_FALLBACK = "use oneplan/fallback";
export const COMPILE_AGAIN = "run `oneplan compile` again";
export const LOAD_AGAIN = "load the model again";

export function fail(code: ErrorCode, cause: string, remedy: string): never {
  throw new OneplanError(code, `${code}: ${cause}\n  remedy: ${remedy}`);
}

export function badInput(cause: string, remedy = "see model.plan.inputs"): never {
  fail("bad-input", cause, remedy);
}

/** Whatever goes wrong while following a plan and has no cause yet, such as a missing field, is the plan's fault. */
export function badPlan(cause: unknown): never {
  if (cause instanceof OneplanError) throw cause;
  fail("bad-plan", String(cause), COMPILE_AGAIN);
}

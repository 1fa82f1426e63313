import { type ErrorCode, OneplanError } from "./error-type.js";

export const USE_CPU = "let `oneplan` use the CPU";
export const COMPILE_AGAIN = "run `oneplan compile` again";
export const LOAD_AGAIN = "load the model again";

function describe(code: ErrorCode, cause: string, remedy: string) {
  return new OneplanError(code, `${code}: ${cause}\n  remedy: ${remedy}`);
}

/** The inverse of `describe`. */
function explain({ code, message }: OneplanError) {
  const [cause, remedy] = message.slice(`${code}: `.length).split("\n  remedy: ");
  return { cause, remedy };
}

export function fail(code: ErrorCode, cause: string, remedy: string): never {
  throw describe(code, cause, remedy);
}

export function badInput(cause: string, remedy = "see model.plan.inputs"): never {
  fail("bad-input", cause, remedy);
}

/** Whatever goes wrong while following a plan and has no cause yet, such as a missing field, is the plan's fault. */
export function toOneplanError(cause: unknown) {
  return cause instanceof OneplanError ? cause : describe("bad-plan", String(cause), COMPILE_AGAIN);
}

export function badPlan(cause: unknown): never {
  throw toOneplanError(cause);
}

/** The error for when neither back end plays. Where the CPU never could, it is the GPU's, with a remedy that works. */
export function withNeither(gpuError: OneplanError | undefined, cpuFailure: unknown) {
  const cpuError = toOneplanError(cpuFailure);
  if (!gpuError || cpuError.code != "no-fallback") return cpuError;
  const [gpu, cpu] = [explain(gpuError), explain(cpuError)];
  if (!gpu.remedy.includes(USE_CPU)) return gpuError;
  return describe(gpuError.code, `${gpu.cause}, and ${cpu.cause}`, gpu.remedy.replace(USE_CPU, cpu.remedy));
}

// What went wrong, in words for a visitor.

import type { ErrorCode } from "oneplan";

/** Its message is a plain sentence. */
export class Failure extends Error {}

/** The server no longer has what this page expects, so the page itself may be the old one. */
export class Outdated extends Failure {}

/** What is left of an error once it has crossed from a worker. */
export interface Fault {
  message: string;
  code?: ErrorCode;
}

const NO_GPU = "This browser offers no GPU through WebGPU.";

const SENTENCES: Partial<Record<ErrorCode, string>> = {
  "insecure-context": "The model cannot run on plain HTTP. Open this page over HTTPS, or on localhost.",
  "no-webgpu": NO_GPU,
  "software-adapter": NO_GPU,
  "device-limits": "This GPU is too limited for the model.",
  "out-of-memory": "There is too little memory for the model.",
  "probe-failed": "This GPU gave a wrong answer in a check.",
  "device-lost": "The browser took the GPU away.",
};

export function toFault(error: unknown): Fault {
  const { message = String(error), code } = Object(error) as Partial<Fault>;
  return { message, code };
}

export const lacksGpu = (error: unknown) => explain(error).sentence == NO_GPU;

/** A cause that no sentence covers keeps its own message as the `detail`, for a bug report. */
export function explain(error: unknown): { sentence: string; detail?: string } {
  if (error instanceof Failure) return { sentence: error.message };
  const { message, code } = toFault(error);
  const sentence = code && SENTENCES[code];
  return sentence ? { sentence } : { sentence: "Something went wrong in this browser.", detail: message };
}

export type ErrorCode =
  | "insecure-context"
  | "no-webgpu"
  | "software-adapter"
  | "device-limits"
  | "out-of-memory"
  | "download"
  | "html-page"
  | "lfs-pointer"
  | "hash-mismatch"
  | "bad-plan"
  | "probe-failed"
  | "device-lost"
  | "bad-input"
  | "disposed"
  | "no-fallback"
  | "unsupported-model"
  | "unreadable-model";

/** Its message has the cause and the remedy, for people. Its code is for programs. */
export class OneplanError extends Error {
  override name = "OneplanError";
  declare code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

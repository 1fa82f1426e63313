// The plan format, which docs/plan-format.md specifies, and the sizes that a call gives it.

/** A fixed length, or a multiple of a dimension. */
export type Extent = number | [factor: number, dim: number];
export type Count = number | [dim: number] | [Count, "+" | "*" | "/" | "//", Count];
export type Role = "context" | "contextMask" | "options" | "optionsMask" | "slots";

/** A plan has hundreds of these two, so its JSON leaves their names out. */
export type UploadList = [file: number, from: number, length: number, buffer: number, to: number];
export type DispatchList = [kernel: number, buffers: number[], args: number[], workgroups: Count[], when?: number];

export interface Upload {
  file: number;
  from: number;
  length: number;
  buffer: number;
  to: number;
}

export interface Dispatch {
  kernel: number;
  buffers: number[];
  args: number[];
  workgroups: Count[];
  /** A bit per input: the dispatch is skipped unless one of them has changed. */
  when?: number;
}

export interface PlanFile {
  path: string;
  size: number;
  sha256: string;
}

export interface Port {
  name: string;
  shape: Extent[];
}

export interface Input extends Port {
  type?: "i32" | "f32";
  range: [least: number, greatest: number];
}

export interface Variant {
  name: string;
  features?: GPUFeatureName[];
  limits?: Record<string, number>;
  batch: Count;
  buffers: number[];
  dispatches: DispatchList[];
  repeat?: { times: Count; dispatches: DispatchList[] };
  submits?: Count;
  tolerance?: number;
  probe: { seed: number; dims: number[]; greatest?: number[]; samples: [index: number, value: number][] };
}

/** What lies around the model's own arithmetic. The GPU player ignores it. */
export interface Pipeline {
  task: "embed" | "classify" | "rerank" | "tag" | "generate";
  inputs: ("ids" | "mask" | "segments" | "positions" | "pixels" | "noise" | "settings")[];
  limit?: number;
  padding?: { id: number; side: "left" | "right" };
  prompts?: Record<string, string>;
  labels?: string[];
  endTokens?: number[];
  chatTemplate?: PlanFile;
  image?: { mean: number[]; deviation: number[] };
}

export interface Plan {
  format: number;
  options?: Record<string, unknown>;
  files: PlanFile[];
  dims: { name: string; max: number }[];
  inputs: Input[];
  outputs: Port[];
  text?: Role[];
  /** No player fetches it. */
  tokenizer?: { file?: PlanFile };
  /** What the CPU plays. The GPU player never fetches it. */
  layers?: PlanFile;
  pipeline?: Pipeline;
  tolerance: number;
  kernels: { file: number; entry: string; reads: number }[];
  load: { buffers: number[]; staging: number[]; uploads: UploadList[]; dispatches: DispatchList[] };
  /** The sizes of the buffers that each session keeps between its calls. */
  state?: number[];
  variants: Variant[];
}

/** Each format adds to the one before, so all of these play alike. */
export const FORMATS = [1, 2];
export const HEADER_WORDS = 16;
export const WORD_BYTES = 4;

export function toUpload([file, from, length, buffer, to]: UploadList): Upload {
  return { file, from, length, buffer, to };
}

export function toDispatch([kernel, buffers, args, workgroups, when]: DispatchList): Dispatch {
  return { kernel, buffers, args, workgroups, when };
}

export function evaluate(count: Count, dims: number[]): number {
  if (!Array.isArray(count)) return count;
  if (count.length == 1) return dims[count[0]];
  const left = evaluate(count[0], dims);
  const right = evaluate(count[2], dims);
  if (count[1] == "+") return left + right;
  if (count[1] == "*") return left * right;
  if (right == 0) return 0;
  return count[1] == "/" ? Math.ceil(left / right) : Math.floor(left / right);
}

export function shapeAt(port: Port, dims: number[]) {
  return port.shape.map((extent) => (Array.isArray(extent) ? extent[0] * dims[extent[1]] : extent));
}

export function elementCount(port: Port, dims: number[]) {
  return shapeAt(port, dims).reduce((count, length) => count * length, 1);
}

/** How many elements all the outputs of a call have. */
export function outputLength(plan: Plan, dims: number[]) {
  return plan.outputs.reduce((sum, output) => sum + elementCount(output, dims), 0);
}

/** Whether this one of the plan's files holds a kernel's WGSL. */
export function isShader(plan: Plan, file: number) {
  return plan.kernels.some((kernel) => kernel.file == file);
}

/** Otherwise the whole batch shares the tensor. */
export function hasBatch({ shape: [first] }: Port) {
  return Array.isArray(first) && first[1] == 0;
}

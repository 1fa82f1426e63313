// The plan format, which docs/plan-format.md specifies, and the sizes that a call gives it.

/** A fixed length, or a multiple of a dimension. */
export type Extent = number | [factor: number, dim: number];
export type Count = number | [dim: number] | [Count, "+" | "*" | "/" | "//", Count];
export type Role = "context" | "contextMask" | "options" | "optionsMask" | "slots";
export type Upload = [file: number, from: number, length: number, buffer: number, to: number];
export type Dispatch = [kernel: number, buffers: number[], args: number[], groups: Count[], when?: number];

export interface PlanFile {
  path: string;
  size: number;
  sha256: string;
}

export interface Port {
  name: string;
  shape: Extent[];
}

export interface Variant {
  name: string;
  features?: GPUFeatureName[];
  limits?: Record<string, number>;
  batch: Count;
  buffers: number[];
  dispatches: Dispatch[];
  submits?: Count;
  probe: { seed: number; dims: number[]; greatest?: number[]; samples: [index: number, value: number][] };
}

export interface Plan {
  format: number;
  options?: Record<string, unknown>;
  files: PlanFile[];
  dims: { name: string; max: number }[];
  inputs: (Port & { range: [least: number, greatest: number] })[];
  outputs: Port[];
  text?: Role[];
  /** The model's tokenizer, which the player never fetches. */
  tokenizer?: { file?: PlanFile };
  tolerance: number;
  kernels: { file: number; entry: string; reads: number }[];
  load: { buffers: number[]; staging: number[]; uploads: Upload[]; dispatches: Dispatch[] };
  variants: Variant[];
}

export const HEADER_WORDS = 16;

export const { min, max, ceil, abs, exp } = Math;
export const { isArray } = Array;

export const evaluate = (count: Count, dims: number[]): number => {
  if (!isArray(count)) return count;
  const [left, operator, right] = count.map((part) => evaluate(part as Count, dims)) as [number, unknown, number];
  if (!operator) return dims[left];
  if (operator == "+") return left + right;
  if (operator == "*") return left * right;
  return right && (operator == "/" ? ceil : Math.floor)(left / right);
};

export const shapeAt = (port: Port, dims: number[]) =>
  port.shape.map((extent) => (isArray(extent) ? extent[0] * dims[extent[1]] : extent));

export const elementCount = (port: Port, dims: number[]) =>
  shapeAt(port, dims).reduce((count, length) => count * length, 1);

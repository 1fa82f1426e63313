// From what a caller has to the words of a call.

import { badInput } from "./error.js";
import { elementCount, type Input, type Plan, shapeAt } from "./plan.js";

/** Elements in row-major order, as onnxruntime-web and Transformers.js hold them too. */
export interface Tensor<Data = ArrayLike<number | bigint | boolean>> {
  data: Data;
  dims: readonly number[];
}

/** What fills one input. */
export interface InputSource {
  /** The lengths that it wants for the input's last axes. */
  lengths: readonly number[];
  /** Gives a way to read each element, or fails if it does not fit the shape that the input gets. */
  fit(shape: number[], count: number): (index: number) => unknown;
}

export interface Call {
  dims: number[];
  /** The elements of each input. A float is held by its bits. */
  inputs: Int32Array[];
}

export function tensorSource(name: string, tensor?: Tensor): InputSource {
  if (!tensor) badInput(`${name} is missing`);
  const { data, dims } = tensor;
  return {
    lengths: dims,
    fit(shape, count) {
      if (shape.join() != dims.join() || data.length != count) {
        badInput(`${name} has ${data.length} elements as [${dims}], but must fit [${shape}]`);
      }
      return (index) => data[index];
    },
  };
}

/** Copies the elements, so that the caller may reuse its arrays at once. */
export function makeCall(plan: Plan, sources: InputSource[]): Call {
  const dims = smallestDims(plan, sources);
  const inputs = plan.inputs.map((input, index) =>
    toWords(input, dims, sources[index].fit(shapeAt(input, dims), elementCount(input, dims))),
  );
  return { dims, inputs };
}

/** The dimensions that hold every source, as far as the plan allows. */
function smallestDims(plan: Plan, sources: InputSource[]) {
  const dims = plan.dims.map(() => 1);
  for (const [index, { lengths }] of sources.entries()) {
    for (const [axis, length] of lengths.entries()) {
      const extent = plan.inputs[index].shape.at(axis - lengths.length);
      if (Array.isArray(extent)) {
        const [factor, dim] = extent;
        dims[dim] = Math.min(plan.dims[dim].max, Math.max(dims[dim], Math.ceil(length / factor)));
      }
    }
  }
  return dims;
}

/** Reads the elements in order, and checks each. */
export function toWords(input: Input, dims: number[], element: (index: number) => unknown) {
  const [least, greatest] = input.range;
  const isFloat = input.type == "f32";
  const words = new Int32Array(elementCount(input, dims));
  const elements = isFloat ? new Float32Array(words.buffer) : words;
  for (let index = 0; index < words.length; index++) {
    const value = Number(element(index));
    const isValid = value >= least && value <= greatest && (isFloat || Number.isInteger(value));
    if (!isValid) badInput(`${input.name} holds ${value}, which is not valid for it`);
    elements[index] = value;
  }
  return words;
}

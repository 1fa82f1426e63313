// What a back end gives a model, and how a call is answered with it.

import type { Call, Tensor } from "./inputs.js";
import { elementCount, hasBatch, type Plan, type Port, shapeAt } from "./plan.js";

/** What is freed with a model or a session. */
export type Owned = { destroy(): void }[];

/** What a back end keeps between the calls of one session. */
export type State = GPUBindGroup;

/** Answers one piece of a call. `consume` borrows the outputs, laid end to end. */
export type Execute = (call: Call, consume?: (result: Float32Array) => void, state?: State) => Promise<void>;

export interface Engine {
  /** The way to answer a call with these dimensions, and how much of its batch that takes at once. */
  prepare(dims: number[]): Promise<{ batch: number; execute: Execute }>;
  wake(): Promise<void>;
  /** Gives nothing for a plan that has no state. */
  createState(owned: Owned): Promise<State | undefined>;
}

export type Outputs = Record<string, Tensor<Float32Array>>;

export function free(owned: Owned) {
  for (const object of owned) object.destroy();
}

/** Answers a call in as many pieces as its batch needs. */
export async function answer(plan: Plan, engine: Engine, { dims, inputs }: Call, state?: State): Promise<Outputs> {
  const outputs: Outputs = {};
  for (const output of plan.outputs) {
    outputs[output.name] = { data: new Float32Array(elementCount(output, dims)), dims: shapeAt(output, dims) };
  }
  let done = 0;
  while (done < dims[0]) {
    const { batch, execute } = await engine.prepare(dims.with(0, dims[0] - done));
    const pieceDims = dims.with(0, batch);
    const startIn = (port: Port) => (hasBatch(port) ? elementCount(port, dims.with(0, done)) : 0);
    const pieces = plan.inputs.map((input, index) => cut(inputs[index], startIn(input), input, pieceDims));
    const keep = (result: Float32Array) => {
      let start = 0;
      for (const output of plan.outputs) {
        const piece = cut(result, start, output, pieceDims);
        outputs[output.name].data.set(piece, startIn(output));
        start += piece.length;
      }
    };
    await execute({ dims: pieceDims, inputs: pieces }, keep, state);
    done += batch;
  }
  return outputs;
}

function cut<Elements extends Int32Array | Float32Array>(all: Elements, start: number, port: Port, dims: number[]) {
  return all.subarray(start, start + elementCount(port, dims)) as Elements;
}

// What every back end shares: calls are checked, queued, and split if their batch is too large.

import { badInput, badPlan, fail } from "./error.js";
import { ceil, elementCount, isArray, max, min, type Plan, type Port, shapeAt } from "./plan.js";
import { type Choice, choice, type Options, textSource } from "./text.js";

/** Elements in row-major order, as onnxruntime-web and Transformers.js hold them too. */
export interface Tensor<Data = ArrayLike<number | bigint | boolean>> {
  data: Data;
  dims: readonly number[];
}

export interface Model {
  plan: Plan;
  /** Scores tensors by input name. The batch may have any size, whatever the ONNX file says. */
  run(inputs: Record<string, Tensor>): Promise<Record<string, Tensor<Float32Array>>>;
  /** Picks an option. Text that does not fit is an error, unless `truncate` is set. */
  choose(context: string, options: Options, settings?: { truncate?: boolean }): Promise<Choice>;
  /** Repeats the last call, so that a GPU that has idled is at full speed for the next. */
  wake(): Promise<void>;
  /** Frees the model. Calls that have not finished reject. */
  dispose(): void;
}

/** Answers one piece of a call. `consume` borrows the outputs, laid end to end. */
export type Execute = (dims: number[], inputs: Int32Array[], consume?: (result: Float32Array) => void) => Promise<void>;

/** Gives the way to answer a call with these dimensions, and how much of its batch that takes at once. */
export type Prepare = (dims: number[]) => Promise<[batch: number, execute: Execute]>;

export type Engine = [prepare: Prepare, wake: () => Promise<void>];

/** What a model frees when it is disposed, or fails to load. */
export type Owned = { destroy(): void }[];

/** Fills an input: the lengths that it wants for the last axes, and its elements if it fits the shape that it gets. */
export type Source = [
  lengths: readonly number[],
  fill: (shape: number[], count: number) => ((at: number) => unknown) | false | undefined,
];

export const free = (objects: Owned) => objects.map((object) => object.destroy());

export const serve = (plan: Plan, [prepare, wake]: Engine, owned: Owned): Model => {
  const { inputs, outputs } = plan;
  let pending: unknown;
  let disposed: boolean;

  const enqueue = <T>(work: () => Promise<T>) =>
    (pending = Promise.allSettled([pending])
      .then(work)
      .catch((error: unknown) => (disposed ? fail("disposed") : badPlan(error))));

  /** Copies the inputs before it returns, so that the caller may reuse its arrays at once. */
  const call = (sources: Source[]) => {
    const dims = plan.dims.map(() => 1);
    sources.map(([lengths], index) =>
      lengths.map((length, axis) => {
        const extent = inputs[index].shape.at(axis - lengths.length);
        if (isArray(extent)) {
          const [factor, dim] = extent;
          dims[dim] = min(plan.dims[dim].max, max(dims[dim], ceil(length / factor)));
        }
      }),
    );
    const given = inputs.map((input, index) => {
      const { name, range } = input;
      const ids = new Int32Array(elementCount(input, dims));
      const shape = shapeAt(input, dims);
      const element = sources[index][1](shape, ids.length) || badInput(`${name} must fit [${shape}]`);
      for (let at = 0; at < ids.length; at++) {
        const id = (ids[at] = Number(element(at)));
        if (id != ids[at] || id < range[0] || id > range[1]) badInput(`${name} has ${id}`);
      }
      return ids;
    });

    return enqueue(async () => {
      const tensors: Record<string, Tensor<Float32Array>> = {};
      const answers = outputs.map(
        (output) =>
          (tensors[output.name] = { data: new Float32Array(elementCount(output, dims)), dims: shapeAt(output, dims) })
            .data,
      );
      for (let done = 0; done < dims[0];) {
        const [batch, execute] = await prepare(dims.with(0, dims[0] - done));
        const piece = dims.with(0, batch);
        // A tensor without a batch axis has one length at any batch, so each piece gets all of it.
        const cut = <T extends Int32Array | Float32Array>(ports: Port[], arrays: T[]) =>
          arrays.map((array, index) => {
            const start = elementCount(ports[index], dims.with(0, done)) % array.length;
            return array.subarray(start, start + elementCount(ports[index], piece)) as T;
          });
        let end = 0;
        await execute(piece, cut(inputs, given), (result) =>
          cut(outputs, answers).map((answer) => answer.set(result.subarray(end, (end += answer.length)))),
        );
        done += batch;
      }
      return tensors;
    });
  };

  return {
    plan,
    run: async (tensors) =>
      call(
        inputs.map(({ name }) => {
          const { data, dims } = tensors[name] ?? badInput(name);
          return [dims, (shape, count) => `${shape}` == `${dims}` && data.length == count && ((at) => data[at])];
        }),
      ),
    async choose(context, options, settings) {
      const sources = (plan.text ?? badInput("text")).map((role) =>
        textSource(role, context, options, settings?.truncate),
      );
      return choice(options, (await call(sources))[outputs[0].name].data);
    },
    wake: () => enqueue(wake),
    dispose() {
      disposed = true;
      free(owned);
    },
  };
};

// What a caller holds. Its calls are checked at once, and answered one after another.

import { answer, type Engine, free, type Outputs, type Owned, type State } from "./engine.js";
import { badInput, badPlan, fail, LOAD_AGAIN } from "./error.js";
import { makeCall, type Tensor, tensorSource } from "./inputs.js";
import type { Plan } from "./plan.js";
import { type Choice, type Options, textSource, toChoice } from "./text.js";

export interface Session {
  /** Scores tensors by input name. The batch may have any size, whatever the ONNX file says. */
  run(inputs: Record<string, Tensor>): Promise<Outputs>;
  /** Frees what it holds. Calls that have not finished reject. */
  dispose(): void;
}

export interface Model extends Session {
  plan: Plan;
  /** Picks an option. Text that does not fit is an error, unless `truncate` is set. */
  choose(context: string, options: Options, settings?: { truncate?: boolean }): Promise<Choice>;
  /** Repeats the last call, so that a GPU that has idled is at full speed for the next. */
  wake(): Promise<void>;
  /** Starts a line of calls that share the plan's state. Any other call starts from zeros. */
  session(): Promise<Session>;
}

export function serve(plan: Plan, engine: Engine, owned: Owned): Model {
  const disposed = new WeakSet<Owned>();
  let queue: Promise<unknown> = Promise.resolve();

  /** `owner` is what the work uses: the model's own things, or a session's. */
  function enqueue<Result>(work: () => Promise<Result>, owner = owned) {
    function refuseIfDisposed() {
      if (disposed.has(owned)) fail("disposed", "the model is disposed", LOAD_AGAIN);
      if (disposed.has(owner)) fail("disposed", "the session is disposed", "start a new session");
    }
    const result = queue.then(refuseIfDisposed).then(work).catch(badPlan).finally(refuseIfDisposed);
    queue = Promise.allSettled([result]);
    return result;
  }

  function toSession(owner: Owned, state?: State): Session {
    return {
      async run(tensors) {
        const sources = plan.inputs.map(({ name }) => tensorSource(name, tensors[name]));
        const call = makeCall(plan, sources);
        return enqueue(() => answer(plan, engine, call, state), owner);
      },
      dispose() {
        disposed.add(owner);
        free(owner);
      },
    };
  }

  return {
    ...toSession(owned),
    plan,
    async choose(context, options, settings) {
      if (!plan.text) badInput("the model does not score options", "call run");
      const sources = plan.text.map((role) => textSource(role, context, options, settings?.truncate));
      const call = makeCall(plan, sources);
      const outputs = await enqueue(() => answer(plan, engine, call));
      return toChoice(options, outputs[plan.outputs[0].name].data);
    },
    wake: () => enqueue(() => engine.wake()),
    async session() {
      const owner: Owned = [];
      owned.push({ destroy: () => free(owner) });
      return toSession(owner, await enqueue(() => engine.createState(owner)));
    },
  };
}

// One model in one instance of the module, behind methods that hide its memory. See web/cpu/src/lib.rs.

import { join, totalLength } from "../arrays.js";
import { badPlan, fail } from "../error.js";
import { type Bytes, decode } from "../files.js";
import type { Call } from "../inputs.js";
import { HEADER_WORDS, WORD_BYTES } from "../plan.js";

interface Exports {
  memory: WebAssembly.Memory;
  exchange(bytes: number): number;
  open(length: number): void;
  load(): number;
  piece(): number;
  work(): number;
  start(): void;
  advance(): number;
  result(): number;
}

/** Memory may grow in any call, so no view of it is kept. An instance is dead once a method has thrown. */
export class Instance {
  #exports!: Exports;
  /** By their place in `plan.files`, until the last layer is loaded. */
  #files: (Bytes | undefined)[] = [];

  static async create(module: WebAssembly.Module) {
    const instance = new Instance();
    const host = { read: instance.#read.bind(instance), fail: instance.#fail.bind(instance) };
    const { exports } = await WebAssembly.instantiate(module, { host }).catch(outOfMemory);
    instance.#exports = exports as unknown as Exports;
    return instance;
  }

  open(layers: Bytes, files: (Bytes | undefined)[]) {
    this.#files = files;
    this.#call((exports) => {
      this.#bytes(exports.exchange(layers.length), layers.length).set(layers);
      exports.open(layers.length);
    });
  }

  /** Prepares one more layer, and says whether more remain. */
  load() {
    const hasMore = this.#call((exports) => exports.load()) == 1;
    if (!hasMore) this.#files = [];
    return hasMore;
  }

  /** How many cases of a batch to run at once. */
  piece(dims: number[]) {
    return this.#callWith([dims], (exports) => exports.piece()) >>> 0;
  }

  /** About how many multiplications a call takes. */
  work(dims: number[]) {
    return this.#callWith([dims], (exports) => exports.work());
  }

  start({ dims, inputs }: Call) {
    const header = new Int32Array(HEADER_WORDS);
    header.set(dims);
    this.#callWith([header, ...inputs], (exports) => exports.start());
  }

  /** Does a little of the call, and says whether more remains. */
  advance() {
    return this.#call((exports) => exports.advance()) == 1;
  }

  /** The outputs, end to end, until the next method is called. */
  result(length: number) {
    const address = this.#call((exports) => exports.result());
    return new Float32Array(this.#exports.memory.buffer, address >>> 0, length);
  }

  /** Lays words end to end in the exchange buffer first. */
  #callWith<Result>(parts: ArrayLike<number>[], use: (exports: Exports) => Result) {
    return this.#call((exports) => {
      const address = exports.exchange(WORD_BYTES * totalLength(parts));
      join(parts, new Int32Array(exports.memory.buffer, address >>> 0));
      return use(exports);
    });
  }

  #call<Result>(use: (exports: Exports) => Result) {
    try {
      return use(this.#exports);
    } catch (error) {
      if (error instanceof WebAssembly.RuntimeError) outOfMemory();
      throw error;
    }
  }

  #bytes(address: number, length: number) {
    return new Uint8Array(this.#exports.memory.buffer, address >>> 0, length >>> 0);
  }

  #read(file: number, offset: number, length: number, address: number) {
    const [from, count] = [offset >>> 0, length >>> 0];
    const source = this.#files[file];
    if (!source || from + count > source.length) return 0;
    this.#bytes(address, count).set(source.subarray(from, from + count));
    return 1;
  }

  #fail(address: number, length: number) {
    badPlan(decode(this.#bytes(address, length)));
  }
}

function outOfMemory(): never {
  fail("out-of-memory", "WebAssembly has no room for the model", "run `oneplan quantize`, or pass shorter inputs");
}

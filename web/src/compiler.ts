// The compiler, built to WebAssembly: from ONNX bytes to a plan, or straight to answers.

import { fail } from "./error.js";
import { type LoadOptions, load, type Model, OneplanError } from "./index.js";

/** The flags of `oneplan compile`, and where its files come from. */
export interface CompileOptions {
  /** The ONNX file's name, which the plan records. */
  name?: string;
  /** The files of external data, by the names that the model gives them. */
  externalData?: Record<string, Uint8Array>;
  /** The greatest size of each named dimension. */
  bounds?: Record<string, number>;
  precision?: "f32" | "f16";
  pool?: "mean" | "first";
  normalize?: boolean;
  /** The compiler's module, by default fetched from beside this file. */
  wasm?: BufferSource;
}

export interface Layer {
  /** The pattern that recognised it. */
  pattern: string;
  /** The layers that it reads. */
  reads: number[];
  rows: string;
  width: number;
  /** How many ONNX nodes are behind it. */
  nodes: number;
}

export interface Compiled {
  /** The bytes of the `.plan.json` file. */
  plan: Uint8Array;
  /** Each file that compiling made, by name, the plan among them. */
  files: Map<string, Uint8Array>;
  layers: Layer[];
  notes: string[];
}

/** See web/compiler/src/lib.rs. */
interface Exports {
  memory: WebAssembly.Memory;
  push(length: number): number;
  compile(): void;
  address(index: number): number;
  length(index: number): number;
}

type Reply = { error: string; refused: boolean } | { files: string[]; layers: Layer[]; notes: string[] };

const DEFAULT_NAME = "model.onnx";
let cached: WebAssembly.Module | undefined;

async function defaultModule() {
  const url = new URL("./compiler.wasm", import.meta.url);
  try {
    cached ??= await WebAssembly.compile(await (await fetch(url)).arrayBuffer());
    return cached;
  } catch (error) {
    fail("download", `${url.href}: ${String(error)}`, "serve compiler.wasm beside compiler.js, or pass `wasm`");
  }
}

/** Gives the plan that the CLI would write, or its refusal. It blocks its thread, so a page may prefer a Worker. */
export async function compile(onnx: Uint8Array, options: CompileOptions = {}): Promise<Compiled> {
  const { name = DEFAULT_NAME, externalData = {}, wasm, bounds, precision, pool, normalize } = options;
  const module = wasm ? await WebAssembly.compile(wasm) : await defaultModule();
  // An instance never gives memory back, so each model gets its own.
  const compiler = (await WebAssembly.instantiate(module)).exports as unknown as Exports;
  const view = (address: number, length: number) => new Uint8Array(compiler.memory.buffer, address >>> 0, length >>> 0);
  const buffer = (index: number) => view(compiler.address(index), compiler.length(index)).slice();

  const request = { files: [name, ...Object.keys(externalData)], options: { bounds, precision, pool, normalize } };
  try {
    for (const bytes of [new TextEncoder().encode(JSON.stringify(request)), onnx, ...Object.values(externalData)]) {
      view(compiler.push(bytes.length), bytes.length).set(bytes);
    }
    compiler.compile();
  } catch (error) {
    fail("unsupported-model", `the compiler stopped, most likely out of memory (${String(error)})`, "use the CLI");
  }

  const reply = JSON.parse(new TextDecoder().decode(buffer(0))) as Reply;
  if ("error" in reply) throw new OneplanError(reply.refused ? "unsupported-model" : "unreadable-model", reply.error);
  const files = reply.files.map((file, index) => [file, buffer(index + 1)] as const);
  return { plan: files.at(-1)![1], files: new Map(files), layers: reply.layers, notes: reply.notes };
}

/** Compiles a model and loads its plan. */
export async function fromOnnx(onnx: Uint8Array, options: CompileOptions & LoadOptions = {}): Promise<Model> {
  const { plan, files } = await compile(onnx, options);
  const all = new Map([...Object.entries(options.externalData ?? {}), [options.name ?? DEFAULT_NAME, onnx], ...files]);
  return load(plan, { ...options, read: (path) => all.get(path)! });
}

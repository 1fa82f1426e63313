// The rival: the same ONNX file in ONNX Runtime Web, on WebAssembly.

import type * as Ort from "onnxruntime-web";
import type { Bytes, Catalog } from "../shared/catalog.js";
import type { Question } from "../shared/game.js";
import { importScript } from "../shared/scripts.js";

type Input = Catalog["inputs"][number];

const SESSION: Ort.InferenceSession.SessionOptions = {
  executionProviders: ["wasm"],
  extra: {
    session: {
      // By default it fuses DequantizeLinear and MatMul into a kernel that rounds activations to 8 bits.
      qdq_matmulnbits_accuracy_level: "1",
      // Lets it decode weights once, at load, instead of on every run.
      disable_quant_qdq: "1",
    },
  },
};

/** An input's elements, as docs/plan-format.md defines them for its role. The game's text is ASCII. */
function encode({ role, dims }: Input, { context, options }: Question) {
  const width = dims.at(-1)!;
  const row = <T>(at: (index: number) => T) => Array.from({ length: width }, (_, index) => at(index));
  if (role == "slots") return row((slot) => Number(options[slot] != null));
  const texts = role.startsWith("context") ? [context] : options.map((option) => option ?? "");
  const ids = texts.flatMap((text) => row((index) => (index < text.length ? text.charCodeAt(index) + 1 : 0)));
  return role.endsWith("Mask") ? ids.map(Math.sign) : ids;
}

export async function startOrt(script: Bytes, wasm: Bytes, onnx: Bytes, inputs: Input[]) {
  const ort = await importScript<typeof Ort>(script);
  ort.env.wasm.wasmBinary = wasm;
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(onnx, SESSION);

  function toTensor(input: Input, question: Question) {
    const declared = session.inputMetadata.find(({ name }) => name == input.name);
    const { type } = declared as Ort.InferenceSession.TensorValueMetadata;
    const elements = encode(input, question);
    // The constructor takes a plain array for any integer type, though not for booleans.
    return new ort.Tensor(type, type == "bool" ? Uint8Array.from(elements) : elements, input.dims);
  }

  return async (question: Question) => {
    const outputs = await session.run(Object.fromEntries(inputs.map((one) => [one.name, toTensor(one, question)])));
    const logits = outputs[session.outputNames[0]].data as Float32Array;
    const open = question.options.map((option, slot) => (option == null ? -Infinity : logits[slot]));
    return open.indexOf(Math.max(...open));
  };
}

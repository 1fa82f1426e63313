// An engine that runs a plan's ONNX file in onnxruntime-web, on WebAssembly.

import type { InferenceSession, Tensor } from "onnxruntime-web";
import type { Engine, Execute, Owned } from "./engine.js";
import { fail, LOAD_AGAIN } from "./error.js";
import type { Bundle } from "./files.js";
import { elementCount, hasBatch, shapeAt } from "./plan.js";

const SESSION: InferenceSession.SessionOptions = {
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

/** Its constructor takes a plain array for any integer type, though not for booleans. */
const elements = (type: Tensor.Type, ids: Int32Array) => (type == "bool" ? Uint8Array.from(ids) : Array.from(ids));

function widenHalf(bits: number) {
  const [exponent, fraction] = [(bits >> 10) & 31, (bits & 1023) / 1024];
  const finite = exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14;
  return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NaN : Infinity);
}

/** Half-precision outputs arrive as bits where there is no `Float16Array`. */
const floats = ({ data }: Tensor) =>
  data instanceof Uint16Array ? Float32Array.from(data, widenHalf) : (data as Float32Array);

/** Apart from the engine, whose closures would keep the files alive. */
async function createSession({ plan, fetchFiles }: Bundle) {
  const unavailable = (error: unknown) =>
    fail("no-fallback", String(error), "install onnxruntime-web, and serve its files");
  const [ort, ...files] = await Promise.all([import("onnxruntime-web/wasm").catch(unavailable), ...fetchFiles()]);
  const externalData = plan.files.map(({ path }, index) => ({ path, data: files[index] })).slice(1);
  return { ort, session: await ort.InferenceSession.create(files[0], { ...SESSION, externalData }).catch(unavailable) };
}

export async function startOrt(bundle: Bundle, _: unknown, owned: Owned): Promise<Engine> {
  const { plan } = bundle;
  if (plan.options?.pool || plan.options?.normalize) {
    fail("no-fallback", "the plan pools or normalises, and its ONNX file does not", "compile it without those options");
  }
  if (plan.state || plan.inputs.some(({ type }) => type == "f32")) {
    fail("no-fallback", "the plan has state or float inputs", "use a browser with WebGPU");
  }
  const { ort, session } = await createSession(bundle);

  let running: Promise<unknown> = Promise.resolve();
  let released = false;
  owned.push({
    destroy() {
      if (!released) void Promise.allSettled([running]).then(() => session.release());
      released = true;
    },
  });

  const declared = plan.inputs.map(
    ({ name }) => session.inputMetadata.find((input) => input.name == name) as InferenceSession.TensorValueMetadata,
  );
  const fixesBatch = plan.inputs.some((input, index) => hasBatch(input) && typeof declared[index].shape[0] == "number");

  const execute: Execute = async ({ dims, inputs }, consume) => {
    if (released) fail("disposed", "the model is disposed", LOAD_AGAIN);
    const feeds = plan.inputs.map((input, index) => {
      const { type } = declared[index];
      return [input.name, new ort.Tensor(type, elements(type, inputs[index]), shapeAt(input, dims))] as const;
    });
    const outputs = session.run(Object.fromEntries(feeds));
    running = outputs;
    const tensors = await outputs;
    const result = new Float32Array(plan.outputs.reduce((sum, output) => sum + elementCount(output, dims), 0));
    let end = 0;
    for (const output of plan.outputs) {
      result.set(floats(tensors[output.name]), end);
      end += elementCount(output, dims);
    }
    consume?.(result);
  };
  return {
    prepare: ([batch]) => Promise.resolve({ batch: fixesBatch ? 1 : batch, execute }),
    wake: () => Promise.resolve(),
    createState: () => Promise.resolve(undefined),
  };
}

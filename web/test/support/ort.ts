// ONNX Runtime Web in a page, as the oracle for files that have no stored answers.

import type * as Ort from "onnxruntime-web";
import type { Page } from "playwright-core";
import type { Tensors } from "./models.js";

/** The model must give f32 outputs. */
export function playOnOrt(page: Page, model: string, inputs: Tensors): Promise<Tensors> {
  return page.evaluate(
    async ({ model, inputs }) => {
      const ort = await import("onnxruntime-web/wasm");
      // By default it fuses DequantizeLinear and MatMul into a kernel that rounds activations to 8 bits.
      const extra = { session: { qdq_matmulnbits_accuracy_level: "1", disable_quant_qdq: "1" } };
      const session = await ort.InferenceSession.create(model, { executionProviders: ["wasm"], extra });
      const feeds = (session.inputMetadata as Ort.InferenceSession.TensorValueMetadata[]).map(({ name, type }) => {
        const elements = Array.from(inputs[name].data, Number);
        return [
          name,
          new ort.Tensor(type, type == "bool" ? Uint8Array.from(elements) : elements, inputs[name].dims),
        ] as const;
      });
      const outputs = Object.entries(await session.run(Object.fromEntries(feeds)));
      await session.release();
      return Object.fromEntries(outputs.map(([name, { data, dims }]) => [name, { data: data as Float32Array, dims }]));
    },
    { model, inputs },
  );
}

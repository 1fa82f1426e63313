// Drives ONNX Runtime Web's browser build under Node, on Dawn or on one WebAssembly thread.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import type * as Ort from "onnxruntime-web";
import type { Answer } from "./measure.js";

const BUILDS: Record<string, { script: string; wasm: string; provider: string }> = {
  wasm: { script: "ort.wasm.bundle.min.mjs", wasm: "ort-wasm-simd-threaded.wasm", provider: "wasm" },
  webgpu: { script: "ort.webgpu.bundle.min.mjs", wasm: "ort-wasm-simd-threaded.asyncify.wasm", provider: "webgpu" },
  // Its older WebGPU back end, which is written in JavaScript.
  jsep: { script: "ort.bundle.min.mjs", wasm: "ort-wasm-simd-threaded.jsep.wasm", provider: "webgpu" },
};

/** Dawn for Node refuses views of shared memory, which the WebAssembly heap is. */
function copySharedWrites() {
  const write = Reflect.get(GPUQueue.prototype, "writeBuffer");
  GPUQueue.prototype.writeBuffer = function (buffer, to, data, from = 0, length) {
    const view = ArrayBuffer.isView(data) ? (data as Uint8Array) : new Uint8Array(data);
    return write.call(this, buffer, to, view.slice(from, length == null ? undefined : from + length));
  };
}

async function importOrt(backend: string) {
  const { script, wasm, provider } = BUILDS[backend];
  const folder = dirname(createRequire(import.meta.url).resolve("onnxruntime-web"));
  const ort = (await import(pathToFileURL(join(folder, script)).href)) as typeof Ort;
  Object.assign(ort.env.wasm, { numThreads: 1, wasmBinary: readFileSync(join(folder, wasm)) });
  ort.env.logLevel = "error";
  if (provider == "webgpu") copySharedWrites();
  return ort;
}

/** Reads the engine's code, and gives a function that starts it on a model as it was exported. */
export async function prepareOrt(backend: string) {
  const [ort, { provider }] = [await importOrt(backend), BUILDS[backend]];
  return async (model: Uint8Array): Promise<Answer> => {
    const session = await ort.InferenceSession.create(model, { executionProviders: [provider], logSeverityLevel: 3 });
    return async (inputs) => {
      const feeds = session.inputMetadata.map((input) => {
        const { data, dims } = inputs[input.name];
        const type = input.isTensor ? input.type : "int32";
        const elements =
          type == "int64" ? BigInt64Array.from(data, BigInt) : type == "bool" ? Uint8Array.from(data) : data;
        return [input.name, new ort.Tensor(type, elements, dims)] as const;
      });
      return (await session.run(Object.fromEntries(feeds)))[session.outputNames[0]].data as Float32Array;
    };
  };
}

/**
 * The same at its best, on a file from scripts/tools/tune_bert.py: the graph is captured and replayed, unvalidated,
 * between buffers that stay on the GPU. A call uploads the inputs and reads the output back, as ours does.
 */
export async function prepareTunedOrt() {
  const ort = await importOrt("webgpu");
  return async (model: Uint8Array): Promise<Answer> => {
    const session = await ort.InferenceSession.create(model, {
      executionProviders: [{ name: "webgpu", validationMode: "disabled" }],
      enableGraphCapture: true,
      preferredOutputLocation: "gpu-buffer",
      logSeverityLevel: 3,
    });
    const device = await ort.env.webgpu.device;
    const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    const shapeOf = (port: Ort.InferenceSession.ValueMetadata) => (port.isTensor ? (port.shape as number[]) : []);
    const bufferFor = (shape: number[], usage: number) =>
      device.createBuffer({ size: shape.reduce((bytes, length) => bytes * length, 4), usage });
    const feeds = session.inputMetadata.map((input) => {
      const buffer = bufferFor(shapeOf(input), STORAGE | COPY_SRC | COPY_DST);
      return [input.name, ort.Tensor.fromGpuBuffer(buffer, { dataType: "int32", dims: shapeOf(input) })] as const;
    });
    const readback = bufferFor(shapeOf(session.outputMetadata[0]), MAP_READ | COPY_DST);

    return async (inputs) => {
      for (const [name, tensor] of feeds) device.queue.writeBuffer(tensor.gpuBuffer, 0, inputs[name].data);
      const output = (await session.run(Object.fromEntries(feeds)))[session.outputNames[0]];
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(output.gpuBuffer, 0, readback, 0, readback.size);
      device.queue.submit([encoder.finish()]);
      await readback.mapAsync(GPUMapMode.READ);
      const result = new Float32Array(readback.getMappedRange().slice(0));
      readback.unmap();
      return result;
    };
  };
}

// The engines that are compared, and the files that each one runs from.

import type { Asset } from "../shared/catalog.js";

export type EngineId = "gpu" | "cpu" | "ort" | "solver";

export interface Engine {
  /** Also the class that sets its colour. */
  id: EngineId;
  name: string;
  code: Asset[];
  model: Asset[];
}

const { onnx, plan, kernels, layers, gpuPlayer, player, ortScript, ortWasm, solver } = CATALOG;

export const SOLVER: Engine = { id: "solver", name: "Exact solver", code: [solver], model: [] };

export const MODEL_ENGINES: Engine[] = [
  { id: "gpu", name: "oneplan, GPU", code: [gpuPlayer, plan, ...kernels], model: [onnx] },
  { id: "cpu", name: "oneplan, CPU", code: [player, plan, layers], model: [onnx] },
  { id: "ort", name: "ONNX Runtime Web", code: [ortScript, ortWasm], model: [onnx] },
];

export const ENGINES = [...MODEL_ENGINES, SOLVER];

export const filesOf = ({ code, model }: Engine) => [...code, ...model];

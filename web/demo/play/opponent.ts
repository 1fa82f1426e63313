// Loads the model, and shows what runs it.

import type * as Oneplan from "oneplan";
import { gzippedSize } from "../shared/catalog.js";
import { byId } from "../shared/dom.js";
import { download } from "../shared/download.js";
import { explain } from "../shared/failure.js";
import { allowSoftware, say, showDownload } from "../shared/page.js";
import { importScript } from "../shared/scripts.js";
import { spellSize } from "../shared/spell.js";

export interface Opponent {
  model: Oneplan.Model;
  /** Shows the back end as it is now, since a lost GPU hands over to the CPU. */
  drawBackend: () => void;
}

const { player, plan, onnx, layers, kernels } = CATALOG;

function drawBackend({ backend, reason }: Oneplan.Model, isSettled: boolean) {
  const isOnGpu = isSettled && backend == "webgpu";
  byId("backend").textContent = isOnGpu ? "GPU (WebGPU)" : "CPU (WebAssembly)";
  byId("reason").textContent = reason ? whyNotGpu(reason) : isSettled ? "" : "The GPU is getting ready.";
  byId("model").textContent = spellSize(onnx.size);
  const code = [player, plan, layers, ...(isOnGpu ? kernels : [])];
  byId("code").textContent = `${spellSize(gzippedSize(code))} gzipped`;
}

function whyNotGpu(reason: Oneplan.OneplanError) {
  const { sentence, detail } = explain(reason);
  return detail ? "The GPU could not run the model." : sentence;
}

/** The model lasts until the signal is aborted. */
export async function loadOpponent(signal: AbortSignal): Promise<Opponent> {
  say("Downloading the model…");
  const files = await download([player, plan, onnx, layers, ...(navigator.gpu ? kernels : [])], signal, showDownload);

  say("Starting the model…");
  const { load } = await importScript<typeof Oneplan>(files.get(player.name)!);
  const model = await load(files.get(plan.name)!, { read: (path) => files.get(path)!, signal, allowSoftware });
  signal.addEventListener("abort", () => model.dispose());

  let isSettled = false;
  void model.settled.then(() => {
    isSettled = true;
    if (!signal.aborted) drawBackend(model, isSettled);
  });
  return { model, drawBackend: () => drawBackend(model, isSettled) };
}

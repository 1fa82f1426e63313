// The page Your model. Any new file or bound clears the verdict, so that the one on show is always the last one's.

import { byId } from "../shared/dom.js";
import { download, type Files } from "../shared/download.js";
import { openPage, say, showDownload, startTask } from "../shared/page.js";
import { inWorker } from "../shared/scripts.js";
import { BOUNDS_SYNTAX, parseBounds } from "./bounds.js";
import { baseName, type Given, onFiles, toGiven } from "./intake.js";
import { clearVerdict, showObjection, showVerdict } from "./verdict.js";
import type { Job, Verdict } from "./worker.js";

const { onnx, compiler, compileWorker } = CATALOG;
const boundsField = byId<HTMLInputElement>("bounds");
const modelField = byId<HTMLSelectElement>("models");

let compilerFiles: Files | undefined;
let given: Given[] = [];
let models: Given[] = [];
/** The files of external data that the chosen model names. */
let locations: string[] = [];

const isOnnx = ({ path }: Given) => /\.onnx$/i.test(path);

/** One model's bounds and data must never reach the next, even if it has the same name. */
function forgetModel() {
  boundsField.value = "";
  locations = [];
}

function replaceFiles(files: Given[]) {
  forgetModel();
  given = files;
  // A file on its own may be a model by another name. If it is not, the compiler says what it is.
  models = files.length == 1 ? files : files.filter(isOnnx).sort((a, b) => a.path.localeCompare(b.path));
  modelField.replaceChildren(...models.map(({ path }) => new Option(path)));
  byId("several").hidden = models.length < 2;
}

/** Data for the model on show is added to it. Anything else starts afresh. */
function takeFiles(files: Given[]) {
  const names = locations.map(baseName);
  const isItsData = !files.some(isOnnx) && files.some(({ path }) => names.includes(baseName(path)));
  if (isItsData) given = [...given, ...files];
  else replaceFiles(files);
}

async function judge(signal: AbortSignal) {
  const model = models[modelField.selectedIndex];
  const bounds = parseBounds(boundsField.value);
  boundsField.ariaInvalid = String(!bounds);
  say("");
  if (!model) return showObjection("No ONNX file was found", "Choose a .onnx file, or a folder that holds one.");
  if (!bounds) return showObjection(`The bounds for ${model.path} are not valid`, BOUNDS_SYNTAX);

  say("Downloading the compiler…");
  compilerFiles ??= await download([compileWorker, compiler], signal, showDownload);
  const [script, wasm] = [compilerFiles.get(compileWorker.name)!, compilerFiles.get(compiler.name)!];
  say(`Compiling ${model.path}…`);
  const job = { wasm, model, given, bounds };
  const verdict = await inWorker<Job, Verdict>(script, job, signal);
  locations = verdict.locations;
  say("");
  const notes = models.length > 1 ? [`You gave ${models.length} models. Choose another under Model.`] : [];
  showVerdict(job, verdict, notes);
}

/** Judges the chosen model, once `prepare` has chosen it. */
function startJudging(prepare?: (signal: AbortSignal) => Promise<void>) {
  startTask(async (signal) => {
    clearVerdict();
    if (prepare) {
      // Until the new files are known, the controls are those of the old.
      byId("controls").hidden = true;
      await prepare(signal);
      byId("controls").hidden = models.length == 0;
    }
    await judge(signal);
  });
}

onFiles((listing) =>
  startJudging(async (signal) => {
    const files = await listing;
    signal.throwIfAborted();
    takeFiles(files);
  }),
);
byId("example").addEventListener("click", () =>
  startJudging(async (signal) => {
    say("Downloading the model…");
    const files = await download([onnx], signal, showDownload);
    replaceFiles([toGiven(new File([files.get(onnx.name)!], onnx.name))]);
  }),
);
modelField.addEventListener("change", () => {
  forgetModel();
  startJudging();
});
byId("controls").addEventListener("submit", (event) => {
  event.preventDefault();
  startJudging();
});
openPage();

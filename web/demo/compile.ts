// The page that compiles a visitor's own model.

import type { Compiled } from "oneplan/compiler";
import type { Job, Verdict } from "./compile.worker.js";
import { assetUrl, byId, element, fetchManifest, fillTable, messageOf, spellSize, spellTime } from "./page.js";

const picker = byId<HTMLInputElement>("files");
const boundsField = byId<HTMLInputElement>("bounds");
let files: File[] = [];
let worker: Worker | undefined;
let lastName: string | undefined;

function showVerdict(className: string, heading: string, ...details: string[]) {
  const verdict = Object.assign(byId("verdict"), { hidden: false, className: `card ${className}` });
  verdict.replaceChildren(element("h2", {}, heading), ...details.map((detail) => element("p", {}, detail)));
  byId("result").hidden = className != "supported";
}

function showPlan({ plan, files, layers }: Compiled) {
  const rows = layers.map(({ pattern, reads, rows, width, nodes }, index) => {
    const texts = [index, pattern, reads.join(" "), `${rows} × ${width}`, nodes].map(String);
    return element("tr", {}, ...texts.map((text) => element("td", {}, text)));
  });
  fillTable(byId("layers"), ["Layer", "Pattern", "Reads", "Shape", "Nodes"], rows);
  byId("plan").textContent = new TextDecoder().decode(plan);
  for (const link of byId("downloads").querySelectorAll("a")) URL.revokeObjectURL(link.href);
  const links = [...files].map(([name, bytes]) => {
    const href = URL.createObjectURL(new Blob([bytes as BlobPart], { type: "application/octet-stream" }));
    return element("a", { href, download: name }, `${name} (${spellSize(bytes.length)})`);
  });
  byId("downloads").replaceChildren(...links);
}

function show(name: string, verdict: Verdict) {
  if ("error" in verdict)
    return showVerdict("refused", `${name} ${verdict.refused ? "is refused" : "cannot be read"}`, verdict.error);
  const { layers, notes } = verdict.compiled;
  const summary = `${layers.length} layers, checked against the original nodes and compiled in ${spellTime(verdict.ms)}.`;
  showPlan(verdict.compiled);
  showVerdict("supported", `${name} compiles`, summary, ...notes);
}

function compileFiles() {
  if (!files.length) return;
  const model = files.find(({ name }) => /\.onnx$/i.test(name)) ?? files[0];
  // Another model has other axes, and a bound that names none of them is an error.
  if (lastName && lastName != model.name) boundsField.value = "";
  lastName = model.name;
  if (!boundsField.reportValidity()) return;
  const pairs = [...boundsField.value.matchAll(/([^=,]+)=\s*(\d+)/g)].map(
    ([, name, bound]) => [name.trim(), Number(bound)] as const,
  );
  showVerdict("", `Compiling ${model.name}…`);
  worker?.terminate();
  worker = new Worker(new URL("compile.worker.ts", import.meta.url), { type: "module" });
  worker.onmessage = ({ data }: MessageEvent<Verdict>) => show(model.name, data);
  worker.onerror = () => showVerdict("refused", "The compiler could not start");
  worker.postMessage({
    model,
    others: files.filter((file) => file != model),
    bounds: Object.fromEntries(pairs),
  } satisfies Job);
}

async function compileExample() {
  const { onnx } = await fetchManifest();
  files = [new File([await (await fetch(assetUrl(onnx))).blob()], onnx)];
  compileFiles();
}

picker.addEventListener("change", () => {
  files = [...(picker.files ?? [])];
  // So that choosing the same file again, after exporting it anew, counts as a change.
  picker.value = "";
  compileFiles();
});
boundsField.addEventListener("change", compileFiles);
byId("controls").addEventListener("submit", (event) => event.preventDefault());
byId("example").addEventListener("click", () => {
  compileExample().catch((error) => showVerdict("refused", "The example could not be fetched", messageOf(error)));
});

// Shows a verdict, and under a good one the layers and the plan.

import type { Compiled } from "oneplan/compiler";
import { byId, element, fillTable } from "../shared/dom.js";
import { spellSize, spellTime } from "../shared/spell.js";
import { folderOf } from "./intake.js";
import { withPageRemedy } from "./remedies.js";
import type { Job, Verdict } from "./worker.js";

export function clearVerdict() {
  byId("verdict").replaceChildren();
  byId("result").hidden = true;
  for (const link of byId("downloads").querySelectorAll("a")) URL.revokeObjectURL(link.href);
}

function showCard(tone: "supported" | "refused", heading: string, details: string[]) {
  const paragraphs = details.map((detail) => element("p", {}, detail));
  byId("verdict").replaceChildren(element("div", { class: `card ${tone}` }, element("h2", {}, heading), ...paragraphs));
  byId("verdict").scrollIntoView({ block: "nearest" });
}

export const showObjection = (heading: string, ...details: string[]) => showCard("refused", heading, details);

function showPlan({ plan, files, layers }: Compiled) {
  const rows = layers.map(({ pattern, reads, rows, width, nodes }, index) => {
    const texts = [index, pattern, reads.join(" "), `${rows} × ${width}`, nodes].map(String);
    return element("tr", {}, ...texts.map((text) => element("td", {}, text)));
  });
  fillTable(byId("layers"), ["Layer", "Pattern", "Reads", "Shape", "Nodes"], rows);
  byId("plan").textContent = new TextDecoder().decode(plan);
  const links = [...files].map(([name, bytes]) => {
    const href = URL.createObjectURL(new Blob([bytes as BlobPart], { type: "application/octet-stream" }));
    return element("a", { href, download: name }, `${name} (${spellSize(bytes.length)})`);
  });
  byId("downloads").replaceChildren(...links);
  byId("result").hidden = false;
}

/** What the command line needs in order to make the same plan. */
function parityNotes({ model, given, bounds }: Job) {
  const flags = Object.entries(bounds).map(([name, bound]) => `--dim ${name}=${bound}`);
  // Hugging Face keeps a model in onnx/, and its tokenizer above.
  const folder = folderOf(model.path);
  const tokenizers = [folder, folder.replace(/onnx\/$/, "")].map((place) => `${place}tokenizer.json`);
  const notes = [];
  if (flags.length) notes.push(`On the command line, these bounds are ${flags.join(" ")}.`);
  if (given.some(({ path }) => tokenizers.includes(path))) {
    notes.push("This plan leaves tokenizer.json out. To include it, use `oneplan compile` on the command line.");
  }
  return notes;
}

export function showVerdict(job: Job, verdict: Verdict, notes: string[]) {
  const name = job.model.path;
  if (verdict.kind != "compiled") {
    const heading = verdict.kind == "refused" ? `${name} is refused` : `${name} was not compiled`;
    return showObjection(heading, withPageRemedy(verdict.message), ...notes);
  }
  const { compiled, ms } = verdict;
  const summary = `${compiled.layers.length} layers, checked against the original nodes and compiled in ${spellTime(ms)}.`;
  showPlan(compiled);
  showCard("supported", `${name} compiles`, [summary, ...compiled.notes, ...parityNotes(job), ...notes]);
}

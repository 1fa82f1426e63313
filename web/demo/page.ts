// What the pages share: the demo's files, building elements, and spelling numbers.

export interface Size {
  bytes: number;
  gzipped: number;
}

/** Written by scripts/demo.ts beside the files that it describes. */
export interface Manifest {
  plan: string;
  onnx: string;
  sizes: Record<"model" | "oneplan" | "ort" | "solver", Size>;
}

export const assetUrl = (name: string) => new URL(encodeURIComponent(name), location.href).href;
export const fetchManifest = async () => (await (await fetch("manifest.json")).json()) as Manifest;

/** `?software` in the address accepts a software adapter, which is how the tests play on WebGPU. */
export const allowSoftware = new URLSearchParams(location.search).has("software");

export const byId = <T extends HTMLElement>(id: string) => document.getElementById(id) as T;

/** Strings among the children stay text. */
export function element(tag: string, attributes: Record<string, string> = {}, ...children: (Node | string)[]) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function fillTable(table: HTMLElement, headings: string[], rows: HTMLElement[]) {
  const head = element("tr", {}, ...headings.map((heading) => element("th", { scope: "col" }, heading)));
  table.replaceChildren(element("thead", {}, head), element("tbody", {}, ...rows));
}

export function spellTime(ms: number) {
  if (ms < 0.05) return "< 0.1 ms";
  return ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export const spellSize = (bytes: number) =>
  bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
export const spellShare = (share: number) => `${(100 * share).toFixed(1)}%`;
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

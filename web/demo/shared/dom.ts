// Finding and building elements.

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

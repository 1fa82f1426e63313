// How the model liked each column, and how long it took.

import type { Choice } from "oneplan";
import { CLOCK_STEP_MS } from "../shared/clock.js";
import { byId, element } from "../shared/dom.js";
import { EVERY_COLUMN } from "../shared/game.js";
import { spellTime } from "../shared/spell.js";

export interface Decision extends Choice {
  ms: number;
}

function preferenceBar(column: number, choice?: Choice) {
  if (!choice) return element("div");
  const share = choice.probabilities[column];
  const isFull = choice.logits[column] == -Infinity;
  const percent = `${Math.round(100 * share)}%`;
  const attributes = {
    role: "img",
    "aria-label": `Column ${column + 1}: ${isFull ? "full" : percent}`,
    class: column == choice.index ? "chosen" : "",
    style: `--share: ${share / choice.probabilities[choice.index]}`,
  };
  return element("div", attributes, isFull ? "" : percent);
}

export function drawDecisions(decisions: Decision[]) {
  const last = decisions.at(-1);
  byId("preferences").replaceChildren(...EVERY_COLUMN.map((column) => preferenceBar(column, last)));
  byId("time").textContent = last ? spellTime(last.ms) : "–";

  const times = decisions.map(({ ms }) => ms);
  const longest = Math.max(CLOCK_STEP_MS, ...times);
  byId("history").ariaLabel = `The time of each decision: ${times.map(spellTime).join(", ") || "none yet"}`;
  byId("history").replaceChildren(
    ...times.map((ms) => element("span", { title: spellTime(ms), style: `--share: ${ms / longest}` })),
  );
}

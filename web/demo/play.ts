// The play page.

import type { Choice } from "oneplan";
import { type FallbackModel, load } from "oneplan/fallback";
import { COLUMNS, EVERY_COLUMN, Game, ROWS } from "./game.js";
import { allowSoftware, assetUrl, byId, element, fetchManifest, messageOf, spellSize, spellTime } from "./page.js";

/** How long a disc falls. The GPU is woken meanwhile, since it sleeps while a person thinks. */
const DROP_MS = 380;

const cells = Array.from({ length: COLUMNS * ROWS }, (_, cell) =>
  element("span", { class: "cell", style: `--row: ${Math.floor(cell / COLUMNS)}` }),
);
const inColumn = <T>(all: T[], column: number) => all.filter((_, cell) => cell % COLUMNS == column);
const buttons = EVERY_COLUMN.map((column) => element("button", {}, ...inColumn(cells, column)));

let model: FallbackModel | undefined;
let game = new Game();
let humanSide = 0;
let times: number[] = [];

const sideName = (side: number) => (side == humanSide ? "human" : "model");
const humanMayPlay = (column: number) => !!model && game.mover == humanSide && game.canPlay(column);

function say(text: string, side = "") {
  Object.assign(byId("status"), { textContent: text, className: side });
}

function drawBoard() {
  const owners = game.cells.map((owner) => (owner === undefined ? "" : sideName(owner)));
  cells.forEach((cell, index) => {
    const mark = game.winning.includes(index) ? "winning" : index == game.moves.at(-1) ? "last" : "";
    cell.className = `cell ${owners[index]} ${mark}`;
  });
  buttons.forEach((button, column) => {
    const discs = inColumn(owners, column)
      .filter(Boolean)
      .map((owner) => (owner == "human" ? "you" : "model"));
    button.ariaLabel = `Column ${column + 1}: ${discs.join(", ") || "empty"}`;
    button.ariaDisabled = String(!humanMayPlay(column));
  });
}

function announce() {
  const [mover, previous] = [sideName(game.mover), sideName(1 - game.mover)];
  const last = game.moves.at(-1);
  if (game.winning.length) say(previous == "human" ? "You win!" : "The model wins.", previous);
  else if (game.isOver) say("A draw.");
  else if (mover == "model") say("The model's move…", mover);
  else say(last === undefined ? "Your move." : `It played ${(last % COLUMNS) + 1}. Your move.`, mover);
}

function drawDecision(choice?: Choice) {
  const greatest = choice?.probabilities[choice.index] ?? 1;
  const bars = EVERY_COLUMN.map((column) => {
    const share = choice?.probabilities[column] ?? 0;
    const attributes = { class: column == choice?.index ? "chosen" : "", style: `--share: ${share / greatest}` };
    return element("div", attributes, share ? `${Math.round(100 * share)}%` : "");
  });
  byId("preferences").replaceChildren(...bars);
  byId("time").textContent = times.length ? spellTime(times.at(-1)!) : "–";
  const longest = Math.max(0.1, ...times);
  byId("history").replaceChildren(
    ...times.map((ms) => element("span", { title: spellTime(ms), style: `--share: ${ms / longest}` })),
  );
}

async function answer(model: FallbackModel, asked: Game) {
  await Promise.all([model.wake(), new Promise((resolve) => setTimeout(resolve, DROP_MS))]);
  const { context, options } = asked.question();
  const start = performance.now();
  const choice = await model.choose(context, options);
  if (asked != game) return;
  times.push(performance.now() - start);
  game.play(choice.index);
  drawDecision(choice);
  advance();
}

function advance() {
  drawBoard();
  announce();
  if (model && !game.isOver && game.mover != humanSide)
    answer(model, game).catch((error) => say(`${messageOf(error)}. Reload to go on.`));
}

function drop(column: number) {
  buttons[column].focus();
  if (!humanMayPlay(column)) return;
  game.play(column);
  advance();
}

function restart(side: number) {
  [game, humanSide, times] = [new Game(), side, []];
  drawDecision();
  advance();
}

function onKey(event: KeyboardEvent) {
  if (!model || event.ctrlKey || event.metaKey || event.altKey) return;
  const focused = buttons.indexOf(document.activeElement as HTMLElement);
  const step = { ArrowLeft: COLUMNS - 1, ArrowRight: 1 }[event.key];
  if (step) buttons[focused < 0 ? COLUMNS >> 1 : (focused + step) % COLUMNS].focus();
  else if (/^[1-7]$/.test(event.key)) drop(Number(event.key) - 1);
  else if (event.key.toLowerCase() == "n") restart(0);
  else return;
  event.preventDefault();
}

async function start() {
  const { plan, sizes } = await fetchManifest();
  const progress = byId<HTMLProgressElement>("progress");
  model = await load(assetUrl(plan), {
    allowSoftware,
    onProgress: (loaded, total) => (progress.value = loaded / total),
  });
  progress.hidden = true;
  byId("backend").textContent = model.backend == "webgpu" ? "oneplan on WebGPU" : "ONNX Runtime Web";
  byId("model").textContent = `${spellSize(sizes.model.bytes)}, quantized`;
  byId("code").textContent = `${spellSize(sizes.oneplan.gzipped)} gzip`;
  const textContent = `WebGPU is not in use here (${model.reason?.code}), so the same file runs on WebAssembly.`;
  Object.assign(byId("reason"), { textContent, hidden: !model.reason });
  ["restart", "yield"].forEach((id, side) =>
    Object.assign(byId(id), { disabled: false, onclick: () => restart(side) }),
  );
  restart(0);
}

buttons.forEach((button, column) => button.addEventListener("click", () => drop(column)));
addEventListener("keydown", onKey);
byId("board").append(...buttons);
drawBoard();
drawDecision();
start().catch((error) => say(messageOf(error)));

// The Play page: a game of Connect Four against the model.

import { byId } from "../shared/dom.js";
import { COLUMNS, Game } from "../shared/game.js";
import { failTask, openPage, say, startTask } from "../shared/page.js";
import { createBoard, drawBoard, isShortcut } from "./board.js";
import { type Decision, drawDecisions } from "./decisions.js";
import { loadOpponent, type Opponent } from "./opponent.js";

/** How long a disc falls. The GPU is woken meanwhile, since it sleeps while a person thinks. */
const DROP_MS = 380;

/** By the side that each gives the visitor. */
const restartButtons = ["restart", "yield"].map(byId<HTMLButtonElement>);

let opponent: Opponent | undefined;
let game = new Game();
let humanSide = 0;
let decisions: Decision[] = [];

const humanMayPlay = (column: number) => !!opponent && game.mover == humanSide && game.canPlay(column);

/** The status, and whose colour it has. */
function turn(): [status: string, side?: "human" | "model"] {
  const isHumans = game.mover == humanSide;
  const last = game.moves.at(-1);
  if (game.winning.length) return isHumans ? ["The model wins.", "model"] : ["You win!", "human"];
  if (game.isOver) return ["A draw."];
  if (!isHumans) return ["The model's move…", "model"];
  return [last === undefined ? "Your move." : `It played ${(last % COLUMNS) + 1}. Your move.`, "human"];
}

function draw() {
  drawBoard(game, humanSide, humanMayPlay);
  drawDecisions(decisions);
  for (const button of restartButtons) button.disabled = !opponent;
  if (!opponent) return;
  const [status, side = ""] = turn();
  say(status);
  byId("status").className = side;
  opponent.drawBackend();
}

async function decide({ model }: Opponent): Promise<Decision> {
  const { context, options } = game.question();
  await Promise.all([model.wake(), new Promise((resolve) => setTimeout(resolve, DROP_MS))]);
  const start = performance.now();
  const choice = await model.choose(context, options);
  return { ...choice, ms: performance.now() - start };
}

async function answer(asked: Opponent) {
  const askedIn = game;
  const isWanted = () => asked == opponent && askedIn == game;
  try {
    const decision = await decide(asked);
    if (!isWanted()) return;
    decisions.push(decision);
    game.play(decision.index);
    advance();
  } catch (error) {
    if (!isWanted()) return;
    opponent = undefined;
    byId("status").className = "";
    draw();
    failTask(error, summonOpponent);
  }
}

function advance() {
  draw();
  if (opponent && !game.isOver && game.mover != humanSide) void answer(opponent);
}

function drop(column: number) {
  if (!humanMayPlay(column)) return;
  game.play(column);
  advance();
}

function restart(side: number) {
  if (!opponent) return;
  [game, humanSide, decisions] = [new Game(), side, []];
  advance();
}

/** The game carries on from where it stands. */
function summonOpponent() {
  startTask(async (signal) => {
    opponent = await loadOpponent(signal);
    advance();
  });
}

createBoard(drop);
restartButtons.forEach((button, side) => button.addEventListener("click", () => restart(side)));
addEventListener("keydown", (event) => {
  if (event.key.toLowerCase() == "n" && !event.repeat && !isShortcut(event)) restart(0);
});
draw();
summonOpponent();
openPage();

// The board, as a button for each column.

import { byId, element } from "../shared/dom.js";
import { COLUMNS, EVERY_COLUMN, type Game, ROWS } from "../shared/game.js";

const cells = Array.from({ length: COLUMNS * ROWS }, (_, cell) =>
  element("span", { class: "cell", style: `--row: ${Math.floor(cell / COLUMNS)}` }),
);
const inColumn = <T>(all: T[], column: number) => all.filter((_, cell) => cell % COLUMNS == column);
const buttons = EVERY_COLUMN.map((column) =>
  element("button", {}, element("span", { class: "number" }, String(column + 1)), ...inColumn(cells, column)),
);

/** Calls `drop` for a click on a column, or a press of its digit. The arrow keys move between columns. */
export function createBoard(drop: (column: number) => void) {
  byId("board").append(...buttons);
  buttons.forEach((button, column) => button.addEventListener("click", () => drop(column)));
  addEventListener("keydown", (event) => {
    if (isShortcut(event)) return;
    const focused = buttons.indexOf(document.activeElement as HTMLElement);
    const step = { ArrowLeft: COLUMNS - 1, ArrowRight: 1 }[event.key];
    const column = EVERY_COLUMN.find((column) => event.key == String(column + 1));
    if (step) {
      buttons[focused < 0 ? COLUMNS >> 1 : (focused + step) % COLUMNS].focus();
      event.preventDefault();
    } else if (column !== undefined && !event.repeat) {
      buttons[column].focus();
      drop(column);
    }
  });
}

/** Whether a key is meant for the browser. */
export const isShortcut = (event: KeyboardEvent) => event.ctrlKey || event.metaKey || event.altKey;

export function drawBoard(game: Game, humanSide: number, mayPlay: (column: number) => boolean) {
  const owners = game.cells.map((side) => (side === undefined ? "" : side == humanSide ? "human" : "model"));
  cells.forEach((cell, index) => {
    const mark = game.winning.includes(index) ? "winning" : index == game.moves.at(-1) ? "last" : "";
    cell.className = `cell ${owners[index]} ${mark}`;
  });
  buttons.forEach((button, column) => {
    const discs = inColumn(owners, column)
      .filter(Boolean)
      .map((owner) => (owner == "human" ? "you" : "model"));
    button.ariaLabel = `Column ${column + 1}: ${discs.join(", ") || "empty"}`;
    button.ariaDisabled = String(!mayPlay(column));
  });
}

// The rules of Connect Four, and a position as the model's text.

export const COLUMNS = 7;
export const ROWS = 6;
export const EVERY_COLUMN = Array.from({ length: COLUMNS }, (_, column) => column);

const DIRECTIONS = [
  [1, 0],
  [0, 1],
  [1, 1],
  [1, -1],
];

export interface Question {
  context: string;
  /** `null` is a full column. */
  options: (string | null)[];
}

export class Game {
  /** Who holds each cell, row by row from the bottom: 0 moved first. */
  readonly cells = Array<0 | 1 | undefined>(COLUMNS * ROWS).fill(undefined);
  /** The cell of each move. */
  readonly moves: number[] = [];
  /** The cells of the winning lines, once there are any. */
  winning: number[] = [];

  get mover() {
    return (this.moves.length % 2) as 0 | 1;
  }

  get isOver() {
    return this.winning.length > 0 || this.moves.length == this.cells.length;
  }

  height(column: number) {
    return this.moves.filter((cell) => cell % COLUMNS == column).length;
  }

  canPlay(column: number) {
    return !this.isOver && this.height(column) < ROWS;
  }

  play(column: number) {
    const row = this.height(column);
    const cell = row * COLUMNS + column;
    const owner = (this.cells[cell] = this.mover);
    this.moves.push(cell);
    const ray = (x: number, y: number, dx: number, dy: number): number[] =>
      x >= 0 && x < COLUMNS && this.cells[y * COLUMNS + x] === owner
        ? [y * COLUMNS + x, ...ray(x + dx, y + dy, dx, dy)]
        : [];
    const lines = DIRECTIONS.map(([dx, dy]) => [...ray(column, row, dx, dy), ...ray(column - dx, row - dy, -dx, -dy)]);
    this.winning = lines.filter((line) => line.length >= 4).flat();
  }

  /** The side to move and the cells, as the mover's (`m`) or the other's (`t`); and an option per open column. */
  question(): Question {
    const cells = this.cells.map((owner) => (owner === undefined ? "." : owner == this.mover ? "m" : "t"));
    const options = EVERY_COLUMN.map((column) => (this.canPlay(column) ? `column ${column + 1}` : null));
    return { context: `${this.mover + 1}:${cells.join("")}`, options };
  }
}

// Games that the exact solver plays against itself.

import type { Bytes } from "../shared/catalog.js";
import { EVERY_COLUMN, Game, type Question } from "../shared/game.js";

/** See ../solver/src/lib.rs. */
interface Solver {
  reset(): void;
  play(column: number): void;
  best_moves(): number;
}

export interface Position extends Question {
  /** The columns that the solver scores highest. */
  best: number[];
  /** How long it took to score them all. */
  ms: number;
}

const RANDOM_MOVES = 2;

export async function startSolver(wasm: Bytes) {
  const module = await WebAssembly.compile(wasm);
  // The crate links a progress bar that imports browser functions. Solving calls none of them.
  const imports: WebAssembly.Imports = {};
  for (const { module: from, name } of WebAssembly.Module.imports(module)) {
    (imports[from] ??= {})[name] = () => {
      throw Error(`the solver called ${name}`);
    };
  }
  const solver = (await WebAssembly.instantiate(module, imports)).exports as unknown as Solver;
  solver.reset();
  return solver;
}

/** The same endless sequence on every machine. The solver keeps its cache within a game. */
export function* selfPlay(solver: Solver): Generator<Position, never> {
  let seed = 2026;
  const pick = (columns: number[]) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return columns[(seed >>> 8) % columns.length];
  };
  for (;;) {
    for (const game = new Game(); !game.isOver;) {
      let best = EVERY_COLUMN;
      if (game.moves.length >= RANDOM_MOVES) {
        const start = performance.now();
        const bits = solver.best_moves();
        const ms = performance.now() - start;
        best = EVERY_COLUMN.filter((column) => (bits >> column) & 1);
        yield { ...game.question(), best, ms };
      }
      const column = pick(best);
      game.play(column);
      solver.play(column);
    }
    solver.reset();
  }
}

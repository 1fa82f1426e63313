//! One game of Connect Four, scored by the exact solver. `../../compare/solver.ts` drives it.

use std::cell::RefCell;

use connect_four_ai::{Position, Solver};

thread_local! {
    static SOLVER: RefCell<Solver> = RefCell::new(Solver::new());
    static POSITION: RefCell<Position> = RefCell::new(Position::new());
}

/// Starts a game, and forgets what earlier searches found.
#[unsafe(no_mangle)]
pub extern "C" fn reset() {
    SOLVER.with_borrow_mut(Solver::reset);
    POSITION.set(Position::new());
}

#[unsafe(no_mangle)]
pub extern "C" fn play(column: usize) {
    POSITION.with_borrow_mut(|position| position.play(column));
}

/// Scores every legal move, and returns a bit for each column that has the best score.
#[unsafe(no_mangle)]
pub extern "C" fn best_moves() -> u32 {
    let position = POSITION.with_borrow(|position| *position);
    let scores = SOLVER.with_borrow_mut(|solver| solver.get_all_move_scores(&position));
    let best = scores.iter().max();
    (0..scores.len()).map(|column| u32::from(scores.get(column) == best) << column).sum()
}

//! How large a variant's probe must be to reach all of its code.

use oneplan_layers::size::Size;
use oneplan_layers::{BATCH, Model};

use super::capacity::Capacity;

/// The rows that a loop's last turn should get: enough to count, though some are padding.
const LAST_TURN: usize = 7;
/// What a loop that takes one row at a turn should get.
const FEW: usize = 3;
/// More rows than the tallest tile has.
const ROWS: usize = 70;

/// A kernel's loop along a run of rows, of which it takes `turn` at a time.
pub struct Loop {
    pub run: Size,
    pub turn: usize,
}

/// Grows a call towards each aim in turn, as far as the variant holds it.
pub fn dims(model: &Model, capacity: &Capacity, loops: &[Loop]) -> Vec<usize> {
    let grow = |dims: &mut Vec<usize>, dim: usize, aim: usize| {
        while dims[dim] < aim.min(model.dims[dim].max) {
            dims[dim] += 1;
            if capacity.rows_at(dims) > capacity.rows {
                return dims[dim] -= 1;
            }
        }
    };
    let mut dims = vec![1; model.dims.len()];
    for Loop { run, turn } in loops {
        if let Some(&dim) = run.dims().last() {
            grow(&mut dims, dim, (turn + LAST_TURN).div_ceil(run.factor()));
        }
    }
    (1..dims.len()).for_each(|dim| grow(&mut dims, dim, FEW));
    let batch = ROWS.div_ceil(capacity.rows_at(&dims)).max(2);
    grow(&mut dims, BATCH, batch);
    dims
}

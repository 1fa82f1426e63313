//! Cuts a step into tiles, each of which is one task.

use std::ops::Range;

use crate::numeric::product::BAND;
use crate::step::Step;

/// The most multiplications in a task: about a millisecond of WebAssembly.
const MOST_WORK: usize = 1 << 24;
/// Less than this is not worth handing to another thread.
const LEAST_WORK: usize = 1 << 14;
/// Reading and writing an element takes about as long as this many multiplications.
const ELEMENT_WORK: usize = 16;
/// The rows of a tile's operand stay in the cache while the weights pass by.
const MOST_ROWS: usize = 12 * BAND;
/// Tasks for each thread, so that a slow core holds the others up less.
const SHARES: usize = 2;
/// Threads fetch an operand's rows from each other's caches, which is slow. So rows are cut into
/// this many parts before columns are, though each part reads the same weights.
const SHARED_BANDS: usize = 4;

#[derive(Clone, Copy)]
pub struct Tiling {
    rows: Cut,
    columns: Cut,
}

#[derive(Clone, Copy)]
struct Cut {
    length: usize,
    part: usize,
}

impl Tiling {
    /// For so many live rows, and so many threads.
    pub fn new(step: &Step, dims: &[usize], rows: usize, threads: usize) -> Self {
        let (width, grain) = (step.layer.width, step.grain());
        let work = step.work.at(dims).max(ELEMENT_WORK).saturating_mul(width).saturating_mul(rows);
        let shares = if threads > 1 { (SHARES * threads).min(work / LEAST_WORK).max(1) } else { 1 };
        let wanted = work.div_ceil(MOST_WORK).max(1).next_multiple_of(shares);
        let bands = rows.div_ceil(BAND).min(shares).min(SHARED_BANDS);
        let least_down = rows.div_ceil(MOST_ROWS).max(bands).max(1);
        let columns = Cut::new(width, wanted.div_ceil(least_down), grain);
        let down = least_down.max(wanted / columns.count());
        Self { rows: Cut::new(rows, down, if grain < width { BAND } else { 1 }), columns }
    }

    pub fn count(self) -> usize {
        self.rows.count() * self.columns.count()
    }

    /// Which of the live rows a tile has, and which columns. No two tiles overlap.
    pub fn tile(self, nth: usize) -> (Range<usize>, Range<usize>) {
        let across = self.columns.count();
        (self.rows.nth(nth / across), self.columns.nth(nth % across))
    }
}

impl Cut {
    fn new(length: usize, most_parts: usize, grain: usize) -> Self {
        Self { length, part: length.div_ceil(most_parts).max(1).next_multiple_of(grain) }
    }

    fn count(self) -> usize {
        self.length.div_ceil(self.part)
    }

    fn nth(self, nth: usize) -> Range<usize> {
        nth * self.part..self.length.min((nth + 1) * self.part)
    }
}

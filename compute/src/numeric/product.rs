//! The innermost loop of every matrix product: rows times a *strip*, which is two vectors' worth
//! of columns, stored row after row.
//!
//! Vectors run across columns, never along the sum. So each element's terms are added in one
//! order, whatever the vectors' width and however a product is cut into tiles.

use fearless_simd::{Level, dispatch, prelude::*};

use super::{Arithmetic, Rows, Tile};

/// No CPU has wider strips.
pub const WIDEST_STRIP: usize = 32;
/// A multiple of the rows that go through the registers together, on any CPU.
pub const BAND: usize = 12;
/// A sum goes from left to right within runs of so many terms, and then over the runs. In one long
/// run, rounding would take GPT-2's logits past the tolerance.
pub const RUN_TERMS: usize = 128;
/// While so many bands use one strip, the next is fetched. Memory is slow, so they share the work.
const FETCHING_BANDS: usize = 4;

/// The columns in a strip.
pub fn strip_width() -> usize {
    fn of<S: Simd>(_: S) -> usize {
        2 * S::f32s::LEN
    }
    dispatch!(Level::new(), simd => of(simd))
}

pub struct Product<'a> {
    pub arithmetic: Arithmetic,
    pub left: Rows<'a>,
    /// For each row of the result, its row of `left`.
    pub picked: &'a [usize],
    /// The rows of `left` are read only as far as this has rows.
    pub strip: &'a [f32],
    /// One number for each column of the result, or none.
    pub bias: Option<&'a [f32]>,
    /// What will be read next. It is fetched from memory while this product is computed.
    pub ahead: &'a [f32],
}

impl Product<'_> {
    /// The tile is at most as wide as a strip.
    pub fn write(&self, tile: &mut Tile) {
        dispatch!(Level::new(), simd => match self.arithmetic {
            Arithmetic::Fast => self.bands::<_, true>(simd, tile),
            Arithmetic::Reproducible => self.bands::<_, false>(simd, tile),
        });
    }

    /// Takes as many rows at a time as leave registers for the operands.
    #[inline(always)]
    fn bands<S: Simd, const FUSED: bool>(&self, simd: S, tile: &mut Tile) {
        let has_32_registers = S::f32s::LEN == 16 || cfg!(target_arch = "aarch64");
        // WebAssembly engines keep some of 16 registers for themselves.
        let has_16 = !has_32_registers && !cfg!(target_family = "wasm");
        let parts = self.ahead.chunks_exact(self.strip.len() / FETCHING_BANDS);
        let (mut done, mut parts) = (0, parts.take(FETCHING_BANDS));
        while done < self.picked.len() {
            let ahead = parts.next().unwrap_or(self.strip);
            done += match self.picked.len() - done {
                12.. if has_32_registers => self.band::<S, FUSED, 12>(simd, done, ahead, tile),
                8.. if has_32_registers => self.band::<S, FUSED, 8>(simd, done, ahead, tile),
                6 | 7 | 9.. if has_16 => self.band::<S, FUSED, 6>(simd, done, ahead, tile),
                4.. => self.band::<S, FUSED, 4>(simd, done, ahead, tile),
                2.. => self.band::<S, FUSED, 2>(simd, done, ahead, tile),
                _ => self.band::<S, FUSED, 1>(simd, done, ahead, tile),
            };
        }
    }

    #[inline(always)]
    fn band<S: Simd, const FUSED: bool, const HEIGHT: usize>(
        &self,
        simd: S,
        first: usize,
        ahead: &[f32],
        tile: &mut Tile,
    ) -> usize {
        let (width, mut rows) = (2 * S::f32s::LEN, [&[][..]; HEIGHT]);
        for (row, &picked) in rows.iter_mut().zip(&self.picked[first..][..HEIGHT]) {
            *row = self.left.row(picked);
        }
        let mut totals = [[S::f32s::splat(simd, 0.0); 2]; HEIGHT];
        for (run, lines) in self.strip.chunks(RUN_TERMS * width).enumerate() {
            let ahead = &ahead[run * RUN_TERMS * width / FETCHING_BANDS..];
            add_run::<S, FUSED, HEIGHT>(simd, &rows, run * RUN_TERMS, lines, ahead, &mut totals);
        }
        for (nth, &totals) in totals.iter().enumerate() {
            store(simd, totals, self.bias, tile.row_mut(first + nth));
        }
        HEIGHT
    }
}

/// Adds one run of terms, from the `first` on, to the totals.
///
/// WebAssembly engines optimise a function only between calls. They spill the sums to memory if
/// this loop is unrolled, or lies inside another.
#[inline(never)]
fn add_run<S: Simd, const FUSED: bool, const HEIGHT: usize>(
    simd: S,
    rows: &[&[f32]; HEIGHT],
    first: usize,
    lines: &[f32],
    ahead: &[f32],
    totals: &mut [[S::f32s; 2]; HEIGHT],
) {
    simd.vectorize(
        #[inline(always)]
        || {
            let width = 2 * S::f32s::LEN;
            let (count, step, mut rows) = (lines.len() / width, width / FETCHING_BANDS, *rows);
            rows.iter_mut().for_each(|row| *row = &row[first..][..count]);
            let (lines, ahead) = (lines.chunks_exact(width), ahead.chunks_exact(step));
            let mut sums = [[S::f32s::splat(simd, 0.0); 2]; HEIGHT];
            for ((term, line), ahead) in (0..count).zip(lines).zip(ahead) {
                prefetch(&ahead[0]);
                let line = load(simd, line);
                for (sums, row) in sums.iter_mut().zip(&rows) {
                    let x = S::f32s::splat(simd, row[term]);
                    for (sum, weights) in sums.iter_mut().zip(line) {
                        *sum = if FUSED { x.mul_add(weights, *sum) } else { *sum + x * weights };
                    }
                }
            }
            for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *total += *sum;
            }
        },
    );
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, line: &[f32]) -> [S::f32s; 2] {
    let (low, high) = line[..2 * S::f32s::LEN].split_at(S::f32s::LEN);
    [S::f32s::from_slice(simd, low), S::f32s::from_slice(simd, high)]
}

#[inline(always)]
fn store<S: Simd>(simd: S, [low, high]: [S::f32s; 2], bias: Option<&[f32]>, row: &mut [f32]) {
    let lanes = S::f32s::LEN;
    if row.len() < 2 * lanes {
        return store_partly(low.as_slice(), high.as_slice(), bias, row);
    }
    let [low, high] = match bias {
        Some(bias) => {
            let bias = load(simd, bias);
            [low + bias[0], high + bias[1]]
        }
        None => [low, high],
    };
    low.store_slice(&mut row[..lanes]);
    high.store_slice(&mut row[lanes..2 * lanes]);
}

#[inline(never)]
fn store_partly(low: &[f32], high: &[f32], bias: Option<&[f32]>, row: &mut [f32]) {
    let (first, second) = row.split_at_mut(low.len().min(row.len()));
    first.copy_from_slice(&low[..first.len()]);
    second.copy_from_slice(&high[..second.len()]);
    row.iter_mut().zip(bias.unwrap_or_default()).for_each(|(sum, bias)| *sum += bias);
}

/// Brings a line of memory into the cache. Where a CPU cannot be asked to, reading it will do.
#[inline(always)]
fn prefetch(float: &f32) {
    // SAFETY: every x86-64 CPU has SSE, and a reference can be read.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(float).cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        std::ptr::read_volatile(float);
    }
}

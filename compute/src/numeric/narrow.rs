//! Matrices that stay in 4, 8 or 16 bits, and become floats one strip at a time.
//!
//! A word holds one column's elements from several neighbouring rows, so that a vector of words
//! gives a vector of each of those rows by a shift and a mask.

use fearless_simd::{Level, dispatch, prelude::*};
use oneplan_layers::weight::Quantized;

use super::bits::unsigned_codes;
use super::product::{WIDEST_STRIP, load, strip_width};

pub struct Narrow {
    bits: usize,
    /// Strip after strip.
    words: Vec<u32>,
    /// Without them the elements are 16-bit floats.
    blocks: Option<Blocks>,
}

/// An element is `(code - zero) * scale`, with its block's zero and scale.
struct Blocks {
    size: [usize; 2],
    /// How many blocks lie side by side.
    across: usize,
    scales: Vec<f32>,
    zeros: Option<Vec<f32>>,
    /// What was taken from every code, to make it unsigned.
    least: i32,
}

impl Narrow {
    /// Takes the bits of each element, in row-major order. They must be finite.
    pub fn halves(elements: &[u16], width: usize) -> Self {
        Self { bits: 16, words: words(elements, width, 16), blocks: None }
    }

    pub fn codes(quantized: &Quantized) -> Self {
        let Quantized { codes, range: [least, _], scale, zero, block } = quantized;
        let blocks = Blocks {
            size: *block,
            across: scale.shape[1],
            scales: scale.floats(),
            zeros: zero.as_ref().map(|zero| zero.floats()),
            least: *least as i32,
        };
        let bits = quantized.bits();
        let words = words(&unsigned_codes(quantized), codes.shape[1], bits);
        Self { bits, words, blocks: Some(blocks) }
    }

    pub fn size(&self) -> usize {
        let tables = self.blocks.iter().flat_map(|it| it.zeros.iter().chain([&it.scales]));
        4 * (self.words.len() + tables.map(Vec::len).sum::<usize>())
    }

    /// Writes the `nth` strip as floats, and gives the memory of the strips after it.
    pub fn widen(&self, nth: usize, strip: &mut [f32]) -> &[f32] {
        let length = (strip.len() / strip_width()).div_ceil(32 / self.bits) * strip_width();
        let (words, later) = self.words[nth * length..].split_at(length);
        dispatch!(Level::new(), simd => self.widen_with(simd, words, nth, strip));
        bytemuck::cast_slice(later)
    }

    #[inline(always)]
    fn widen_with<S: Simd>(&self, simd: S, words: &[u32], nth: usize, strip: &mut [f32]) {
        let width = 2 * S::f32s::LEN;
        let Some(blocks) = &self.blocks else {
            return self.widen_rows(
                simd,
                words,
                0,
                strip,
                #[inline(always)]
                |bits, _| from_half(simd, bits),
            );
        };
        for (down, rows) in strip.chunks_mut(blocks.size[0] * width).enumerate() {
            let columns = nth * width..(nth + 1) * width;
            let scales = load(simd, &blocks.by_column(&blocks.scales, down, columns.clone()));
            let zeros = blocks.zeros.as_ref().map(|zeros| blocks.by_column(zeros, down, columns));
            let zeros = load(simd, &zeros.unwrap_or_default());
            self.widen_rows(
                simd,
                words,
                down * blocks.size[0],
                rows,
                #[inline(always)]
                |bits, half| {
                    let codes: S::f32s = (bits.bitcast::<S::i32s>() + blocks.least).to_float();
                    (codes - zeros[half]) * scales[half]
                },
            );
        }
    }

    /// `value` gets the bits of a vector, and which of a line's two vectors it is.
    #[inline(always)]
    fn widen_rows<S: Simd>(
        &self,
        simd: S,
        words: &[u32],
        first: usize,
        rows: &mut [f32],
        value: impl Fn(S::u32s, usize) -> S::f32s,
    ) {
        let (lanes, mask) = (S::f32s::LEN, (1_u32 << self.bits) - 1);
        for (row, line) in (first..).zip(rows.chunks_exact_mut(2 * lanes)) {
            let (word, shift) = (row * self.bits / 32, (row * self.bits % 32) as u32);
            let words = &words[word * 2 * lanes..][..2 * lanes];
            for half in 0..2 {
                let bits = S::u32s::from_slice(simd, &words[half * lanes..][..lanes]) >> shift;
                value(bits & mask, half).store_slice(&mut line[half * lanes..][..lanes]);
            }
        }
    }
}

impl Blocks {
    /// A table's entry for each of these columns, in one row of blocks.
    #[inline(always)]
    fn by_column(
        &self,
        table: &[f32],
        down: usize,
        columns: std::ops::Range<usize>,
    ) -> [f32; WIDEST_STRIP] {
        let (entries, mut line) =
            (&table[down * self.across..][..self.across], [0.0; WIDEST_STRIP]);
        if let (1, Some(entries)) = (self.size[1], entries.get(columns.clone())) {
            line[..entries.len()].copy_from_slice(entries);
            return line;
        }
        for (entry, column) in line.iter_mut().zip(columns) {
            *entry = entries.get(column / self.size[1]).copied().unwrap_or_default();
        }
        line
    }
}

fn words(elements: &[u16], columns: usize, bits: usize) -> Vec<u32> {
    let (width, per_word) = (strip_width(), 32 / bits);
    let depth = (elements.len() / columns).div_ceil(per_word);
    let mut words = vec![0; depth * columns.next_multiple_of(width)];
    let mut joined = vec![0; columns.next_multiple_of(width)];
    for (down, rows) in elements.chunks(per_word * columns).enumerate() {
        joined.fill(0);
        for (nth, row) in rows.chunks(columns).enumerate() {
            for (word, &element) in joined.iter_mut().zip(row) {
                *word |= u32::from(element) << (nth * bits);
            }
        }
        for (eighth, part) in joined.as_chunks::<8>().0.iter().enumerate() {
            let (strip, column) = ((8 * eighth) >> width.ilog2(), (8 * eighth) & (width - 1));
            words[(strip * depth + down) * width + column..][..8].copy_from_slice(part);
        }
    }
    words
}

/// It makes no subnormal float on the way, which some CPUs take a hundred cycles over.
#[inline(always)]
fn from_half<S: Simd>(simd: S, bits: S::u32s) -> S::f32s {
    const ONE_IN_EXPONENT: u32 = 1 << 23;
    const LEAST_NORMAL: f32 = 1.0 / 16_384.0;
    let rebased = ((bits & 0x7fff) << 13) + (127 - 15) * ONE_IN_EXPONENT;
    let normal: S::f32s = rebased.bitcast();
    let subnormal = (rebased + ONE_IN_EXPONENT).bitcast::<S::f32s>() - LEAST_NORMAL;
    let size = normal.simd_lt(S::f32s::splat(simd, LEAST_NORMAL)).select(subnormal, normal);
    (size.bitcast::<S::u32s>() | ((bits & 0x8000) << 16)).bitcast()
}

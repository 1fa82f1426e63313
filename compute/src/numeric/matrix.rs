//! The right operand of many products, laid out once in strips.

use oneplan_layers::weight::{Quantized, Weight};

use super::narrow::Narrow;
use super::product::{Product, strip_width};
use super::{Arithmetic, Floats, Rows, Tile, bits};

pub struct Matrix {
    depth: usize,
    elements: Elements,
}

enum Elements {
    Floats(Floats),
    Narrow(Narrow),
}

impl Matrix {
    /// Keeps a weight of 16-bit floats in 16 bits.
    pub fn of(weight: &Weight) -> Self {
        let (depth, width) = (weight.shape[0], weight.shape[1]);
        if let Some(halves) = bits::halves(weight) {
            return Self { depth, elements: Elements::Narrow(Narrow::halves(&halves, width)) };
        }
        Self::of_floats(Rows::dense(&weight.floats(), width), depth)
    }

    pub fn of_codes(quantized: &Quantized) -> Self {
        let elements = Elements::Narrow(Narrow::codes(quantized));
        Self { depth: quantized.codes.shape[0], elements }
    }

    pub fn of_floats(rows: Rows, depth: usize) -> Self {
        let mut floats = Floats::default();
        in_strips(rows, 0..depth, &mut floats);
        Self { depth, elements: Elements::Floats(floats) }
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        match &self.elements {
            Elements::Floats(floats) => size_of_val(&floats[..]),
            Elements::Narrow(narrow) => narrow.size(),
        }
    }

    /// Writes a tile of `left * self + bias`. Its first column must start a strip.
    pub fn multiply(
        &self,
        left: Rows,
        bias: Option<&[f32]>,
        arithmetic: Arithmetic,
        tile: &mut Tile,
        scratch: &mut Floats,
    ) {
        let (width, picked, all) = (strip_width(), tile.rows(), tile.columns());
        let length = self.depth * width;
        for first in all.clone().step_by(width) {
            let (nth, columns) = (first / width, first..all.end.min(first + width));
            let (strip, ahead) = match &self.elements {
                Elements::Floats(floats) => {
                    floats[nth * length..all.end.div_ceil(width) * length].split_at(length)
                }
                Elements::Narrow(narrow) => {
                    let strip = scratch.room(length);
                    narrow.widen(nth, strip);
                    (&*strip, &[][..])
                }
            };
            let bias = bias.map(|bias| &bias[columns.clone()]);
            Product { arithmetic, left, picked, strip, bias, ahead }
                .write(&mut tile.part(0..picked.len(), columns));
        }
    }
}

/// Lays some rows of a matrix out in strips. The last strip's spare columns are zeros.
pub fn in_strips<'a>(
    matrix: Rows,
    rows: impl ExactSizeIterator<Item = usize>,
    floats: &'a mut Floats,
) -> &'a [f32] {
    fn of_width<const WIDTH: usize>(
        matrix: Rows,
        rows: impl ExactSizeIterator<Item = usize>,
        strips: &mut [f32],
    ) {
        let (depth, lines) = (rows.len(), strips.as_chunks_mut::<WIDTH>().0);
        for (term, row) in rows.enumerate() {
            let (whole, rest) = matrix.row(row).as_chunks::<WIDTH>();
            for (nth, line) in whole.iter().enumerate() {
                lines[nth * depth + term] = *line;
            }
            if !rest.is_empty() {
                let last = &mut lines[whole.len() * depth + term];
                *last = [0.0; WIDTH];
                last[..rest.len()].copy_from_slice(rest);
            }
        }
    }
    let strips = floats.room(rows.len() * matrix.width().next_multiple_of(strip_width()));
    // A copy of a known length is a few moves, and any other is a call.
    match strip_width() {
        8 => of_width::<8>(matrix, rows, strips),
        16 => of_width::<16>(matrix, rows, strips),
        _ => of_width::<32>(matrix, rows, strips),
    }
    strips
}

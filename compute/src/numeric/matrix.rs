//! The right operand of many products, laid out once in strips.

use oneplan_layers::tensor::{Dtype, Stored};
use oneplan_layers::weight::{Quantized, Recipe, ViewAxis, Weight};

use super::narrow::Narrow;
use super::product::{Product, strip_width};
use super::{Arithmetic, Floats, Rows, Tile, bits, strips};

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
        Self::of_stored_floats(weight)
            .unwrap_or_else(|| Self::of_floats(Rows::dense(&weight.floats(), width), depth))
    }

    /// Most weights are sliced or transposed floats, which need no decoded copy.
    fn of_stored_floats(weight: &Weight) -> Option<Self> {
        let (source, offset, [down, across]) = weight.as_slice()?;
        let Recipe::Stored(stored @ Stored { dtype: Dtype::F32, .. }) = &*source.recipe else {
            return None;
        };
        let floats = bytemuck::try_cast_slice(&stored.bytes).ok();
        let floats = &floats.filter(|_| cfg!(target_endian = "little"))?[offset..];
        let are_rows =
            |outer: ViewAxis, inner: ViewAxis| inner.stride == 1 && outer.stride >= inner.size;
        if are_rows(down, across) {
            return Some(Self::of_floats(Rows::new(floats, down.stride, across.size), down.size));
        }
        are_rows(across, down).then(|| {
            let (columns, mut strips) =
                (Rows::new(floats, across.stride, down.size), Floats::default());
            strips::of_columns(columns, &Vec::from_iter(0..across.size), &mut strips);
            Self { depth: down.size, elements: Elements::Floats(strips) }
        })
    }

    pub fn of_codes(quantized: &Quantized) -> Self {
        let elements = Elements::Narrow(Narrow::codes(quantized));
        Self { depth: quantized.codes.shape[0], elements }
    }

    pub fn of_floats(rows: Rows, depth: usize) -> Self {
        let mut floats = Floats::default();
        strips::of_rows(rows, 0..depth, &mut floats);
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
                    let ahead = narrow.widen(nth, strip);
                    (&*strip, &ahead[..ahead.len().min(length / 2)])
                }
            };
            let bias = bias.map(|bias| &bias[columns.clone()]);
            Product { arithmetic, left, picked, strip, bias, ahead }
                .write(&mut tile.part(0..picked.len(), columns));
        }
    }
}

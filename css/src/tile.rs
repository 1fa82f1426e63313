//! Fonts that multiply two things which both vary: a tile of kept numbers, and a vector of inputs.
//!
//! The kept numbers, or *cells*, are axes from -1 to 1. A region over two axes is their product.

use std::ops::Range;

use itertools::Itertools;

use crate::Result;
use crate::font::{Axis, DesignSpace, Sum, input, ramp};

/// The font units that stand for 1.
const ONE: i16 = 1960;

/// The cells that one font has axes for. It ignores the settings of all others.
pub struct Tile {
    pub rows: usize,
    pub channels: Range<usize>,
}

/// A font's layout and its page, and what a sum of 1 stands for.
pub type Products = (DesignSpace, Vec<Sum>, f32);

/// The tag of a cell's axis.
pub fn cell_tag(row: usize, channel: usize) -> String {
    let digit =
        |digit: usize| char::from_digit(digit as u32 % 32, 32).expect("it is below the base");
    format!("{row:02X}{}{}", digit(channel / 32), digit(channel))
}

impl Tile {
    /// The row and the channel of each cell, counted within the tile.
    fn cells(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.rows).cartesian_product(0..self.channels.len())
    }

    /// Its regions are each cell times its partner among the inputs, each input, and each cell.
    fn products(
        &self,
        inputs: Vec<Axis>,
        partner: fn((usize, usize)) -> usize,
        sums: Vec<Sum>,
        reach: usize,
    ) -> Result<Products> {
        let first = self.cells().count();
        let cells = (0..self.rows).cartesian_product(self.channels.clone());
        let cells = cells.map(|(row, channel)| Axis::signed(cell_tag(row, channel)));
        let axes = cells.chain(inputs).collect_vec();
        let pair = |(axis, cell)| vec![ramp(axis), ramp(first + partner(cell))];
        let lone = (first..axes.len()).chain(0..first).map(|axis| vec![ramp(axis)]);
        let regions = self.cells().enumerate().map(pair).chain(lone).take(sums[0].deltas.len());
        let regions = regions.collect();
        let space = DesignSpace::new(axes, regions, f32::from(ONE) * reach as f32)?;
        let unit = space.unit() / f32::from(ONE);
        Ok((space, sums, unit))
    }

    /// For each row, the dot product of its cells with inputs from -1 to 1.
    pub fn dots(&self) -> Result<Products> {
        // With strengths u and v, the product of two settings is 4uv - 2u - 2v + 1.
        let sum = |row| {
            let own = |delta| self.cells().map(move |cell| delta * i16::from(cell.0 == row));
            let deltas =
                own(4 * ONE).chain(vec![-2 * ONE; self.channels.len()]).chain(own(-2 * ONE));
            Sum {
                deltas: deltas.collect(),
                halves: 2 * i64::from(ONE) * self.channels.len() as i64,
            }
        };
        let inputs = self.channels.clone().map(input).map(Axis::signed).collect();
        self.products(inputs, |cell| cell.1, (0..self.rows).map(sum).collect(), self.channels.len())
    }

    /// For each channel, the sum of its cells under weights that add up to 1 at most.
    pub fn mixes(&self) -> Result<Products> {
        // A weight w times a setting of strength v is 2wv - w.
        let sum = |channel| {
            let own = self.cells().map(|cell| 2 * ONE * i16::from(cell.1 == channel));
            Sum { deltas: own.chain(vec![-ONE; self.rows]).collect(), halves: 0 }
        };
        let inputs = (0..self.rows).map(|row| Axis { tag: input(row), range: [0, 1] }).collect();
        self.products(inputs, |cell| cell.0, (0..self.channels.len()).map(sum).collect(), 1)
    }
}

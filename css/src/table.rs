//! Look-ups: a glyph for each channel, and for each entry a region that is off for all others.

use itertools::Itertools;

use crate::font::{Axis, DesignSpace, Sum, input, settings};
use crate::matrix::largest;
use crate::step::Bound;
use crate::{MOST_OUTPUTS, Machine, Result, Value, at_most};

/// Two axes name an entry of a page, each with a digit in this base, plus 1.
const BASE: usize = 64;
const PAGE: usize = BASE * BASE;

impl Machine {
    /// One entry of each channel. They are finite, and are rounded to 16 bits.
    pub fn look_up(&mut self, entry: Value, channels: &[Vec<f32>]) -> Result<Value> {
        const RANGE: usize = 2 * BASE;
        const LARGEST: f32 = 31000.0;
        at_most(MOST_OUTPUTS, channels.len(), "channels in a table")?;
        let entries = channels[0].len();
        let axes = [0, 1].map(|axis| Axis { tag: input(axis), range: [0, RANGE as i32] });
        let tent = |axis, digit| (axis, [0, 1, 2].map(|at| (digit + at) as f32 / RANGE as f32));
        let region = |entry| vec![tent(0, entry / BASE), tent(1, entry % BASE)];
        let space =
            DesignSpace::new(axes.into(), (0..entries.min(PAGE)).map(region).collect(), LARGEST)?;
        let unit = space.unit();

        let scales = channels.iter().map(|all| largest(all) / LARGEST).collect_vec();
        let page = |first: usize| {
            let sum = |(all, scale): (&Vec<f32>, &f32)| {
                let deltas = all[first..].iter().take(PAGE).map(|x| (x / scale).round() as i16);
                Sum { deltas: deltas.collect(), halves: 0 }
            };
            channels.iter().zip(&scales).map(sum).collect()
        };
        let face = self.fonts.add(space, &(0..entries).step_by(PAGE).map(page).collect_vec())?;

        let entry = self.spelling(entry).remove(0);
        let entry = self.pin(entry.through("round"));
        let digits = [entry.clone().quotient(BASE), entry.clone()].map(|x| x.modulo(BASE) + 1);
        let axes = format!("font-variation-settings:{}", settings(digits));
        let font = [face.page(&entry.quotient(PAGE)), axes];
        let sums = self.sums(font, channels.len(), &Bound::one())?;
        Ok(self.value(sums.into_iter().zip(scales).map(|(sum, scale)| sum * (scale * unit))))
    }
}

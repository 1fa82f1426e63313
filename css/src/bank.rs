//! Memory that outlives a row, and the operations across rows that read it.
//!
//! A bank keeps each row as axis settings, in properties that a transition holds at their old
//! value. Fonts multiply those settings by a step's inputs.

use itertools::Itertools;

use crate::machine::{Fault, result, settings};
use crate::units::{Geometry, MOST_OUTPUTS, Unit, input_tag};
use crate::{Expr, Machine, Result, Value, at_most};

/// A vector for each row of a pass.
#[derive(Clone, Copy, Debug)]
pub struct Bank(usize);

#[derive(Clone)]
pub struct Contents {
    /// The step that writes it.
    pub step: usize,
    pub rows: usize,
    /// The head and the channels of each group.
    pub groups: Vec<(usize, Vec<usize>)>,
    ranges: Vec<f32>,
}

impl Machine {
    /// Keeps `x` for each of `rows` rows, as `heads` equal runs of channels.
    /// The page stops with a message if a channel's size is ever beyond its range.
    pub fn store(&mut self, x: Value, rows: usize, heads: usize, ranges: &[f32]) -> Bank {
        let (bank, size) = (self.banks.len(), ranges.len() / heads);
        let mut groups = Vec::new();
        for head in 0..heads {
            let channels: Vec<_> = (head * size..(head + 1) * size).collect();
            groups.extend(channels.chunks(self.geometry.chunk).map(|run| (head, run.to_vec())));
        }
        let x = self.spelling(x);
        let cells: Vec<_> =
            x.into_iter().zip(ranges).map(|(x, &range)| self.pin(x / range)).collect();
        let step = self.step();
        let largest = Expr::greatest(cells.iter().map(|cell| cell.clone().through("abs")));
        step.raise(Fault::OutOfRange, Expr::from(1).below(largest));
        for (group, (_, channels)) in groups.iter().enumerate() {
            let setting =
                |(at, &channel): (usize, &usize)| format!("var(--tag{at}) {}", cells[channel]);
            step.set(
                format_args!("put{bank}-{group}"),
                channels.iter().enumerate().map(setting).join(","),
            );
        }
        self.banks.push(Contents { step: self.now(), rows, groups, ranges: ranges.to_vec() });
        Bank(bank)
    }

    /// For each head, the dot product of `x` with each row. It takes a step.
    pub fn dots(&mut self, x: Value, bank: Bank) -> Result<Vec<Vec<Expr>>> {
        let (Contents { rows, groups, ranges, .. }, geometry) =
            (self.banks[bank.0].clone(), self.geometry);
        let x = self.spelling(x);
        let x: Vec<_> = x.into_iter().zip(ranges).map(|(x, range)| self.pin(x * range)).collect();
        let (bound, later) = self.step().bound(&x);
        let inputs = groups.iter().map(|(_, channels)| {
            let own = channels.iter().map(|&channel| x[channel].clone() / bound.clone());
            own.pad_using(geometry.chunk, |_| 0.into()).collect()
        });
        self.read(bank, "dots", inputs.collect())?;
        let bound = self.pin(later);
        let dot = |head, row| {
            let own = groups.iter().positions(|group| group.0 == head);
            let part = |group| result(group * geometry.group() + row, geometry.dot_reading());
            Expr::sum(own.map(part)) * bound.clone()
        };
        let heads = groups.iter().map(|group| group.0).dedup();
        Ok(heads.map(|head| (0..rows).map(|row| dot(head, row)).collect()).collect())
    }

    /// The sum of the rows under each head's weights, which are not negative and add up to 1 at
    /// most. It takes a step.
    pub fn mix(&mut self, weights: &[Vec<Expr>], bank: Bank) -> Result<Value> {
        let (Contents { groups, ranges, .. }, geometry) =
            (self.banks[bank.0].clone(), self.geometry);
        self.read(bank, "mixes", groups.iter().map(|(head, _)| weights[*head].clone()).collect())?;
        let mut sums = Vec::new();
        for (group, (_, channels)) in groups.iter().enumerate() {
            let sum = |at| result(group * geometry.group() + at, geometry.mix_reading());
            sums.extend(
                channels.iter().enumerate().map(|(at, &channel)| sum(at) * ranges[channel]),
            );
        }
        Ok(self.value(sums))
    }

    fn read(&mut self, bank: Bank, unit: &str, inputs: Vec<Vec<Expr>>) -> Result<()> {
        let cells =
            (0..self.banks[bank.0].rows).map(|row| format!("var(--m{}-{row})", bank.0)).join(",");
        let outputs = inputs.len() * self.geometry.group();
        for (group, inputs) in inputs.into_iter().enumerate() {
            let step = self.step();
            step.set(format_args!("inputs{group}"), settings((0..).map(input_tag).zip(inputs)));
            step.rules +=
                &format!("#g{group}{{font-variation-settings:var(--inputs{group}),{cells}}}");
        }
        self.tick(unit, outputs)
    }

    pub(crate) fn groups(&self) -> usize {
        self.banks.iter().map(|bank| bank.groups.len()).fold(0, usize::max)
    }

    /// The two units that all banks share.
    pub(crate) fn bank_units(&self) -> Result<Vec<(String, Unit)>> {
        at_most(MOST_OUTPUTS, self.groups() * self.geometry.group(), "results from one step")?;
        if self.banks.is_empty() {
            return Ok(Vec::new());
        }
        let unit = |name: &str, make: fn(Geometry, usize) -> Result<Unit>| {
            Ok((name.to_owned(), make(self.geometry, self.groups())?))
        };
        [unit("dots", Geometry::dots), unit("mixes", Geometry::mixes)].into_iter().collect()
    }
}

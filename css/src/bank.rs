//! Memory that outlives a row, and the operations across rows that read it.
//!
//! A bank sleeps except in the steps that use it.

use itertools::{Itertools, izip};

use crate::font::settings;
use crate::geometry::{BankUse, Geometry};
use crate::relay::MOST_RELAYED;
use crate::step::{Bound, EARLY, Fault, magnitudes};
use crate::{Expr, Machine, Result, Value, at_most};

/// A vector for each row of a pass.
#[derive(Clone, Copy, Debug)]
pub struct Bank(usize);

#[derive(Clone)]
pub struct Contents {
    geometry: Geometry,
    /// The step that writes it.
    pub step: usize,
    ranges: Vec<f32>,
}

impl Machine {
    /// Keeps `x` for each of `rows` rows.
    /// The page stops with a message if a channel's size is ever beyond its range.
    pub fn store(&mut self, x: Value, rows: usize, usage: BankUse, ranges: &[f32]) -> Result<Bank> {
        at_most(MOST_RELAYED, ranges.len(), "channels in an attention or a kept row")?;
        self.early();
        let (bank, size) = (self.banks.len(), ranges.len() / usage.heads());
        let mut geometries = self.banks.iter().map(|bank| &bank.geometry);
        let geometry = match geometries
            .find(|geometry| (geometry.usage, geometry.rows, geometry.size) == (usage, rows, size))
        {
            Some(geometry) => geometry.clone(),
            None => {
                let geometry =
                    Geometry::new(format!("c{bank}"), usage, rows, size, &mut self.fonts)?;
                self.css += &geometry.css();
                geometry
            }
        };
        let x = self.spelling(x);
        let cells = izip!(x, ranges).map(|(x, &range)| self.pin(x / range)).collect_vec();
        let step = self.step();
        step.raise(Fault::OutOfRange, Expr::from(1).below(Expr::greatest(magnitudes(&cells))));
        step.wake(format_args!("#m{bank}"));
        step.set(format_args!("#m{bank}"), "open", Expr::row());
        self.css += &geometry.puts(bank, &cells);
        // A chain can only use the anchors that come before it.
        let is_first = matches!(usage, BankUse::Keys(_));
        self.relay.add_source(&format!("m{bank}"), &geometry.html(bank), is_first);
        self.banks.push(Contents { geometry, step: self.now(), ranges: ranges.to_vec() });
        Ok(Bank(bank))
    }

    /// One row of a bank. Its number may depend on the current row and on inputs.
    pub fn recall(&mut self, row: Expr, bank: Bank) -> Result<Value> {
        self.early();
        self.step().set(format_args!("#m{}", bank.0), "recalled", row.calc());
        self.step().set(format_args!("#m{}", bank.0), "inputs", settings([1.into()]));
        self.mixed(bank)
    }

    /// The sum of the rows whose truth holds, over their number or over `floor` if that is greater.
    /// The truths may depend on the current row and on inputs.
    pub fn mean(&mut self, counts: Vec<Expr>, floor: f32, bank: Bank) -> Result<Value> {
        self.early();
        let counts = counts.into_iter().map(|counts| self.pin(counts)).collect_vec();
        let total = self.pin(Expr::sum(counts.clone()).max(floor.max(f32::MIN_POSITIVE)));
        let weights = settings(counts.into_iter().map(|counts| counts / total.clone()));
        self.step().set(format_args!("#m{}", bank.0), "inputs", weights);
        self.mixed(bank)
    }

    /// For each head, the values under a softmax of the query's dot products with the keys.
    /// `score` takes a row and its dot product, and gives its score and whether it counts. Those
    /// may also depend on the current row and on inputs. Rows that are yet to be stored never count.
    pub fn attend(
        &mut self,
        query: Value,
        [keys, values]: [Bank; 2],
        score: impl Fn(usize, Expr) -> (Expr, Expr),
    ) -> Result<Value> {
        self.early();
        let Contents { geometry, ranges, .. } = self.banks[keys.0].clone();
        let query = self.spelling(query);
        let query = izip!(query, ranges).map(|(x, range)| self.pin(x * range));
        for (head, query) in query.collect_vec().chunks(geometry.size).enumerate() {
            let step = self.step();
            let bound = Bound::above(magnitudes(query), step).size;
            let inputs = settings(query.iter().map(|x| x.clone() / bound.clone()));
            step.set(format_args!("#m{}-{head}", keys.0), "inputs", inputs);
            step.set(format_args!("#m{}-{head}", values.0), "bound", bound);
        }
        let stored = self.open(keys);

        let weigher = format!("#m{} .weights", values.0);
        self.step().scope.clone_from(&weigher);
        let dots = self.chained(geometry.rows, Expr::var("bound") * geometry.unit);
        let scores = dots.into_iter().enumerate().map(|(row, dot)| {
            let (score, counts) = score(row, dot);
            (score, counts * Expr::from(row).below(stored.clone()))
        });
        let weights = self.softmax(scores.collect());
        self.step().set(weigher, "inputs", settings(weights));
        self.step().scope = EARLY.into();
        self.mixed(values)
    }

    /// Wakes a bank and sets the tiles that hold something. Returns the rows that it has by now.
    fn open(&mut self, bank: Bank) -> Expr {
        let Contents { step, geometry: Geometry { rows, .. }, .. } = self.banks[bank.0];
        let stored = if step < self.pass_start { rows.into() } else { Expr::row() + 1 };
        self.step().wake(format_args!("#m{}", bank.0));
        self.step().set(format_args!("#m{}", bank.0), "stored", stored.calc());
        stored
    }

    fn mixed(&mut self, bank: Bank) -> Result<Value> {
        self.open(bank);
        let Contents { geometry, ranges, .. } = self.banks[bank.0].clone();
        let sums = self.relayed(ranges.len(), geometry.unit.into())?;
        Ok(self.value(izip!(sums, ranges).map(|(sum, range)| sum * range)))
    }
}

//! Operations within one row.

use itertools::izip;

use crate::machine::{result, settings};
use crate::units::{self, Column, DIGITS, MOST_OUTPUTS, Reading, Unit, input_tag};
use crate::{Expr, Machine, Result, Value, at_most};

impl Machine {
    /// The sum of `x` times each column, plus the column's bias. It takes a step.
    pub fn product(&mut self, x: Value, columns: &[Column], bias: &[f32]) -> Result<Value> {
        at_most(MOST_OUTPUTS, columns.len(), "results from one step")?;
        let x = self.elements(x);
        let (bound, later) = self.step().bound(&x);
        let sums = self.run(units::product(columns)?, x.into_iter().map(|x| x / bound.clone()))?;
        let bound = self.pin(later);
        Ok(self.value(izip!(sums, bias).map(|(sum, &bias)| sum * bound.clone() + bias)))
    }

    /// One entry of each column. It takes a step.
    pub fn look_up(&mut self, entry: Expr, columns: &[Column]) -> Result<Value> {
        at_most(MOST_OUTPUTS, columns.len(), "results from one step")?;
        let entry = self.pin(entry);
        let digits = [entry.clone().quotient(DIGITS) + 1, entry.modulo(DIGITS) + 1];
        let entries = self.run(units::table(columns)?, digits)?;
        Ok(self.value(entries))
    }

    fn run(
        &mut self,
        (unit, readings): (Unit, Vec<Reading>),
        inputs: impl IntoIterator<Item = Expr>,
    ) -> Result<Vec<Expr>> {
        let name = format!("u{}", self.units.len());
        self.step().set("inputs", settings((0..).map(input_tag).zip(inputs)));
        self.tick(&name, readings.len())?;
        self.units.push((name, unit));
        Ok(readings.into_iter().enumerate().map(|(at, reading)| result(at, reading)).collect())
    }

    /// `(x - mean) / sqrt(variance + epsilon) * gain + shift`.
    pub fn norm(&mut self, x: Value, gain: &[f32], shift: &[f32], epsilon: f32) -> Value {
        let x = self.elements(x);
        let mean = self.pin(Expr::sum(x.clone()) / x.len());
        let centred = || x.iter().map(|x| x.clone() - mean.clone());
        let variance = Expr::sum(centred().map(|x| Expr::call("pow", [x, 2.into()]))) / x.len();
        let deviation = self.pin((variance + epsilon).through("sqrt"));
        let scaled = |(x, &gain, &shift): (Expr, &f32, &f32)| x / deviation.clone() * gain + shift;
        self.value(izip!(centred(), gain, shift).map(scaled))
    }

    /// A softmax over the scores whose truth holds. If none does, all weights are 0.
    pub fn softmax(&mut self, scores: Vec<(Expr, Expr)>) -> Vec<Expr> {
        let scores: Vec<_> = (scores.into_iter())
            .map(|(score, counts)| (self.pin(counts.clone().select(score, f32::MIN)), counts))
            .collect();
        let top = self.pin(Expr::greatest(scores.iter().map(|(score, _)| score.clone())));
        let power = |(score, counts): (Expr, Expr)| self.pin((score - top.clone()).exp() * counts);
        let powers: Vec<_> = scores.into_iter().map(power).collect();
        let total = self.pin(Expr::sum(powers.clone()).max(1e-30));
        powers.into_iter().map(|power| power / total.clone()).collect()
    }

    /// The greatest of some numbers, and the first place that has it.
    pub fn argmax(&mut self, x: Vec<Expr>) -> (Expr, Expr) {
        let x: Vec<_> = x.into_iter().map(|x| self.pin(x)).collect();
        let (top, count) = (self.pin(Expr::greatest(x.clone())), x.len());
        let places = x.into_iter().enumerate().map(|(at, x)| x.below(top.clone()) * count + at);
        let place = self.pin(Expr::least(places));
        (top, place)
    }
}

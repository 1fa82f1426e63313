//! Operations that `calc()` does by itself.

use itertools::izip;

use crate::{Expr, Machine, Value};

impl Machine {
    /// `(x - mean) / sqrt(variance + epsilon) * gain + shift`.
    pub fn norm(&mut self, x: Value, gain: &[f32], shift: &[f32], epsilon: f32) -> Value {
        let x = self.elements(x);
        let mean = self.pin(Expr::sum(x.clone()) / x.len());
        let centred: Vec<_> = x.iter().map(|x| x.clone() - mean.clone()).collect();
        let squares = Expr::call("pow", [Expr::hypot(&centred), 2.into()]);
        let deviation = self.pin((squares / x.len() + epsilon).through("sqrt"));
        let scaled = |(x, &gain, &shift): (Expr, &f32, &f32)| x / deviation.clone() * gain + shift;
        self.value(izip!(centred, gain, shift).map(scaled))
    }

    /// A softmax over the scores whose truth holds. If none does, all weights are 0.
    pub fn softmax(&mut self, scores: Vec<(Expr, Expr)>) -> Vec<Expr> {
        let masked = |(score, counts): (Expr, Expr)| {
            let counts = self.pin(counts);
            (self.pin(counts.clone().select(score, f32::MIN)), counts)
        };
        let scores: Vec<_> = scores.into_iter().map(masked).collect();
        let top = self.pin(Expr::greatest(scores.iter().map(|(score, _)| score.clone())));
        let power = |(score, counts): (Expr, Expr)| self.pin((score - top.clone()).exp() * counts);
        let powers: Vec<_> = scores.into_iter().map(power).collect();
        let total = self.pin(Expr::sum(powers.clone()).max(1e-30));
        powers.into_iter().map(|power| power / total.clone()).collect()
    }
}

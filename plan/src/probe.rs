//! The inputs that a probe stands for.

use crate::{Plan, Probe, element_count};

impl Probe {
    /// The elements of each input, by the generator that [`Probe`] specifies.
    pub fn inputs(&self, plan: &Plan) -> Vec<Vec<i32>> {
        let mut state = self.seed;
        let mut next = |max: u32| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            if state >> 30 == 0 || max == 0 { 0 } else { (1 + (state >> 8) % max) as i32 }
        };
        let generate = |(index, input): (usize, &crate::Input)| {
            let max = self.greatest.get(index).copied().unwrap_or(input.range[1].unsigned_abs());
            (0..element_count(&input.shape, &self.dims))
                .map(|_| input.element.word(next(max)))
                .collect()
        };
        plan.inputs.iter().enumerate().map(generate).collect()
    }
}

//! Seeded inputs to time or calibrate on, for when nobody brings cases.

use oneplan_format::{Call, Plan};

/// Where generated inputs hold zeros, which is how nearly all models spell padding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Padding {
    /// Nowhere, so that no work can be skipped.
    None,
    /// In scattered places and at the ends of rows, but never in a row's first place.
    Ragged,
}

pub struct Generator(fastrand::Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn call(&mut self, plan: &Plan, dims: Vec<u32>, padding: Padding) -> Call {
        let input = |input: &oneplan_format::Input| {
            let shape: Vec<_> = input.shape.iter().map(|extent| extent.at(&dims)).collect();
            let values = self.input(&shape, input.range, padding);
            values.into_iter().map(|value| input.element.word(value)).collect()
        };
        Call { inputs: plan.inputs.iter().map(input).collect(), dims }
    }

    fn input(&mut self, shape: &[usize], range: [i32; 2], padding: Padding) -> Vec<i32> {
        let length = shape.last().copied().unwrap_or(1);
        let rows = shape.iter().rev().skip(1).product();
        (0..rows).flat_map(|_| self.row(length, range, padding)).collect()
    }

    fn row(&mut self, length: usize, [least, most]: [i32; 2], padding: Padding) -> Vec<i32> {
        let random = &mut self.0;
        // An input that indexes no table is a mask, and masks mostly hold 1.
        let usual = most.min(1)..=if most == i32::MAX { 1 } else { most };
        if padding == Padding::None {
            return (0..length).map(|_| random.i32(usual.clone())).collect();
        }
        let used = random.usize(length.div_ceil(2)..=length);
        let element = |at| match random.u8(..8) {
            _ if at >= used => 0,
            _ if at == 0 => random.i32(usual.clone()),
            0 => 0,
            // Special tokens, a pad id among them, have the lowest ids.
            1 => random.i32(least.max(-1)..=most.min(3)),
            2 => most,
            _ => random.i32(usual.clone()),
        };
        (0..length).map(element).collect()
    }
}

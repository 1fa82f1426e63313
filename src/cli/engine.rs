//! Answers cases on a device, a few at a time, so that memory does not grow with their number.

use anyhow::Result;
use itertools::Itertools;
use oneplan_format::{Plan, Tensor};
use oneplan_runtime::Player;

use crate::cases::Ready;

/// The words of inputs and outputs that are in memory together, unless one case has more.
pub const WAVE_WORDS: usize = 1 << 25;

pub type Outputs = Vec<Tensor<f32>>;

/// The outputs of each case in order, up to the first that fails.
pub fn answer(player: &mut Player, cases: &[Ready]) -> Vec<Result<Outputs>> {
    let calls = || cases.iter().map(|case| case.call.clone()).collect_vec();
    if let Some(Ok(all)) = (cases.len() > 1).then(|| player.run_all_blocking(&calls())) {
        return all.into_iter().map(Ok).collect();
    }
    // One by one, the case at fault shows itself.
    let answers = cases.iter().map(|case| Ok(player.run_blocking(&case.call)?));
    answers.take_while_inclusive(Result::is_ok).collect()
}

/// Cuts cases into stretches with at most `most` words of inputs and outputs, or of one case.
pub fn waves<'c>(plan: &Plan, mut cases: &'c [Ready], most: usize) -> Vec<&'c [Ready]> {
    let mut waves = Vec::new();
    while !cases.is_empty() {
        let words = cases.iter().scan(0, |words, Ready { call, .. }| {
            *words += plan.call_words(&call.dims) + plan.result_words(&call.dims);
            Some(*words)
        });
        let count = words.take_while(|&words| words <= most).count().max(1);
        waves.extend(cases.split_off(..count));
    }
    waves
}

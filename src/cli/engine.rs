//! Answers cases on a device, a few at a time, so that memory does not grow with their number.

use anyhow::{Result, anyhow};
use itertools::Itertools;
use oneplan::Oracle;
use oneplan_format::{Plan, Tensor};
use oneplan_runtime::Player;
use rayon::prelude::*;

use crate::cases::Ready;

/// The words of inputs and outputs that are in memory together, unless one case has more.
pub const WAVE_WORDS: usize = 1 << 25;

pub type Outputs = Vec<Tensor<f32>>;

pub enum Engine {
    Gpu(Box<Player>),
    Cpu(Oracle),
}

impl Engine {
    /// The outputs of each case in order, up to the first that fails.
    pub fn answer(&mut self, plan: &Plan, cases: &[Ready]) -> Vec<Result<Outputs>> {
        match self {
            Self::Gpu(player) => {
                let calls = || cases.iter().map(|case| case.call.clone()).collect_vec();
                if let Some(Ok(all)) = (cases.len() > 1).then(|| player.run_all_blocking(&calls()))
                {
                    return all.into_iter().map(Ok).collect();
                }
                // One by one, the case at fault shows itself.
                let answers = cases.iter().map(|case| Ok(player.run_blocking(&case.call)?));
                answers.take_while_inclusive(Result::is_ok).collect()
            }
            Self::Cpu(oracle) => {
                let answer = |case: &Ready| oracle.run(plan, &case.call).map_err(case_fault);
                cases.par_iter().map(answer).collect()
            }
        }
    }
}

/// The model has compiled, so what its interpreter then refuses is this case.
pub fn case_fault(error: oneplan::Error) -> anyhow::Error {
    match error {
        oneplan::Error::Refused(refusal) => {
            let at = refusal.node.map(|node| format!(" at {node}")).unwrap_or_default();
            anyhow!("the CPU cannot run it{at}: {}\n  remedy: shorten it", refusal.difference)
        }
        other => other.into(),
    }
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

//! The cases that a run calibrates on, and the others that it is measured on.

use std::collections::HashSet;

use itertools::Itertools;
use oneplan_format::{Call, Plan};
use oneplan_layers::Model;
use serde::Serialize;

use super::{Options, random};

/// What a set of cases may cost.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub cases: usize,
    /// Multiplications in one pass over the cases.
    pub work: u64,
    /// Elements in the widest layer's results, which calibration holds for all cases at once.
    pub elements: usize,
}

const CALIBRATION: Allowance = Allowance { cases: 4096, work: 200 << 30, elements: 1 << 25 };
/// Random inputs teach no more than a model's broad habits, which few of them show.
const GENERATED_CALIBRATION: Allowance = Allowance { cases: 128, work: 100 << 30, ..CALIBRATION };
const HELD_OUT: Allowance = Allowance { cases: 4096, work: 150 << 30, elements: 1 << 27 };
const GENERATED_HELD_OUT: Allowance = Allowance { cases: 256, work: 50 << 30, ..HELD_OUT };
/// Cases that run together: enough to reuse each weight, and few enough to stay in the cache.
const BATCH: Allowance = Allowance { cases: 16, work: u64::MAX, elements: 1 << 19 };

pub struct Samples<'a> {
    plan: &'a Plan,
    model: &'a Model,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Given,
    Generated,
}

/// Cases of one batch entry each.
pub struct Cases {
    pub calls: Vec<Call>,
    pub source: Source,
}

/// Cases that run together.
pub struct Batch {
    pub dims: Vec<usize>,
    pub inputs: Vec<Vec<i32>>,
}

impl<'a> Samples<'a> {
    pub fn new(plan: &'a Plan, model: &'a Model) -> Self {
        Self { plan, model }
    }

    /// The cases to calibrate on, and the cases to measure on. No case is in both.
    pub fn split(&self, options: &Options) -> (Cases, Cases) {
        let (offered, judges) = (self.spread(options.calibration), self.spread(options.cases));
        let reserved =
            if judges.is_empty() { offered.len().div_ceil(4).min(offered.len() / 2) } else { 0 };
        let (calibration, spare) =
            match self.affordable(&offered[..offered.len() - reserved], CALIBRATION) {
                [] => (self.generated(0, GENERATED_CALIBRATION), &[][..]),
                calls => (Cases::given(calls.to_vec()), &offered[calls.len()..]),
            };
        let seen: HashSet<_> = calibration.calls.iter().map(identity).collect();
        let unseen = judges.iter().filter(|call| !seen.contains(&identity(call))).cloned();
        let held_out = match (unseen.collect_vec(), self.affordable(spare, HELD_OUT)) {
            (unseen, _) if !unseen.is_empty() => Cases::given(unseen),
            (_, []) => self.generated(1, GENERATED_HELD_OUT),
            (_, spare) => Cases::given(spare.to_vec()),
        };
        (calibration, held_out)
    }

    /// As many of the first cases as the allowance covers, and at least one.
    pub fn affordable<'c>(&self, calls: &'c [Call], allowance: Allowance) -> &'c [Call] {
        let (mut work, mut elements) = (0, 0);
        let covered = calls.iter().take(allowance.cases).take_while(|call| {
            let dims = widened(&call.dims);
            let sizes = self.model.layers.iter().map(|layer| {
                let rows = layer.rows.at(&dims);
                work += (rows * layer.work_per_row().at(&dims)) as u64;
                rows * layer.width
            });
            elements += sizes.max().unwrap_or(0);
            work <= allowance.work && elements <= allowance.elements
        });
        &calls[..covered.count().max(1).min(calls.len())]
    }

    pub fn batches(&self, mut calls: &[Call]) -> Vec<Batch> {
        let mut batches = Vec::new();
        while !calls.is_empty() {
            let together =
                calls.split_off(..self.affordable(calls, BATCH).len()).unwrap_or_default();
            let joined = self.plan.join(together).into_iter().map(|batch| batch.call);
            batches.extend(
                joined.map(|call| Batch { dims: widened(&call.dims), inputs: call.inputs }),
            );
        }
        batches
    }

    /// The distinct entries of some calls, in an order whose every part samples the whole file.
    fn spread(&self, calls: &[Call]) -> Vec<Call> {
        let entries = calls.iter().flat_map(|call| {
            (0..call.dims[0]).map(|entry| self.plan.call_part(call, entry..entry + 1))
        });
        let distinct = entries.unique_by(|call| (call.dims.clone(), call.inputs.clone()));
        let numbered = distinct.zip(0u32..).sorted_by_key(|(_, index)| scrambled(*index));
        numbered.map(|(call, _)| call).collect()
    }

    fn generated(&self, seed: u64, allowance: Allowance) -> Cases {
        let calls = random::calls(self.plan, self.model, seed, allowance.cases);
        let allowance = Allowance { cases: calls.len(), ..allowance };
        Cases { calls: self.affordable(&calls, allowance).to_vec(), source: Source::Generated }
    }
}

impl Cases {
    fn given(calls: Vec<Call>) -> Self {
        Self { calls, source: Source::Given }
    }
}

fn identity(call: &Call) -> (&[u32], &[Vec<i32>]) {
    (&call.dims, &call.inputs)
}

fn widened(dims: &[u32]) -> Vec<usize> {
    dims.iter().map(|&size| size as usize).collect()
}

/// Multiples of the golden ratio, which spread consecutive numbers evenly.
fn scrambled(index: u32) -> u32 {
    index.wrapping_mul(0x9E37_79B9)
}

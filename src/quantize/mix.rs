//! Chooses an encoding for each tensor.
//!
//! Small errors in different tensors add in their squares. So it is enough to learn what each
//! tensor costs the outputs by itself, and to spend each byte where it saves the most.

use itertools::Itertools;
use oneplan_layers::WeightUse;

use super::encoding::Encoding;
use super::onnx::Document;
use super::targets::Target;
use super::{Format, Options};
use crate::error::Code;
use crate::{Error, Result};

const INT4: Encoding = Encoding::Int4 { block: 32 };
const LADDER: [Encoding; 6] = [
    Encoding::Int4 { block: 256 },
    Encoding::Int4 { block: 64 },
    INT4,
    Encoding::Int8,
    Encoding::F16,
    Encoding::F32,
];
/// In an int8 model, a table up to this many elements is cheap enough to keep in f16.
const SMALL_TABLE: usize = 1 << 18;
/// Unless told a size, an int4 model spends a further byte on every so many weights.
const WEIGHTS_PER_SPARE_BYTE: usize = 80;

/// One way to store a tensor.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub encoding: Encoding,
    pub bytes: usize,
}

/// The choices for each target, smallest first, and the bytes that they may take together.
pub struct Menu {
    pub choices: Vec<Vec<Choice>>,
    budget: usize,
}

impl Menu {
    /// `size` is that of the document with no tensor packed.
    pub fn new(
        document: &Document,
        size: usize,
        targets: &[Target],
        options: &Options,
    ) -> Result<Self> {
        let unpacked =
            targets.iter().map(|target| document.cost(target, &target.blank(Encoding::F32)));
        let fixed = size - unpacked.sum::<usize>();
        let mut menu = Self { choices: Vec::new(), budget: 0 };
        for target in targets {
            let (narrowest, usual, widest) = limits(target, options);
            let cheapest = |from| choices(document, target, from);
            let usual = cheapest(usual)[0];
            let allowed = cheapest(narrowest)
                .into_iter()
                .filter(|choice| rank(choice.encoding) <= rank(widest).max(rank(usual.encoding)));
            menu.choices.push(allowed.collect());
            let spare = target.stored.element_count() / WEIGHTS_PER_SPARE_BYTE;
            menu.budget += usual.bytes + spare;
        }
        let Some(most) = options.max_size else { return Ok(menu) };
        let least = fixed + menu.choices.iter().map(|choices| choices[0].bytes).sum::<usize>();
        if most < least {
            return Err(Error::refused(
                Code::TooLarge,
                format!(
                    "it takes at least {least} bytes in {}, and may take {most}",
                    options.format
                ),
                match options.format {
                    Format::Int4 => "raise --max-size",
                    _ => "raise --max-size, or choose a narrower format with --to",
                },
            ));
        }
        Ok(Self { budget: most - fixed, ..menu })
    }

    /// The encodings that lose least, given the loss of each choice for each target.
    pub fn choose(&self, losses: &[Vec<f64>]) -> Vec<Encoding> {
        let mut chosen = vec![0; self.choices.len()];
        let mut left =
            self.budget - self.choices.iter().map(|choices| choices[0].bytes).sum::<usize>();
        loop {
            let steps = chosen.iter().enumerate().flat_map(|(target, &now)| {
                let (choices, losses) = (&self.choices[target], &losses[target]);
                (now + 1..choices.len()).map(move |next| {
                    let bytes = choices[next].bytes - choices[now].bytes;
                    (target, next, bytes, (losses[now] - losses[next]) / bytes as f64)
                })
            });
            let worthwhile = steps.filter(|&(_, _, bytes, gain)| bytes <= left && gain > 0.0);
            let Some((target, next, bytes, _)) = worthwhile.max_by(|a, b| a.3.total_cmp(&b.3))
            else {
                return self
                    .choices
                    .iter()
                    .zip(chosen)
                    .map(|(all, one)| all[one].encoding)
                    .collect();
            };
            (chosen[target], left) = (next, left - bytes);
        }
    }
}

/// The narrowest encoding that a target may get, the one that its budget pays for, and the widest.
fn limits(target: &Target, options: &Options) -> (Encoding, Encoding, Encoding) {
    use Encoding::{F16, F32, Int8};
    let (is_small, is_sized) =
        (target.stored.element_count() <= SMALL_TABLE, options.max_size.is_some());
    match (options.format, target.usage) {
        (Format::F16, _) if !is_sized => (F16, F16, F16),
        (Format::F16, WeightUse::Vector) => (F16, F16, F16),
        (Format::F16, _) => (F16, F16, F32),
        (_, WeightUse::Vector) => (F32, F32, F32),
        (Format::Int8, _) if is_sized => (Int8, Int8, F32),
        (Format::Int8, WeightUse::Table) if is_small => (F16, F16, F16),
        (Format::Int8, _) => (Int8, Int8, Int8),
        (Format::Int4, _) if is_sized => (LADDER[0], INT4, F32),
        (Format::Int4, WeightUse::Table) if is_small => (Int8, Int8, F16),
        (Format::Int4, _) => (LADDER[0], INT4, Int8),
    }
}

/// The encodings from `narrowest` up that suit a target, each smaller than all that are wider.
fn choices(document: &Document, target: &Target, narrowest: Encoding) -> Vec<Choice> {
    let suitable = LADDER[rank(narrowest)..].iter().filter(|&&encoding| target.fits(encoding));
    let priced = suitable.map(|&encoding| Choice {
        encoding,
        bytes: document.cost(target, &target.blank(encoding)),
    });
    let mut least = usize::MAX;
    let mut useful = priced
        .rev()
        .filter(|choice| {
            let is_smaller = choice.bytes < least;
            least = least.min(choice.bytes);
            is_smaller
        })
        .collect_vec();
    useful.reverse();
    useful
}

fn rank(encoding: Encoding) -> usize {
    LADDER.iter().position(|&step| step == encoding).expect("every encoding is on the ladder")
}

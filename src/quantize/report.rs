//! What quantizing cost, on cases that it did not calibrate on.

use std::collections::BTreeMap;
use std::fmt;

use itertools::{Itertools, izip};
use oneplan_layers::{Kind, Model, Output};
use serde::Serialize;

use super::samples::{Batch, Cases, Source};
use crate::error::Quoted;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The size of the original, with its external data.
    pub original_bytes: usize,
    pub bytes: usize,
    /// How many weights each encoding holds.
    pub weights: BTreeMap<String, usize>,
    /// `None` if no rounding depended on any case.
    pub calibrated_on: Option<Sample>,
    pub measured_on: Sample,
    pub outputs: Vec<Difference>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sample {
    pub cases: usize,
    pub source: Source,
}

/// How one output differs from the original's. Empty slots do not count.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub name: String,
    pub rms_error: f64,
    pub largest_error: f64,
    #[serde(flatten)]
    pub agreement: Agreement,
}

/// Compares the vectors along an output's last axis.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub enum Agreement {
    /// Scores decide by their largest element, and a lone score by its sign.
    Scores {
        decisions: usize,
        changed_decisions: usize,
    },
    Embeddings {
        lowest_cosine: f64,
    },
}

impl Report {
    /// The least, over the outputs, of the share of unchanged decisions or the lowest cosine.
    pub fn agreement(&self) -> f64 {
        let share = |output: &Difference| match output.agreement {
            Agreement::Scores { decisions, changed_decisions: changed } => {
                (decisions.max(1) - changed) as f64 / decisions.max(1) as f64
            }
            Agreement::Embeddings { lowest_cosine } => lowest_cosine,
        };
        self.outputs.iter().map(share).fold(1.0, f64::min)
    }
}

impl From<&Cases> for Sample {
    fn from(cases: &Cases) -> Self {
        Self { cases: cases.calls.len(), source: cases.source }
    }
}

/// The elements of each output, for each batch.
type Answers = [Vec<Vec<f32>>];

impl Difference {
    pub(super) fn all(
        model: &Model,
        batches: &[Batch],
        expected: &Answers,
        found: &Answers,
    ) -> Vec<Self> {
        let compare = |(index, output): (usize, &Output)| {
            let vectors = izip!(batches, expected, found).flat_map(|(batch, expected, found)| {
                let length = output.shape.last().map_or(1, |size| size.at(&batch.dims));
                let length = if output.shape.len() == 1 { 1 } else { length };
                expected[index].chunks(length).zip(found[index].chunks(length))
            });
            Self::of(&output.name, &model.layers[output.layer].kind, vectors)
        };
        model.outputs.iter().enumerate().map(compare).collect()
    }

    /// The mean squared error, summed over the outputs.
    pub(super) fn loss(
        model: &Model,
        batches: &[Batch],
        expected: &Answers,
        found: &Answers,
    ) -> f64 {
        let differences = Self::all(model, batches, expected, found);
        differences.iter().map(|output| output.rms_error * output.rms_error).sum()
    }

    fn of<'a>(
        name: &str,
        kind: &Kind,
        vectors: impl Iterator<Item = (&'a [f32], &'a [f32])>,
    ) -> Self {
        let filler = kind.filler();
        let mut agreement = match kind.describe().gives_scores {
            true => Agreement::Scores { decisions: 0, changed_decisions: 0 },
            false => Agreement::Embeddings { lowest_cosine: 1.0 },
        };
        let (mut count, mut squares, mut largest_error) = (0, 0.0, 0.0f64);
        for (expected, found) in vectors {
            let before = count;
            for (&expected, &found) in
                expected.iter().zip(found).filter(|(x, _)| Some(**x) != filler)
            {
                let error = (f64::from(found) - f64::from(expected)).abs();
                let error = if error.is_nan() { f64::INFINITY } else { error };
                (count, squares, largest_error) =
                    (count + 1, squares + error * error, largest_error.max(error));
            }
            if count > before {
                agreement.add(expected, found);
            }
        }
        let rms_error = (squares / count.max(1) as f64).sqrt();
        Self { name: name.to_owned(), rms_error, largest_error, agreement }
    }
}

impl Agreement {
    fn add(&mut self, expected: &[f32], found: &[f32]) {
        match self {
            Self::Scores { decisions, changed_decisions } => {
                *decisions += 1;
                *changed_decisions += usize::from(decision(expected) != decision(found));
            }
            Self::Embeddings { lowest_cosine } if expected != found => {
                let dot = |a: &[f32], b: &[f32]| {
                    izip!(a, b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>()
                };
                let cosine =
                    dot(expected, found) / (dot(expected, expected) * dot(found, found)).sqrt();
                *lowest_cosine = lowest_cosine.min(if cosine.is_nan() { 0.0 } else { cosine });
            }
            Self::Embeddings { .. } => {}
        }
    }
}

fn decision(scores: &[f32]) -> Option<usize> {
    match scores {
        _ if scores.iter().any(|score| score.is_nan()) => None,
        [score] => Some(usize::from(*score > 0.0)),
        _ => scores.iter().position_min_by(|a, b| b.total_cmp(a)),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { original_bytes, bytes, measured_on, .. } = self;
        let share = 100.0 * *bytes as f64 / *original_bytes as f64;
        writeln!(f, "size: {bytes} bytes, {share:.1}% of {original_bytes}")?;
        let weights = self.weights.iter().map(|(encoding, count)| format!("{count} {encoding}"));
        writeln!(f, "weights: {}", weights.format(", "))?;
        if let Some(sample) = self.calibrated_on {
            writeln!(f, "calibrated on: {sample}")?;
        }
        write!(f, "measured on: {measured_on}, unseen by calibration")?;
        self.outputs.iter().try_for_each(|output| write!(f, "\n{output}"))
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.source {
            Source::Given => write!(f, "{} of your cases", self.cases),
            Source::Generated => write!(f, "{} generated cases of random ids", self.cases),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, rms_error, largest_error, agreement } = self;
        write!(
            f,
            "output {}: RMS error {rms_error:.5}, largest {largest_error:.5}, ",
            Quoted(name)
        )?;
        match *agreement {
            Agreement::Scores { decisions, changed_decisions: changed } => {
                let share = 100.0 * changed as f64 / decisions.max(1) as f64;
                write!(f, "changed decisions {changed} of {decisions} ({share:.2}%)")
            }
            Agreement::Embeddings { lowest_cosine } => {
                write!(f, "lowest cosine {lowest_cosine:.5}")
            }
        }
    }
}

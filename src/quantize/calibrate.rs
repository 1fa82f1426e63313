//! Runs the calibration cases, to learn what each tensor can lose and then to round them all.

use ndarray::Array2;
use oneplan_layers::Model;
use oneplan_layers::WeightUse;

use super::Progress;
use super::encoding::{Encoding, Packed};
use super::feedback::Feedback;
use super::mix::Choice;
use super::report::Difference;
use super::round::pack;
use super::samples::{Allowance, Cases, Samples, Source};
use super::stream::Stream;
use super::targets::Target;

/// The cases whose moments stand in for all of them while tensors are compared.
const SURVEY: Allowance = Allowance { cases: 512, work: 32 << 30, elements: 1 << 24 };
/// The cases that run once for every tensor.
const TRIAL: Allowance = Allowance { cases: 128, work: 8 << 30, elements: 1 << 22 };
/// Each such run crosses the model, so beyond this many tensors the cases thin out in proportion.
/// Their number times the tensors' then stays the same, and the time grows as the depth does.
const TENSORS_AT_FULL_TRIAL: usize = 48;
const TRIAL_BATCHES: usize = 2;

pub struct Calibration<'a> {
    pub model: &'a Model,
    pub targets: &'a [Target],
    pub samples: &'a Samples<'a>,
    pub cases: &'a Cases,
    pub progress: Progress<'a>,
}

impl Calibration<'_> {
    /// The squared error in the outputs that each choice for each target causes by itself.
    /// The smallest choice is tried; the others are scaled by the errors in their own layer.
    pub fn losses(&self, choices: &[Vec<Choice>]) -> Vec<Vec<f64>> {
        if choices.iter().all(|choices| choices.len() == 1) {
            return vec![vec![0.0]; choices.len()];
        }
        // The trial takes cases from the other end, since a rounding flatters those that it saw.
        let backwards: Vec<_> = self.cases.calls.iter().rev().cloned().collect();
        let tensors = choices.iter().filter(|choices| choices.len() > 1).count();
        let cases = (TRIAL.cases * TENSORS_AT_FULL_TRIAL).div_ceil(tensors).min(TRIAL.cases);
        let surveyed = self.samples.affordable(&self.cases.calls, SURVEY);
        let tried = self.samples.affordable(&backwards, Allowance { cases, ..TRIAL });
        // However few they are, they stay in several batches, since batches run side by side.
        let tried = tried.chunks(cases.div_ceil(TRIAL_BATCHES));
        let tried = tried.flat_map(|calls| self.samples.batches(calls));
        let batches = [self.samples.batches(surveyed), tried.collect()];
        let [mut survey, mut trial] =
            batches.each_ref().map(|batches| Stream::new(self.model, batches));
        let expected = trial.clone().finish();

        let weigh = |(target, choices): (&Target, &Vec<Choice>)| {
            let [smallest, wider @ ..] = &choices[..] else { return Vec::new() };
            if wider.is_empty() {
                return vec![0.0];
            }
            survey.advance_to(target.first_reader);
            trial.advance_to(target.first_reader);
            let (matrix, feedback) =
                (target.matrix(), survey.feedback(target, None, self.damping()));
            let packed = |choice: &Choice| pack(matrix.view(), choice.encoding, feedback.as_ref());
            let local = |packed: &Packed| local_loss(&matrix, packed, feedback.as_ref());

            let (mut changed, tried) = (trial.clone(), packed(smallest));
            changed.replace(target, &tried);
            let loss = Difference::loss(self.model, &batches[1], &expected, &changed.finish());
            let sensitivity = loss / local(&tried).max(f64::MIN_POSITIVE);
            let others = wider.iter().map(|choice| sensitivity * local(&packed(choice)));
            [loss].into_iter().chain(others).collect()
        };
        self.reporting("weighing tensors").zip(choices).map(weigh).collect()
    }

    /// Rounds the targets in turn, each on the results of those that are already rounded.
    pub fn pack(&self, encodings: &[Encoding]) -> Vec<Packed> {
        let batches = self.samples.batches(&self.cases.calls);
        let mut stream = Stream::new(self.model, &batches);
        // What corrects earlier layers' errors on random inputs does harm on real ones.
        let mut original = (self.cases.source == Source::Given).then(|| stream.clone());
        let mut last = (None, None);
        let round = |(target, &encoding): (&Target, &Encoding)| {
            let has_codes = matches!(encoding, Encoding::Int4 { .. } | Encoding::Int8);
            let input = target.input.filter(|_| has_codes);
            if input.is_some() && input != last.0 {
                stream.advance_to(target.first_reader);
                original.iter_mut().for_each(|original| original.advance_to(target.first_reader));
                // A table's own layer has no errors to correct.
                let original = original.as_ref().filter(|_| target.usage != WeightUse::Table);
                last = (input, stream.feedback(target, original, self.damping()));
            }
            let packed = pack(target.matrix().view(), encoding, input.and(last.1.as_ref()));
            if encoding != Encoding::F32 {
                stream.replace(target, &packed);
            }
            packed
        };
        self.reporting("rounding").zip(encodings).map(round).collect()
    }

    /// Random inputs are less like the real ones, so they are trusted less.
    fn damping(&self) -> f32 {
        match self.cases.source {
            Source::Given => 0.005,
            Source::Generated => 0.1,
        }
    }

    fn reporting(&self, stage: &'static str) -> impl Iterator<Item = &Target> {
        self.targets.iter().enumerate().map(move |(done, target)| {
            (self.progress)(stage, done, self.targets.len());
            target
        })
    }
}

fn local_loss(matrix: &Array2<f32>, packed: &Packed, feedback: Option<&Feedback>) -> f64 {
    let mut errors = packed.decoded(matrix.view()) - matrix;
    if let Some(feedback) = feedback {
        errors = feedback.weighed(errors.view());
    }
    errors.fold(0.0, |sum, &error| sum + f64::from(error) * f64::from(error))
}

//! The lists with which a visitor puts a question to a scorer.

use itertools::{Itertools, izip};
use oneplan_css::{Choice, Expr, Scorer};
use oneplan_format::{Call, Plan, Question};
use serde::Deserialize;

use super::refusal::neither;
use crate::error::Quoted;
use crate::{Error, Result};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Form {
    pub title: Option<String>,
    /// The context is the chosen texts, one after another.
    pub context: Vec<Field>,
    pub options: Vec<Field>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub label: String,
    /// `None` leaves an option's slot empty.
    pub choices: Vec<Option<String>>,
    /// What the list shows for each choice, if not its text.
    #[serde(default)]
    pub shown: Vec<String>,
    /// Its row and column in the grid of the context, from 1.
    pub cell: Option<[u16; 2]>,
}

/// A form as it fills one model's inputs.
pub(super) struct Bound {
    pub dims: Vec<usize>,
    pub inputs: Vec<Vec<Expr>>,
    pub scorer: Scorer,
}

fn unfit(cause: impl std::fmt::Display) -> Error {
    Error::unreadable(format!("the form cannot be used: {cause}"), "see \"Forms\" in docs/css.md")
}

impl Form {
    pub fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| unfit(Quoted(&error.to_string())))
    }

    /// The question for one choice from each field: those of the context, and then the options.
    pub fn question(&self, picks: &[usize]) -> Question {
        let mut texts =
            izip!(self.fields(), picks).map(|(field, &pick)| field.choices[pick].clone());
        let context = texts.by_ref().take(self.context.len()).flatten().collect();
        Question { context, options: texts.collect(), truncate: false }
    }

    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.context.iter().chain(&self.options)
    }

    /// Each field's longest choice.
    fn longest(&self) -> Vec<usize> {
        let longest = |field: &Field| {
            field.choices.iter().position_max_by_key(|text| text.as_ref().map(String::len))
        };
        self.fields().map(|field| longest(field).unwrap_or(0)).collect()
    }

    fn call(&self, plan: &Plan, picks: &[usize]) -> Result<Call> {
        plan.encode(&self.question(picks)).map_err(unfit)
    }

    /// The inputs for seeded picks. The first option is filled, so that there is a question.
    pub(super) fn sample(&self, plan: &Plan, seed: u64) -> Result<Vec<Vec<i32>>> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut picks: Vec<_> =
            self.fields().map(|field| random.usize(..field.choices.len())).collect();
        if self.question(&picks).options.iter().all(Option::is_none) {
            picks[self.context.len()] = self.longest()[self.context.len()];
        }
        Ok(self.call(plan, &picks)?.inputs)
    }

    /// Finds the elements that each field controls, by changing one field at a time.
    pub(super) fn bound(&self, plan: &Plan, name: &str) -> Result<Bound> {
        if plan.text.is_none() || plan.dims.iter().skip(1).any(|dim| dim.max > 1) {
            return Err(neither("a form needs a scorer over bytes whose sizes are all fixed"));
        }
        self.check()?;
        let longest = self.longest();
        let usual = self.call(plan, &longest)?;
        let constant =
            |input: &Vec<i32>| input.iter().map(|&value| Expr::from(value as f32)).collect_vec();
        let mut inputs = usual.inputs.iter().map(constant).collect_vec();
        let mut fields = Vec::new();
        for (at, field) in self.fields().enumerate() {
            let call =
                |pick| self.call(plan, &[&longest[..at], &[pick], &longest[at + 1..]].concat());
            let calls: Vec<_> = (0..field.choices.len()).map(call).try_collect()?;
            let places = usual
                .inputs
                .iter()
                .enumerate()
                .flat_map(|(input, all)| (0..all.len()).map(move |at| (input, at)));
            let varies = |&(input, at): &(usize, usize)| {
                !calls.iter().map(|call| call.inputs[input][at]).all_equal()
            };
            let places = places.filter(varies).collect_vec();
            places.iter().for_each(|&(input, at)| inputs[input][at] = Scorer::input(input, at));
            let choice = |(pick, (text, call)): (usize, (&Option<String>, &Call))| Choice {
                label: field
                    .shown
                    .get(pick)
                    .or(text.as_ref())
                    .map_or("(none)", |label| label)
                    .into(),
                empty: text.is_none(),
                sets: places
                    .iter()
                    .map(|&(input, at)| (input, at, call.inputs[input][at]))
                    .collect(),
            };
            let choices = izip!(&field.choices, &calls).enumerate().map(choice).collect();
            fields.push(oneplan_css::Field {
                label: field.label.clone(),
                cell: field.cell,
                choices,
            });
        }
        let options = fields.split_off(self.context.len());
        let scorer = Scorer {
            title: self.title.as_deref().unwrap_or(name).into(),
            context: fields,
            options,
        };
        Ok(Bound { dims: usual.dims.iter().map(|&size| size as usize).collect(), inputs, scorer })
    }

    /// No field's choice may move another field's bytes.
    fn check(&self) -> Result<()> {
        if self.options.len() < 2 {
            return Err(unfit("it needs two options or more"));
        }
        for (at, field) in self.fields().enumerate() {
            let lengths = || field.choices.iter().map(|text| text.as_ref().map(String::len));
            let trouble = if lengths().flatten().next().is_none() {
                "needs a choice that is text"
            } else if ![0, field.choices.len()].contains(&field.shown.len()) {
                "needs as many entries in \"shown\" as in \"choices\""
            } else if at + 1 < self.context.len() && !lengths().all_equal() {
                "needs choices with equal numbers of bytes, as it is not the context's last"
            } else {
                continue;
            };
            return Err(unfit(format_args!("the field {} {trouble}", Quoted(&field.label))));
        }
        Ok(())
    }
}

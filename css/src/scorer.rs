//! A page of drop-down lists that marks the best of some options.

use itertools::Itertools;

use crate::circuit::{Circuit, typed};
use crate::page::{File, STATUS, select, when_chosen};
use crate::{Expr, Machine, Result, Value};

/// A drop-down list. It starts on its first choice.
pub struct Field {
    pub label: String,
    /// Its row and column in a grid, from 1.
    pub cell: Option<[u16; 2]>,
    pub choices: Vec<Choice>,
}

pub struct Choice {
    pub label: String,
    /// Whether it leaves an option's slot empty.
    pub empty: bool,
    /// The elements of the inputs that it sets: an input, a place and a value.
    pub sets: Vec<(usize, usize, i32)>,
}

pub struct Scorer {
    pub title: String,
    pub context: Vec<Field>,
    /// One for each of the first rows of the last pass.
    pub options: Vec<Field>,
}

impl Scorer {
    /// An element of an input that some field sets.
    pub fn input(input: usize, place: usize) -> Expr {
        Expr::var(format_args!("in{input}-{place}"))
    }

    /// The place of the choice that an option's list is on.
    pub fn pick(option: usize) -> Expr {
        Expr::var(format_args!("option{option}-pick"))
    }

    /// Ends the last pass, which gives each of its rows a score, and builds the page.
    pub fn page(&self, mut machine: Machine, score: Value) -> Result<Vec<File>> {
        machine.show(score, self.options.len());
        let mut css = include_str!("scorer.css").to_owned();
        machine.end_pass(self.options.len());
        let mut list = |id: String, field: &Field| {
            for (at, choice) in field.choices.iter().enumerate() {
                let mut sets = choice
                    .sets
                    .iter()
                    .map(|(input, place, value)| format!("--in{input}-{place}:{value};"));
                css += &when_chosen(
                    &id,
                    at,
                    &format!(
                        "{}--{id}-pick:{at};--{id}:{}",
                        sets.join(""),
                        u8::from(!choice.empty)
                    ),
                );
            }
            select(&id, &field.label, field.choices.iter().map(|choice| &choice.label))
        };
        let placed = |[row, column]: [u16; 2]| format!(" style=grid-area:{row}/{column}");
        let context = self.context.iter().enumerate().map(|(at, field)| {
            let place = field.cell.map(placed).unwrap_or_default();
            format!("<div{place}>{}</div>\n", list(format!("field{at}"), field))
        });
        let context: String = context.collect();
        let options = self.options.iter().enumerate().map(|(at, field)| {
            format!(
                "<div class=option id=slot{at}>{}<output></output></div>\n",
                list(format!("option{at}"), field)
            )
        });
        let options: String = options.collect();
        let controls = format!("<fieldset id=context>{context}</fieldset>");
        let html = format!(
            "<div id=shown><div class=\"latch out\"><fieldset id=options>{options}</fieldset></div></div>\n\
             {STATUS}"
        );
        css += &self.verdict();
        machine.page(&self.title, &controls, Circuit { html, css, fonts: Vec::new() })
    }

    /// Gives each option its share, and marks the first filled one that has the top score.
    fn verdict(&self) -> String {
        let count = self.options.len();
        let filled = |at: usize| Expr::var(format_args!("option{at}"));
        let score = |at| filled(at).select(Expr::var(format_args!("out-{at}")), -1e38);
        let weight = |at| (score(at) - Expr::var("top")).exp() * filled(at);
        let place = |at| (score(at).below(Expr::var("top")) + 1 - filled(at)) * count + at;
        let mut css = String::new();
        for (name, value) in [
            ("top", Expr::greatest((0..count).map(score))),
            ("total", Expr::sum((0..count).map(weight)).max(1)),
            ("best", Expr::least((0..count).map(place))),
        ] {
            css += &(typed(name, "number", 0) + &format!("#options{{--{name}:{value}}}\n"));
        }
        for at in 0..count {
            let (share, chosen) = (weight(at) / Expr::var("total"), Expr::var("best").equals(at));
            css += &format!("#slot{at}{{--share:{share};--chosen:{}}}\n", chosen.calc());
        }
        css
    }
}

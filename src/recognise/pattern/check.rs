//! Checks that a pattern is sound index notation, and writes out its alternatives.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::expr::{Class, Expr, Runner, Slot};
use super::parse::Line;

/// Bounds on what a short file can expand to.
const MOST_FORMS: usize = 64;
const MOST_SLOT_USES: usize = 64;

#[derive(Debug)]
pub struct Pattern {
    pub name: String,
    pub last_line: usize,
    pub outcome: Outcome,
    pub rows: Vec<String>,
    pub features: Vec<String>,
    /// The axes of the result: its rows and then its features.
    pub axes: Vec<String>,
    /// The result, written out once for each choice among the pattern's alternatives.
    pub forms: Vec<Expr>,
    /// The definitions before the last, each as a pattern of its own.
    pub parts: Vec<Pattern>,
}

/// What a match becomes.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// A layer, by the name of its builder.
    Layer(String),
    /// The name that a refusal gives to a feature that oneplan lacks.
    Missing(String),
    /// Nothing by itself: it is the definition of this name, on the way to a layer.
    Part(String),
}

#[derive(Default)]
pub struct Checker {
    outcome: Option<Outcome>,
    rows: Vec<String>,
    features: Vec<String>,
    classes: BTreeMap<String, Class>,
    /// The axes of each slot and definition. Every use must repeat them.
    axes: BTreeMap<String, Vec<String>>,
    /// Each name with its alternatives, in order of definition.
    definitions: Vec<(String, Vec<Expr>)>,
    used: BTreeSet<String>,
}

impl Checker {
    pub fn add(&mut self, line: Line) -> Result<(), String> {
        match line {
            Line::Declaration(keyword, names) => {
                names.into_iter().try_for_each(|name| self.declare(&keyword, name))
            }
            Line::Missing(feature) => self.conclude(Outcome::Missing(feature)),
            Line::Definition(slot, body) => self.define(slot, body),
        }
    }

    fn conclude(&mut self, outcome: Outcome) -> Result<(), String> {
        self.outcome.replace(outcome).map_or(Ok(()), |_| Err("a pattern is one layer".into()))
    }

    fn declare(&mut self, keyword: &str, name: String) -> Result<(), String> {
        if keyword == "layer" {
            return self.conclude(Outcome::Layer(name));
        } else if self.is_axis(&name) || self.classes.contains_key(&name) {
            return Err(format!("`{name}` is declared twice"));
        }
        let class = match keyword {
            "rows" | "features" => {
                if keyword == "rows" { &mut self.rows } else { &mut self.features }.push(name);
                return Ok(());
            }
            "tensors" => Class::Tensor,
            "weights" => Class::Weight,
            "masks" => Class::Mask,
            "inputs" => Class::Input,
            "numbers" => Class::Number,
            "others" => Class::Other,
            _ => return Err(format!("`{keyword}` is not a keyword")),
        };
        self.classes.insert(name, class);
        Ok(())
    }

    fn define(&mut self, slot: Slot, mut body: Expr) -> Result<(), String> {
        let continues = self.definitions.last().is_some_and(|(name, _)| *name == slot.name);
        if self.classes.contains_key(&slot.name) || (self.is_defined(&slot.name) && !continues) {
            return Err(format!("{slot} already has a meaning; keep alternatives together"));
        } else if body.slots().iter().any(|used| used.name == slot.name) {
            return Err(format!("{slot} is defined by itself"));
        }
        let free = self.free_axes(&mut body)?;
        if free != self.fix_axes(&slot)? {
            return Err(format!("{slot} must have just the free axes [{}]", free.iter().join(",")));
        }
        match self.definitions.last_mut() {
            Some((_, alternatives)) if continues => alternatives.push(body),
            _ => self.definitions.push((slot.name, vec![body])),
        }
        Ok(())
    }

    /// Also gives each slot its class.
    fn free_axes(&mut self, expr: &mut Expr) -> Result<BTreeSet<String>, String> {
        let (runs_along, operands) = match expr {
            Expr::Literal(_) => return Ok(BTreeSet::new()),
            Expr::Slot(slot) => {
                slot.class = self.classes.get(&slot.name).copied();
                if slot.class.is_none() && !self.is_defined(&slot.name) {
                    return Err(format!("{slot} is neither declared nor defined above"));
                } else if (slot.class == Some(Class::Number)) != slot.axes.is_empty() {
                    return Err(format!("{slot}: numbers have no axes, and all else has some"));
                }
                self.used.insert(slot.name.clone());
                return self.fix_axes(slot);
            }
            Expr::Apply(_, operands) => (None, operands),
            Expr::Along(runner, axis, operands) => (Some((*runner, axis)), operands),
        };
        let mut free = BTreeSet::new();
        for operand in operands {
            free.append(&mut self.free_axes(operand)?);
        }
        match runs_along {
            Some((runner, axis)) if !free.contains(axis) => {
                return Err(format!("nothing under `{}({axis})` has that axis", runner.name()));
            }
            Some((Runner::Sum | Runner::Mean | Runner::Pick, axis)) => _ = free.remove(axis),
            _ => {}
        }
        Ok(free)
    }

    fn fix_axes(&mut self, slot: &Slot) -> Result<BTreeSet<String>, String> {
        if let Some(unknown) = slot.axes.iter().find(|axis| !self.is_axis(axis)) {
            return Err(format!("`{unknown}` is not a declared axis"));
        } else if !slot.axes.iter().all_unique() {
            return Err(format!("{slot} has an axis twice"));
        } else if *self.axes.entry(slot.name.clone()).or_insert(slot.axes.clone()) != slot.axes {
            return Err(format!("{slot} has other axes elsewhere"));
        }
        self.used.extend(slot.axes.iter().cloned());
        Ok(slot.axes.iter().cloned().collect())
    }

    fn is_axis(&self, name: &String) -> bool {
        self.rows.contains(name) || self.features.contains(name)
    }

    fn is_defined(&self, name: &str) -> bool {
        self.definitions.iter().any(|(defined, _)| defined == name)
    }

    pub fn finish(self, name: &str, last_line: usize) -> Result<Pattern, String> {
        let outcome = self.outcome.clone().ok_or("the pattern names no layer")?;
        let ((result, _), parts) = self.definitions.split_last().ok_or("nothing is defined")?;
        let declared = self.rows.iter().chain(&self.features).chain(self.classes.keys());
        let mut names = declared.chain(parts.iter().map(|(name, _)| name));
        if let Some(unused) = names.find(|name| !self.used.contains(*name)) {
            return Err(format!("`{unused}` is never used"));
        }
        let tensors = self.classes.iter().filter(|(_, class)| **class == Class::Tensor);
        for tensor in tensors.map(|(name, _)| name).chain([result]) {
            if !self.axes[tensor].is_sorted_by_key(|axis| self.features.contains(axis)) {
                return Err(format!("`{tensor}` must have its rows before its features"));
            }
        }
        let (rows, features) = (&self.rows, &self.features);
        let pattern = |outcome, axes, definitions| {
            let (name, rows, features) = (name.to_owned(), rows.clone(), features.clone());
            let forms = forms(&self.definitions[..definitions])?;
            Ok(Pattern { name, last_line, outcome, rows, features, axes, forms, parts: Vec::new() })
        };
        let part = |(index, (part, _)): (usize, &(String, _))| {
            let axes = rows.iter().chain(features).filter(|axis| self.axes[part].contains(axis));
            pattern(Outcome::Part(part.clone()), axes.cloned().collect(), index + 1)
        };
        let whole: Result<_, String> =
            pattern(outcome, self.axes[result].clone(), self.definitions.len());
        let whole = Pattern { parts: parts.iter().enumerate().map(part).try_collect()?, ..whole? };
        match whole.forms.iter().any(|form| matches!(form, Expr::Slot(_))) {
            true => Err("the pattern computes nothing".into()),
            false => Ok(whole),
        }
    }
}

/// The last definition, written out. Within one form, every use of a name takes the same alternative.
fn forms(definitions: &[(String, Vec<Expr>)]) -> Result<Vec<Expr>, String> {
    let choices = definitions.iter().map(|(_, bodies)| bodies).multi_cartesian_product();
    let mut forms = Vec::new();
    for (count, choice) in choices.enumerate() {
        let mut written = BTreeMap::new();
        for ((name, _), body) in definitions.iter().zip(choice) {
            let body = substituted(body, &written);
            if count >= MOST_FORMS || body.slots().len() > MOST_SLOT_USES {
                return Err("the pattern is too large; split it".into());
            } else if has_two_free_factors(&body) {
                return Err(format!("a product in `{name}` has two numbers; only one can be told"));
            }
            written.insert(name, body);
        }
        let form = definitions.last().and_then(|(name, _)| written.remove(name));
        forms.extend(form.filter(|form| !forms.contains(form)));
    }
    Ok(forms)
}

fn substituted(expr: &Expr, written: &BTreeMap<&String, Expr>) -> Expr {
    let operands = || expr.operands().iter().map(|operand| substituted(operand, written)).collect();
    match expr {
        Expr::Literal(_) => expr.clone(),
        Expr::Slot(slot) => written.get(&slot.name).unwrap_or(expr).clone(),
        Expr::Apply(function, _) => Expr::Apply(*function, operands()),
        Expr::Along(runner, axis, _) => Expr::Along(*runner, axis.clone(), operands()),
    }
}

/// A model shows only the product of a product's numbers, inside and outside any sums.
fn has_two_free_factors(expr: &Expr) -> bool {
    fn free_factors(expr: &Expr) -> usize {
        let count = |factor: &Expr| match factor {
            Expr::Along(Runner::Sum | Runner::Mean, _, body) => free_factors(&body[0]),
            _ => usize::from(factor.as_number_slot().is_some()),
        };
        expr.factors().into_iter().map(count).sum()
    }
    free_factors(expr) > 1 || expr.operands().iter().any(has_two_free_factors)
}

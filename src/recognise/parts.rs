//! The slots of a match, as a builder takes them.

use std::collections::HashMap;

use oneplan_layers::size::Size;
use oneplan_layers::weight::Weight;
use oneplan_layers::{Condition, InputId, LayerId};

use super::found::Match;
use super::mask::{MaskTable, RowTest};
use super::slots::{Binding, SameWeight};
use crate::tidy::{Dims, TermId};

/// A part of a layer, or what keeps the match from being one.
pub type Built<T> = Result<T, String>;

/// What layers require of a model's batch, gathered as they are built.
#[derive(Default)]
pub struct Needs {
    /// What some layer reads again and again, as it would what a batch shares.
    pub shared_layers: Vec<LayerId>,
    pub shared_inputs: Vec<InputId>,
}

/// Its pattern fits the builder's signature, so a slot that is asked for is there.
pub struct Parts<'a, 'p> {
    pub found: Match<'p>,
    pub layers: &'a HashMap<TermId, LayerId>,
    pub dims: &'a mut Dims,
    pub needs: &'a mut Needs,
}

impl Parts<'_, '_> {
    pub fn optional<T>(&mut self, name: &str, take: fn(&mut Self, &str) -> T) -> Option<T> {
        self.found.slots.contains_key(name).then(|| take(self, name))
    }

    pub fn axis(&self, name: &str) -> Size {
        self.found.axes[name].clone()
    }

    pub fn fixed_axis(&self, name: &str) -> Built<usize> {
        self.axis(name).fixed().ok_or_else(|| format!("the axis `{name}` is dynamic"))
    }

    pub fn tensor(&mut self, name: &str) -> LayerId {
        let Binding::Tensor { term, is_shared } = self.found.slots[name] else { misfit(name) };
        self.needs.shared_layers.extend(is_shared.then_some(self.layers[&term]));
        self.layers[&term]
    }

    pub fn weight(&mut self, name: &str) -> Weight {
        let Binding::Weight(SameWeight(weight)) = &self.found.slots[name] else { misfit(name) };
        weight.clone()
    }

    pub fn input(&self, name: &str) -> InputId {
        let Binding::Input(input) = self.found.slots[name] else { misfit(name) };
        input
    }

    pub fn mask(&mut self, name: &str) -> MaskTable {
        let Binding::Mask(table) = &self.found.slots[name] else { misfit(name) };
        for test in &table.tests {
            if let RowTest::Passes { input, is_shared, .. } = *test {
                self.needs.shared_inputs.extend(is_shared.then_some(input));
            }
        }
        table.clone()
    }

    pub fn number(&mut self, name: &str) -> f32 {
        let Binding::Number(number) = self.found.slots[name] else { misfit(name) };
        number
    }

    /// A mask of ones and zeros.
    pub fn flags(&mut self, name: &str) -> Built<Condition> {
        let table = self.mask(name);
        if table.other_than(1.0) != Some(0.0) {
            return Err(format!("`{name}` is not just 0 and 1"));
        }
        table.equals(1.0)
    }

    pub fn finite(&mut self, name: &str) -> Built<f32> {
        let number = self.number(name);
        number
            .is_finite()
            .then_some(number)
            .ok_or_else(|| format!("`{name}` is {number}, not a finite number"))
    }

    /// A number that keeps a divisor from 0. GPUs may flush a subnormal one to 0.
    pub fn positive(&mut self, name: &str) -> Built<f32> {
        let number = self.finite(name)?;
        (number >= f32::MIN_POSITIVE)
            .then_some(number)
            .ok_or_else(|| format!("`{name}` is {number}, not above 0"))
    }
}

fn misfit(name: &str) -> ! {
    unreachable!("the signature gives `{name}` another class")
}

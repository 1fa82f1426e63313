//! Turns a match into a layer, checking the conditions that its numbers must meet.

use std::collections::HashMap;

use itertools::Itertools;
use oneplan_layers::scalar::Binary;
use oneplan_layers::size::Size;
use oneplan_layers::weight::Weight;
use oneplan_layers::{
    Attention, Condition, Formula, Hidden, Ids, InputId, Kind, LayerId, Map, MapWeight, Mask,
};

use super::mask::{MaskTable, RowTest, holds_at_start};
use super::matcher::Match;
use super::pattern::{Class, Expr, Slot};
use super::slots::{Binding, SameWeight};
use crate::tidy::{Dims, TermId, scalar};

/// A layer, or what keeps the match from being one.
type Built<T = Kind> = Result<T, String>;

type Builder = fn(&mut Parts) -> Built;

const BUILDERS: [(&str, Builder); 11] = [
    ("attention", attention),
    ("dot", |m| Ok(Kind::Dot { a: m.tensor("a")?, b: m.tensor("b")?, scale: m.finite("scale")? })),
    ("embed", embed),
    ("embed-count", embed_count),
    ("first", |m| Ok(Kind::First { x: m.tensor("x")?, length: m.axis("p")? })),
    ("linear", linear),
    ("map", map),
    ("mean", mean),
    ("norm", norm),
    ("softmax", |m| Ok(Kind::Softmax { x: m.tensor("x")?, length: m.axis("n")? })),
    ("unit-length", |m| Ok(Kind::UnitLength { x: m.tensor("x")?, floor: m.positive("floor")? })),
];

pub fn is_layer(name: &str) -> bool {
    BUILDERS.iter().any(|(layer, _)| *layer == name)
}

/// What layers require of a model's batch, gathered as they are built.
#[derive(Default)]
pub struct Needs {
    /// What some layer reads again and again, as it would what a batch shares.
    pub shared_layers: Vec<LayerId>,
    pub shared_inputs: Vec<InputId>,
}

/// The slots of a match that its layer has yet to take.
pub struct Parts<'a, 'p> {
    pub found: Match<'p>,
    pub layers: &'a HashMap<TermId, LayerId>,
    pub dims: &'a mut Dims,
    pub needs: &'a mut Needs,
}

pub fn build(mut parts: Parts) -> Built {
    let builder = BUILDERS.iter().find(|(layer, _)| *layer == parts.found.pattern.layer);
    let kind = builder.ok_or("the pattern's layer is unknown")?.1(&mut parts)?;
    match parts.found.slots.keys().next() {
        Some(left) => Err(format!("the layer has no use for the pattern's `{left}`")),
        None => Ok(kind),
    }
}

fn embed(m: &mut Parts) -> Built {
    let table = m.weight("table")?;
    let Binding::Input(input) = m.take("ids")? else { return Err(lacks("ids")) };
    Ok(Kind::Embed { ids: Ids::Input(input), table })
}

fn embed_count(m: &mut Parts) -> Built {
    let (table, length) = (m.weight("table")?, m.axis("p")?);
    let offset = m.optional("offset", Parts::finite)?.unwrap_or(0.0);
    let room = m
        .fixed_axis("e")?
        .checked_sub((offset as usize).saturating_add(1))
        .filter(|_| offset >= 0.0);
    room.and_then(|room| m.dims.bound(&length, room)).ok_or("a position can miss the table")?;
    let ids = Ids::Count { counted: m.flags("counted")?, length, offset: offset as usize };
    Ok(Kind::Embed { ids, table })
}

fn norm(m: &mut Parts) -> Built {
    let (scale, width) = (m.finite("scale")?, m.fixed_axis("c")?);
    let gain = match m.optional("gain", Parts::weight)? {
        Some(gain) => scaled(gain, scale),
        None => scalar(scale).broadcast(&[width]),
    };
    let shift = m.optional("shift", Parts::weight)?;
    Ok(Kind::Norm { x: m.tensor("x")?, gain, shift, epsilon: m.positive("epsilon")? })
}

fn linear(m: &mut Parts) -> Built {
    let matrix = scaled(m.weight("matrix")?, m.finite("scale")?);
    Ok(Kind::Linear { x: m.tensor("x")?, matrix, bias: m.optional("bias", Parts::weight)? })
}

fn scaled(weight: Weight, scale: f32) -> Weight {
    if scale == 1.0 { weight } else { weight.combined(Binary::Mul, &scalar(scale)) }
}

/// The pattern's own expression is the layer, so a new element-wise pattern needs no code.
fn map(m: &mut Parts) -> Built {
    let (mut map, mut leaves) = (Map::new(Formula::Number(0.0), []), HashMap::new());
    for slot in m.found.form.slots().into_iter().unique_by(|slot| &slot.name) {
        leaves.insert(slot.name.as_str(), leaf(m, slot, &mut map)?);
    }
    Ok(Kind::Map(Map { formula: formula(m.found.form, &leaves)?, ..map }))
}

/// Adds what a slot holds to a map, and gives the formula that reads it.
fn leaf(m: &mut Parts, slot: &Slot, map: &mut Map) -> Built<Formula> {
    let name = slot.name.as_str();
    Ok(match slot.class {
        Some(Class::Tensor) => {
            let layer = m.tensor(name)?;
            let place = map.operands.iter().take_while(|&&earlier| earlier != layer).count();
            map.operands.extend((place == map.operands.len()).then_some(layer));
            Formula::Operand(place)
        }
        Some(Class::Weight) => {
            map.weights.push(match &slot.axes[..] {
                [row, _] => MapWeight::Table { table: m.weight(name)?, period: m.axis(row)? },
                _ => MapWeight::Vector(m.weight(name)?),
            });
            Formula::Weight(map.weights.len() - 1)
        }
        Some(Class::Mask) => {
            map.conditions.push(m.flags(name)?);
            Formula::Holds(map.conditions.len() - 1)
        }
        _ => Formula::Number(m.finite(name)?),
    })
}

fn formula(expr: &Expr, leaves: &HashMap<&str, Formula>) -> Built<Formula> {
    Ok(match expr {
        Expr::Literal(number) => Formula::Number(*number as f32),
        Expr::Slot(slot) => leaves[slot.name.as_str()].clone(),
        Expr::Apply(function, operands) => {
            let operands = operands.iter().map(|operand| formula(operand, leaves));
            Formula::Apply(*function, operands.try_collect()?)
        }
        Expr::Along(runner, ..) => return Err(format!("a map has no `{}`", runner.name())),
    })
}

fn attention(m: &mut Parts) -> Built {
    let keys = m.axis("k")?;
    let empty = m.optional("empty", Parts::number)?;
    let mask = match (m.optional("bias", Parts::mask)?, m.optional("visible", Parts::mask)?) {
        (Some(mut bias), None) => {
            let added =
                bias.other_than(0.0).ok_or("the mask adds more than 0 and one other number")?;
            let causal = bias.take_causal(added);
            Some(Mask {
                visible: bias.equals(0.0)?,
                causal,
                hidden: hidden(added, Hidden::Shifted)?,
            })
        }
        (None, Some(mut visible)) => {
            let (causal, hidden) =
                (visible.take_causal(0.0), hidden(m.number("hidden")?, Hidden::Replaced)?);
            Some(Mask { visible: visible.equals(1.0)?, causal, hidden })
        }
        (None, None) => None,
        _ => return Err("the layer takes one mask".into()),
    };
    if let Some(Mask { visible, hidden: Hidden::Excluded, .. }) = &mask
        && empty != Some(0.0)
        && !holds_at_start(visible, &keys)
    {
        return Err("the mask can hide every key behind -inf, and the model then gives NaN; \
            keep key 0 visible, or mask with a finite number"
            .into());
    }
    let (query, key, value) = (m.tensor("query")?, m.tensor("key")?, m.tensor("value")?);
    let (queries, heads, scale) = (m.axis("q")?, m.fixed_axis("h")?, m.finite("scale")?);
    Ok(Kind::Attention(Attention { query, key, value, queries, keys, heads, scale, mask }))
}

fn hidden(number: f32, finite: fn(f32) -> Hidden) -> Built<Hidden> {
    match number {
        f32::NEG_INFINITY => Ok(Hidden::Excluded),
        _ if number.is_finite() => Ok(finite(number)),
        _ => Err(format!("the mask gives hidden keys the score {number}")),
    }
}

fn mean(m: &mut Parts) -> Built {
    let counted = m.optional("counted", Parts::flags)?;
    let floor = if counted.is_some() { m.positive("floor")? } else { 1.0 };
    Ok(Kind::Mean { x: m.tensor("x")?, length: m.axis("p")?, counted, floor })
}

fn lacks(name: &str) -> String {
    format!("the pattern lacks the `{name}` that its layer needs")
}

impl Parts<'_, '_> {
    fn take(&mut self, name: &str) -> Built<Binding> {
        self.found.slots.remove(name).ok_or_else(|| lacks(name))
    }

    fn optional<T>(
        &mut self,
        name: &str,
        take: fn(&mut Self, &str) -> Built<T>,
    ) -> Built<Option<T>> {
        self.found.slots.contains_key(name).then(|| take(self, name)).transpose()
    }

    fn axis(&self, name: &str) -> Built<Size> {
        self.found.axes.get(name).cloned().ok_or_else(|| lacks(name))
    }

    fn fixed_axis(&self, name: &str) -> Built<usize> {
        self.axis(name)?.fixed().ok_or_else(|| format!("the axis `{name}` is dynamic"))
    }

    fn tensor(&mut self, name: &str) -> Built<LayerId> {
        let Binding::Tensor { term, is_shared } = self.take(name)? else { return Err(lacks(name)) };
        self.needs.shared_layers.extend(is_shared.then_some(self.layers[&term]));
        Ok(self.layers[&term])
    }

    fn weight(&mut self, name: &str) -> Built<Weight> {
        let Binding::Weight(SameWeight(weight)) = self.take(name)? else { return Err(lacks(name)) };
        Ok(weight)
    }

    fn mask(&mut self, name: &str) -> Built<MaskTable> {
        let Binding::Mask(table) = self.take(name)? else { return Err(lacks(name)) };
        for test in &table.tests {
            if let RowTest::Passes { input, is_shared, .. } = *test {
                self.needs.shared_inputs.extend(is_shared.then_some(input));
            }
        }
        Ok(table)
    }

    /// A mask of ones and zeros.
    fn flags(&mut self, name: &str) -> Built<Condition> {
        let table = self.mask(name)?;
        if table.other_than(1.0) != Some(0.0) {
            return Err(format!("`{name}` is not just 0 and 1"));
        }
        table.equals(1.0)
    }

    fn number(&mut self, name: &str) -> Built<f32> {
        let Binding::Number(number) = self.take(name)? else { return Err(lacks(name)) };
        Ok(number)
    }

    fn finite(&mut self, name: &str) -> Built<f32> {
        let number = self.number(name)?;
        number
            .is_finite()
            .then_some(number)
            .ok_or_else(|| format!("`{name}` is {number}, not a finite number"))
    }

    /// A number that keeps a divisor from 0. GPUs may flush a subnormal one to 0.
    fn positive(&mut self, name: &str) -> Built<f32> {
        let number = self.finite(name)?;
        (number >= f32::MIN_POSITIVE)
            .then_some(number)
            .ok_or_else(|| format!("`{name}` is {number}, not above 0"))
    }
}

//! Turns a match into a layer, checking the conditions that its numbers must meet.

use std::collections::{BTreeMap, HashMap};

use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::size::Size;
use oneplan_layers::weight::Weight;
use oneplan_layers::{Attention, Condition, Formula, Hidden, Ids, InputId, Kind, LayerId, Mask};

use super::mask::{MaskTable, RowTest, holds_at_start};
use super::matcher::Match;
use super::pattern::Expr;
use super::slots::{Binding, SameWeight};
use crate::tidy::{Dims, Operation, TermId, scalar};

/// A layer, or what keeps the match from being one.
type Built<T = Kind> = Result<T, String>;

type Builder = fn(&mut Parts) -> Built;

const BUILDERS: [(&str, Builder); 14] = [
    ("activation", activation),
    ("add", |m| Ok(Kind::Add { a: m.tensor("a")?, b: m.tensor("b")? })),
    ("add-positions", add_positions),
    ("attention", attention),
    ("dot", |m| Ok(Kind::Dot { a: m.tensor("a")?, b: m.tensor("b")?, scale: m.finite("scale")? })),
    ("embed", embed),
    ("embed-count", embed_count),
    ("fill", fill),
    ("first", |m| Ok(Kind::First { x: m.tensor("x")?, length: m.axis("p")? })),
    ("linear", linear),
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

fn add_positions(m: &mut Parts) -> Built {
    Ok(Kind::AddPositions { x: m.tensor("x")?, table: m.weight("table")?, period: m.axis("p")? })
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

/// The pattern's own expression is the layer, so a new activation needs no code.
fn activation(m: &mut Parts) -> Built {
    let formula = formula(m.found.form, &m.found.slots)?;
    m.found.slots.retain(|_, binding| !matches!(binding, Binding::Number(_)));
    Ok(Kind::Activation { x: m.tensor("x")?, formula })
}

fn formula(expr: &Expr, slots: &BTreeMap<&str, Binding>) -> Built<Formula> {
    use Unary::{Erf, Relu, Sigmoid, Softplus, Tanh};
    let operand = |index: usize| formula(&expr.operands()[index], slots).map(Box::new);
    Ok(match expr {
        Expr::Literal(number) => Formula::Number(*number as f32),
        Expr::Slot(slot) => match slots.get(slot.name.as_str()) {
            Some(Binding::Number(number)) if number.is_finite() => Formula::Number(*number),
            Some(Binding::Tensor { .. }) => Formula::X,
            _ => return Err(format!("{slot} is not a finite number")),
        },
        Expr::Apply(Operation::Add, _) => Formula::Add(operand(0)?, operand(1)?),
        Expr::Apply(Operation::Mul, _) => Formula::Mul(operand(0)?, operand(1)?),
        Expr::Apply(Operation::Apply(f @ (Erf | Relu | Sigmoid | Softplus | Tanh)), _) => {
            Formula::Apply(*f, operand(0)?)
        }
        _ => return Err("the pattern uses an operator that activations lack".into()),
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

fn fill(m: &mut Parts) -> Built {
    let value = m.optional("value", Parts::finite)?.unwrap_or(0.0);
    Ok(Kind::Fill { x: m.tensor("x")?, kept: m.flags("kept")?, value })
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

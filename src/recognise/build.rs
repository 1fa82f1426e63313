//! Turns a match into a layer, checking the conditions that its numbers must meet.

use oneplan_layers::scalar::Binary;
use oneplan_layers::weight::Weight;
use oneplan_layers::{Attention, Hidden, Ids, Kind, Mask};

use super::map::map;
use super::mask::holds_at_start;
use super::parts::{Built, Parts};
use super::pattern::Class::{self, Input, Number, Tensor};
use super::signature::{Signature, Slots};
use crate::tidy::scalar;

pub struct Builder {
    pub signature: Signature,
    pub build: fn(&mut Parts) -> Built<Kind>,
}

/// The builder that a pattern's `layer` line names.
pub fn builder(layer: &str) -> Result<Builder, String> {
    let named = |[rows, result]: [_; 2], needs: Slots, takes: &'static [Slots], build| Builder {
        signature: Signature::Named { rows, result, needs, takes },
        build,
    };
    Ok(match layer {
        "map" => Builder { signature: Signature::ElementWise, build: map },
        "attention" => named(
            ["b q k", "b,q,h,e"],
            &[
                (Tensor, "query[b,q,h,d]"),
                (Tensor, "key[b,k,h,d]"),
                (Tensor, "value[b,k,h,e]"),
                (Number, "scale"),
            ],
            &[
                &[(Class::Mask, "bias[b,q,k]")],
                &[(Class::Mask, "visible[b,q,k]"), (Number, "hidden")],
                &[(Number, "empty")],
            ],
            attention,
        ),
        "dot" => named(
            ["r", "r"],
            &[(Tensor, "a[r,k]"), (Tensor, "b[r,k]"), (Number, "scale")],
            &[],
            dot,
        ),
        "embed" => {
            named(["r", "r,c"], &[(Input, "ids[r]"), (Class::Weight, "table[e,c]")], &[], embed)
        }
        "embed-count" => named(
            ["r p", "r,p,c"],
            &[(Class::Mask, "counted[r,p]"), (Class::Weight, "table[e,c]")],
            &[&[(Number, "offset")]],
            embed_count,
        ),
        "first" => named(["r p", "r,c"], &[(Tensor, "x[r,p,c]")], &[], first),
        "linear" => named(
            ["r", "r,c"],
            &[(Tensor, "x[r,k]"), (Class::Weight, "matrix[k,c]"), (Number, "scale")],
            &[&[(Class::Weight, "bias[c]")]],
            linear,
        ),
        "mean" => named(
            ["r p", "r,c"],
            &[(Tensor, "x[r,p,c]")],
            &[&[(Class::Mask, "counted[r,p]"), (Number, "floor")]],
            mean,
        ),
        "norm" => named(
            ["r", "r,c"],
            &[(Tensor, "x[r,c]"), (Number, "epsilon"), (Number, "scale")],
            &[&[(Class::Weight, "gain[c]")], &[(Class::Weight, "shift[c]")]],
            norm,
        ),
        "softmax" => named(["r", "r,n"], &[(Tensor, "x[r,n]")], &[], softmax),
        "softmax-of-rows" => named(["r n", "r,n"], &[(Tensor, "x[r,n]")], &[], softmax),
        "unit-length" => {
            named(["r", "r,c"], &[(Tensor, "x[r,c]"), (Number, "floor")], &[], unit_length)
        }
        _ => return Err(format!("there is no layer `{layer}`")),
    })
}

fn embed(m: &mut Parts) -> Built<Kind> {
    Ok(Kind::Embed { ids: Ids::Input(m.input("ids")), table: m.weight("table") })
}

fn embed_count(m: &mut Parts) -> Built<Kind> {
    let (table, length) = (m.weight("table"), m.axis("p"));
    let offset = m.optional("offset", Parts::finite).transpose()?.unwrap_or(0.0);
    let room = m
        .fixed_axis("e")?
        .checked_sub((offset as usize).saturating_add(1))
        .filter(|_| offset >= 0.0);
    room.and_then(|room| m.dims.bound(&length, room)).ok_or("a position can miss the table")?;
    let ids = Ids::Count { counted: m.flags("counted")?, length, offset: offset as usize };
    Ok(Kind::Embed { ids, table })
}

fn norm(m: &mut Parts) -> Built<Kind> {
    let (scale, width) = (m.finite("scale")?, m.fixed_axis("c")?);
    let gain = match m.optional("gain", Parts::weight) {
        Some(gain) => scaled(gain, scale),
        None => scalar(scale).broadcast(&[width]),
    };
    let shift = m.optional("shift", Parts::weight);
    Ok(Kind::Norm { x: m.tensor("x"), gain, shift, epsilon: m.positive("epsilon")? })
}

fn linear(m: &mut Parts) -> Built<Kind> {
    let matrix = scaled(m.weight("matrix"), m.finite("scale")?);
    Ok(Kind::Linear { x: m.tensor("x"), matrix, bias: m.optional("bias", Parts::weight) })
}

fn scaled(weight: Weight, scale: f32) -> Weight {
    if scale == 1.0 { weight } else { weight.combined(Binary::Mul, &scalar(scale)) }
}

fn attention(m: &mut Parts) -> Built<Kind> {
    let keys = m.axis("k");
    let empty = m.optional("empty", Parts::number);
    let mask = match (m.optional("bias", Parts::mask), m.optional("visible", Parts::mask)) {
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
                (visible.take_causal(0.0), hidden(m.number("hidden"), Hidden::Replaced)?);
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
    let (query, key, value) = (m.tensor("query"), m.tensor("key"), m.tensor("value"));
    let (queries, heads, scale) = (m.axis("q"), m.fixed_axis("h")?, m.finite("scale")?);
    Ok(Kind::Attention(Attention { query, key, value, queries, keys, heads, scale, mask }))
}

fn hidden(number: f32, finite: fn(f32) -> Hidden) -> Built<Hidden> {
    match number {
        f32::NEG_INFINITY => Ok(Hidden::Excluded),
        _ if number.is_finite() => Ok(finite(number)),
        _ => Err(format!("the mask gives hidden keys the score {number}")),
    }
}

fn mean(m: &mut Parts) -> Built<Kind> {
    let counted = m.optional("counted", Parts::flags).transpose()?;
    let floor = if counted.is_some() { m.positive("floor")? } else { 1.0 };
    Ok(Kind::Mean { x: m.tensor("x"), length: m.axis("p"), counted, floor })
}

fn first(m: &mut Parts) -> Built<Kind> {
    Ok(Kind::First { x: m.tensor("x"), length: m.axis("p") })
}

fn dot(m: &mut Parts) -> Built<Kind> {
    Ok(Kind::Dot { a: m.tensor("a"), b: m.tensor("b"), scale: m.finite("scale")? })
}

fn softmax(m: &mut Parts) -> Built<Kind> {
    Ok(Kind::Softmax { x: m.tensor("x"), length: m.axis("n") })
}

fn unit_length(m: &mut Parts) -> Built<Kind> {
    Ok(Kind::UnitLength { x: m.tensor("x"), floor: m.positive("floor")? })
}

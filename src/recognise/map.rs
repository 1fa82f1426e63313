//! Turns the match of an element-wise pattern into a map.

use std::collections::HashMap;

use itertools::Itertools;
use oneplan_layers::{Formula, Kind, Map, MapWeight};

use super::parts::{Built, Parts};
use super::pattern::{Class, Expr, Slot};

/// The pattern's own expression is the layer, so a new element-wise pattern needs no code.
pub fn map(m: &mut Parts) -> Built<Kind> {
    let (mut map, mut leaves) = (Map::new(Formula::Number(0.0), []), HashMap::new());
    for slot in m.found.form.slots().into_iter().unique_by(|slot| &slot.name) {
        leaves.insert(slot.name.as_str(), leaf(m, slot, &mut map)?);
    }
    Ok(Kind::Map(Map { formula: formula(m.found.form, &leaves), ..map }))
}

/// Adds what a slot holds to a map, and gives the formula that reads it.
fn leaf(m: &mut Parts, slot: &Slot, map: &mut Map) -> Built<Formula> {
    let name = slot.name.as_str();
    Ok(match slot.class {
        Some(Class::Tensor) => {
            let layer = m.tensor(name);
            let place = map.operands.iter().take_while(|&&earlier| earlier != layer).count();
            map.operands.extend((place == map.operands.len()).then_some(layer));
            Formula::Operand(place)
        }
        Some(Class::Weight) => {
            map.weights.push(match &slot.axes[..] {
                [row, _] => MapWeight::Table { table: m.weight(name), period: m.axis(row) },
                _ => MapWeight::Vector(m.weight(name)),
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

fn formula(expr: &Expr, leaves: &HashMap<&str, Formula>) -> Formula {
    match expr {
        Expr::Literal(number) => Formula::Number(*number as f32),
        Expr::Slot(slot) => leaves[slot.name.as_str()].clone(),
        Expr::Apply(function, operands) => {
            Formula::Apply(*function, operands.iter().map(|it| formula(it, leaves)).collect())
        }
        Expr::Along(..) => unreachable!("a map's signature admits only element-wise functions"),
    }
}

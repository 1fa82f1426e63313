//! The slots that a builder takes, which each of its patterns must have.

use super::pattern::{Class, Expr, Pattern, Slot};

/// Slots as a pattern writes them, such as `x[r,k]`.
pub type Slots = &'static [(Class, &'static str)];

pub enum Signature {
    Named {
        /// The axes that are rows. All others are features.
        rows: &'static str,
        result: &'static str,
        needs: Slots,
        /// A form has all the slots of such a list, or none.
        takes: &'static [Slots],
    },
    /// Any formula over the elements that share a row and a column.
    ElementWise,
}

impl Signature {
    pub fn check(&self, pattern: &Pattern) -> Result<(), String> {
        let Self::Named { rows, result, needs, takes } = *self else {
            return pattern.forms.iter().try_for_each(|form| check_element_wise(pattern, form));
        };
        if pattern.rows.join(" ") != rows || pattern.axes.join(",") != result {
            return Err(format!("its layer has `rows {rows}` and gives `[{result}]`"));
        }
        pattern.forms.iter().try_for_each(|form| check_named(&form.slots(), needs, takes))
    }
}

fn check_named(slots: &[&Slot], needs: Slots, takes: &[Slots]) -> Result<(), String> {
    let is = |slot: &Slot, &(class, text): &(Class, &str)| {
        slot.class == Some(class) && slot.to_string() == format!("`{text}`")
    };
    let is_there = |wanted: &(Class, &str)| slots.iter().any(|slot| is(slot, wanted));
    let begun = takes.iter().filter(|group| group.iter().any(is_there));
    let wanted = Vec::from_iter(needs.iter().chain(begun.copied().flatten()));
    if let Some(odd) = slots.iter().find(|slot| !wanted.iter().any(|wanted| is(slot, wanted))) {
        return Err(format!("its layer has no use for {}", odd.described()));
    }
    match wanted.iter().find(|wanted| !is_there(wanted)) {
        Some((class, text)) => {
            Err(format!("its layer needs the {class:?} `{text}`").to_lowercase())
        }
        None => Ok(()),
    }
}

fn check_element_wise(pattern: &Pattern, expr: &Expr) -> Result<(), String> {
    let (axes, rows) = (&pattern.axes[..], &pattern.rows[..]);
    if !(1..=2).contains(&rows.len()) || axes != [rows, &pattern.features].concat() {
        return Err("a map gives all its axes in order: one or two rows, and one feature".into());
    } else if pattern.features.len() != 1 {
        return Err("a map has one feature axis".into());
    }
    let slot = match expr {
        Expr::Slot(slot) => slot,
        Expr::Along(runner, ..) => {
            return Err(format!("a map is element-wise, and `{}` is not", runner.name()));
        }
        _ => return expr.operands().iter().try_for_each(|it| check_element_wise(pattern, it)),
    };
    let fits = match slot.class {
        Some(Class::Tensor) => slot.axes == axes,
        Some(Class::Weight) => slot.axes.len() <= 2 && axes.ends_with(&slot.axes),
        Some(Class::Mask) => slot.axes == rows,
        Some(Class::Number) => true,
        Some(Class::Input | Class::Other) | None => false,
    };
    fits.then_some(()).ok_or_else(|| {
        format!(
            "a map cannot read {}: its tensors have all the axes, its weights the last one or two, \
             and its masks the rows",
            slot.described()
        )
    })
}

//! Tells from its wiring whether a model is an option scorer over bytes, and which input is what.

use oneplan_layers::size::Size;
use oneplan_layers::{Condition, Ids, InputId, Kind, Model, Role, Test};

/// An entry for padding, and one for each byte.
const BYTE_ENTRIES: usize = 257;

/// What text puts into each input, if the model has just one way to take text.
pub fn roles(model: &Model) -> Option<Vec<Role>> {
    let head = model.layers.iter().rev().find_map(|layer| match &layer.kind {
        Kind::Attention(attention) => Some(attention),
        _ => None,
    })?;
    let sources = model.sources();
    let masks = head.mask.iter().flat_map(|mask| mask.visible.inputs());
    let context = masks.fold(sources[head.key], |bits, input| bits | 1 << input);
    let has = |bits: u32, input: InputId| bits & 1 << input != 0;
    let role = |id| match (has(context, id), has(sources[head.query], id), is_bytes(model, id)?) {
        (true, false, true) => Some(Role::Context),
        (true, false, false) => Some(Role::ContextMask),
        (false, true, true) => Some(Role::Options),
        (false, true, false) => Some(Role::OptionsMask),
        (false, false, false) => Some(Role::Slots),
        _ => None,
    };
    let roles = (0..model.inputs.len()).map(role).collect::<Option<Vec<_>>>()?;
    (shapes_fit(model, &roles)? && masks_hide_padding(model, &roles)).then_some(roles)
}

/// Whether an input is looked up as bytes or not at all. `None` if it holds other tokens.
fn is_bytes(model: &Model, input: InputId) -> Option<bool> {
    let mut tables = model.layers.iter().filter_map(|layer| match &layer.kind {
        Kind::Embed { ids, table } if *ids == Ids::Input(input) => Some(table.shape[0]),
        _ => None,
    });
    tables.try_fold(false, |_, entries| (entries == BYTE_ENTRIES).then_some(true))
}

fn shapes_fit(model: &Model, roles: &[Role]) -> Option<bool> {
    let shape_of = |role| Some(&model.inputs[roles.iter().position(|own| *own == role)?].shape[..]);
    let (context, options) = (shape_of(Role::Context)?, shape_of(Role::Options)?);
    let ([batch, slots], [cases, _]) = (&model.outputs[0].shape[..], context) else { return None };
    // Options and slots may leave out the batch, or give it as 1, when all cases share them.
    let has_slots = |shape: &[Size]| match shape {
        [own] => own == slots,
        [cases, own] => own == slots && [batch, &Size::ONE].contains(&cases),
        _ => false,
    };
    let fits = |(input, role): (&oneplan_layers::Input, &Role)| match role {
        Role::Context | Role::ContextMask => input.shape == context,
        Role::Options | Role::OptionsMask => input.shape == options,
        Role::Slots => has_slots(&input.shape),
    };
    let is_once = itertools::Itertools::all_unique(&mut roles.iter().map(|role| *role as u8));
    let options_fit = has_slots(options.split_last()?.1);
    Some(cases == batch && is_once && options_fit && model.inputs.iter().zip(roles).all(fits))
}

/// Text pads with 0 and marks what is present with 1, so each mask must read them that way.
fn masks_hide_padding(model: &Model, roles: &[Role]) -> bool {
    let mut conditions = model.conditions();
    conditions.all(|condition| {
        let holds_for = |id: i32| {
            let is_ids = |input: InputId| matches!(roles[input], Role::Context | Role::Options);
            holds(condition, &|input| if is_ids(input) { id } else { id.min(1) })
        };
        !holds_for(0) && (1..BYTE_ENTRIES as i32).all(holds_for)
    })
}

/// Judges a condition on a row that is not the first of its run.
fn holds(condition: &Condition, element: &impl Fn(InputId) -> i32) -> bool {
    match condition {
        Condition::Always(holds) => *holds,
        Condition::If { test, then, otherwise } => {
            let passes = match *test {
                Test::Equals { input, value } => element(input) == value,
                Test::Below { input, value } => element(input) < value,
                Test::Starts { .. } => false,
            };
            holds(if passes { then } else { otherwise }, element)
        }
    }
}

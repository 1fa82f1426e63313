//! When each step runs, and where its result lies.

use oneplan_layers::{Kind, LayerId, Model};

pub struct Home {
    /// The first step of its wave. No task reads or writes a slot that another step's tasks write
    /// in that wave, so a wave's tasks may all run together, once the waves before it have finished.
    pub wave: LayerId,
    /// Whether it is a map that has no tasks of its own. It changes each tile of the step before
    /// it in place, while that is still in the cache.
    pub is_epilogue: bool,
    pub slot: usize,
    /// A bit for each input that it depends on.
    pub sources: u32,
    /// Whether its slot is its alone, since a reader may see new inputs while it sees none.
    pub is_kept: bool,
    /// The last wave that reads it.
    needed_until: LayerId,
}

pub fn homes(model: &Model) -> Vec<Home> {
    let mut homes = in_waves(model);
    model.outputs.iter().for_each(|output| homes[output.layer].needed_until = LayerId::MAX);
    share_slots(model, &mut homes);
    homes
}

fn in_waves(model: &Model) -> Vec<Home> {
    let last_reader = model.last_readers();
    let mut homes: Vec<Home> = Vec::new();
    for (id, (layer, sources)) in model.layers.iter().zip(model.sources()).enumerate() {
        let (operands, open) = (layer.kind.operands(), homes.last().map_or(0, |home| home.wave));
        let can_take_over = |before: LayerId| {
            (last_reader[before], homes[before].sources) == (id, sources)
                && model.layers[before].rows == layer.rows
                && operands.iter().all(|&operand| operand == before || operand < open)
        };
        let is_epilogue =
            matches!(layer.kind, Kind::Map(_)) && id.checked_sub(1).is_some_and(can_take_over);
        let must_wait = !is_epilogue && operands.iter().any(|&operand| operand >= open);
        let wave = if must_wait { id } else { open };
        for operand in operands {
            homes[operand].needed_until = wave;
            homes[operand].is_kept |= homes[operand].sources != sources;
        }
        homes.push(Home {
            wave,
            is_epilogue,
            slot: 0,
            sources,
            is_kept: false,
            needed_until: wave,
        });
    }
    homes
}

/// Only layers of one shape share, so that no slot is too roomy.
fn share_slots(model: &Model, homes: &mut [Home]) {
    let shape = |id: LayerId| (&model.layers[id].rows, model.layers[id].width);
    // The latest layer in each slot.
    let (mut tenants, mut first) = (Vec::new(), 0);
    while first < homes.len() {
        let last = first + homes[first + 1..].iter().take_while(|home| home.is_epilogue).count();
        let can_leave = |&tenant: &LayerId| {
            homes[tenant].needed_until < homes[first].wave
                && !(homes[tenant].is_kept || homes[last].is_kept)
                && shape(tenant) == shape(first)
        };
        let slot = tenants.iter().position(can_leave).unwrap_or(tenants.len());
        tenants.resize(tenants.len().max(slot + 1), last);
        tenants[slot] = last;
        homes[first..=last].iter_mut().for_each(|home| home.slot = slot);
        first = last + 1;
    }
}

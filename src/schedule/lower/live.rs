//! Finds rows that reach no output, such as the padding of a text just before its mean.

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::{Condition, Kind, LayerId, Model, Test};

use super::Lowering;
use crate::schedule::kernel;

/// The only rows of a layer that are read, and the length of the runs that they lie in.
pub type Live = (Condition, Size);

/// For each layer, its live rows, unless all of them may be.
pub fn live_rows(model: &Model, readers: &[Vec<Option<LayerId>>]) -> Vec<Option<Live>> {
    let mut live: Vec<Option<Live>> = vec![None; model.layers.len()];
    for (id, layer) in model.layers.iter().enumerate().rev() {
        let read_by = |reader: &Option<LayerId>| {
            let (reader, passed_on) = (&model.layers[(*reader)?], live[(*reader)?].clone());
            let (rows, live) = match &reader.kind {
                Kind::Mean { length, counted, .. } => {
                    (&reader.rows * length, (counted.clone()?, length.clone()))
                }
                Kind::First { length, .. } => {
                    (&reader.rows * length, (starts(length), length.clone()))
                }
                // A hidden key still gets a weight of zero, which would not cancel stale memory.
                Kind::Attention(attention) if [attention.key, attention.value].contains(&id) => {
                    return None;
                }
                Kind::Softmax { .. } => return None,
                _ => (reader.rows.clone(), passed_on?),
            };
            (rows == layer.rows).then_some(live)
        };
        live[id] = readers[id].iter().map(read_by).all_equal_value().ok().flatten();
    }
    live
}

fn starts(period: &Size) -> Condition {
    let [then, otherwise] = [true, false].map(|holds| Condition::Always(holds).into());
    Condition::If { test: Test::Starts { period: period.clone() }, then, otherwise }
}

impl Lowering<'_, '_> {
    /// What a job asks of its tile's rows before it computes `layers`, if whole tiles may be dead.
    pub fn live(&self, layers: &[LayerId], tile_rows: usize) -> Option<kernel::Condition> {
        let live = layers.iter().map(|&id| &self.live[id]).all_equal_value().ok()?;
        let (condition, _) =
            live.as_ref().filter(|(_, run)| self.capacity.most(run) > tile_rows)?;
        Some(self.condition(condition, &self.model.layers[layers[0]].rows))
    }
}

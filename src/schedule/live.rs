//! Who reads each layer, and which of its rows reach an output. Padding before a mean does not.

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::{Access, Condition, LayerId, Model, Operand, Test};

#[derive(Clone)]
pub enum Reader {
    Layer(LayerId, Access),
    Output,
}

/// The only rows of a layer that are read, and the length of the runs that they lie in.
pub type Live = (Condition, Size);

/// For each layer, an entry for each time that it is read.
pub fn readers(model: &Model) -> Vec<Vec<Reader>> {
    let mut readers = vec![Vec::new(); model.layers.len()];
    for (id, reader) in model.layers.iter().enumerate() {
        for Operand { layer, access } in reader.kind.describe().operands {
            readers[layer].push(Reader::Layer(id, access));
        }
    }
    model.outputs.iter().for_each(|output| readers[output.layer].push(Reader::Output));
    readers
}

/// For each layer, its live rows, unless all of them may be.
pub fn live_rows(model: &Model) -> Vec<Option<Live>> {
    let mut live: Vec<Option<Live>> = vec![None; model.layers.len()];
    for (id, readers) in readers(model).iter().enumerate().rev() {
        let read_by = |reader: &Reader| {
            let Reader::Layer(reader, access) = reader else { return None };
            if access.rows(&model.layers[*reader].rows)? != model.layers[id].rows {
                return None;
            }
            match access {
                Access::OwnRow => live[*reader].clone(),
                Access::First { length } => {
                    Some((Test::Starts { period: length.clone() }.into(), length.clone()))
                }
                Access::Summed { length, counted } => Some((counted.clone()?, length.clone())),
                // A hidden key still gets a weight of zero, which would not cancel stale memory.
                Access::Keys(_) | Access::Values(_) | Access::Elements => None,
            }
        };
        live[id] = readers.iter().map(read_by).all_equal_value().ok().flatten();
    }
    live
}

//! Random cases, for when the user brings none.

use fastrand::Rng;
use itertools::Itertools;
use oneplan_format::{Call, Plan};
use oneplan_layers::weight::Weight;
use oneplan_layers::{Ids, InputId, Kind, Model};

use super::encoding::largest;
use crate::cases::{Generator, Padding};

/// The sizes that dynamic axes take in turn. Short texts suffer most from rounding.
const LENGTHS: [u32; 8] = [3, 4, 4, 5, 8, 12, 24, 64];
/// Words vary more than bytes, so their models get this many times the cases.
const MORE_FOR_WORDS: usize = 4;
/// Evenly drawn ids meet every entry of a table up to this size.
const SMALL_VOCABULARY: usize = 1024;
/// A text ends in one or two of this many most prominent ids, as in a stop and a separator.
const CLOSERS: usize = 8;

/// What an input that indexes a table means in a model of words.
enum Lookup {
    /// The ids, most prominent first.
    Words(Vec<i32>),
    Segments,
}

pub fn calls(plan: &Plan, model: &Model, seed: u64, count: usize) -> Vec<Call> {
    let (mut generator, mut random) = (Generator::new(seed), Rng::with_seed(!seed));
    let lookups = model.layers.iter().filter_map(|layer| lookup(model, &layer.kind)).collect_vec();
    let reads_words = lookups.iter().any(|(_, lookup)| matches!(lookup, Lookup::Words(_)));
    let call = |length: u32| {
        let sizes = plan.dims[1..].iter().map(|dim| dim.max.min(length));
        let dims = [1].into_iter().chain(sizes).collect();
        if !reads_words {
            return generator.call(plan, dims, Padding::Ragged);
        }
        let mut call = generator.call(plan, dims, Padding::None);
        for (input, lookup) in &lookups {
            lookup.shape_like_text(&mut call.inputs[*input], &mut random);
        }
        call
    };
    let count = if reads_words { count * MORE_FOR_WORDS } else { count };
    LENGTHS.into_iter().cycle().take(count).map(call).collect()
}

fn lookup(model: &Model, kind: &Kind) -> Option<(InputId, Lookup)> {
    let Kind::Embed { ids: Ids::Input(input), table } = kind else { return None };
    match model.inputs[*input].range[1] as usize + 1 {
        ..=2 => Some((*input, Lookup::Segments)),
        3..=SMALL_VOCABULARY => None,
        entries => Some((*input, Lookup::Words(by_prominence(table, entries)))),
    }
}

/// Sorts ids by their entry's largest element. Training grows outliers in the entries of
/// separators and common words, so this puts first the ids that every real text holds. They cause
/// the largest activations, and even draws would all but miss them.
fn by_prominence(table: &Weight, entries: usize) -> Vec<i32> {
    let width = table.shape[1];
    let peak = |id: usize| largest(&table.floats_in(id * width..(id + 1) * width));
    let peaks = (0..entries).map(|id| (peak(id), id as i32));
    peaks.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, id)| id).collect()
}

impl Lookup {
    fn shape_like_text(&self, ids: &mut [i32], random: &mut Rng) {
        let length = ids.len();
        let Self::Words(ranked) = self else {
            let is_pair = random.u8(..4) == 0;
            return ids[..if is_pair { length.div_ceil(2) } else { length }].fill(0);
        };
        for id in &mut *ids {
            // Half follow Zipf's law, as words do: rank r has a chance of about 1 / r.
            let rank = libm::pow(ranked.len() as f64, 2.0 * random.f64()) as usize;
            *id = ranked.get(rank).copied().unwrap_or(*id);
        }
        for id in ids.iter_mut().rev().take(random.usize(1..=2)) {
            *id = ranked[random.usize(1..=CLOSERS)];
        }
        ids[0] = ranked[0];
    }
}

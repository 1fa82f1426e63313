//! Attention, as two products for each head: queries times keys, and weights times values.

use std::ops::Range;

use itertools::izip;
use oneplan_layers::{Attention, Feed, Hidden, Mask};

use crate::numeric::product::{BAND, Product, strip_width};
use crate::numeric::{Arithmetic, Floats, Rows, Tile, rows, strips, vectorised};
use crate::step::Given;

/// The queries whose scores are in the cache together.
const QUERIES: usize = 2 * BAND;

#[derive(Default)]
pub struct Scratch {
    sight: Sight,
    keys: Floats,
    values: Floats,
    scores: Floats,
}

/// The keys of one group that can get any weight.
#[derive(Default)]
pub struct Sight {
    /// Their rows, in order.
    pub rows: Vec<usize>,
    /// Whether a hidden key gets no weight, so that none is listed or scored.
    skips_hidden: bool,
}

impl Sight {
    pub fn find(&mut self, mask: Option<&Mask>, feed: Feed, group: usize, keys: usize) {
        self.rows.clear();
        self.rows.extend(feed.counted(mask.map(|mask| &mask.visible), group, keys));
        self.skips_hidden = mask.is_none_or(|mask| {
            let all_see_some =
                self.rows.first().is_some_and(|&row| !mask.causal || row % keys == 0);
            mask.hidden == Hidden::Excluded || (all_see_some && mask.hidden.is_total())
        });
        if !self.skips_hidden {
            self.rows.clear();
            self.rows.extend(group * keys..(group + 1) * keys);
        }
    }
}

pub fn attend(attention: &Attention, given: Given, tile: &mut Tile, scratch: &mut Scratch) {
    let (Given { feed, arithmetic, result, .. }, mask) = (given, attention.mask.as_ref());
    let (queries, keys) = (attention.queries.at(feed.dims), attention.keys.at(feed.dims));
    let [query, key, value] = [attention.query, attention.key, attention.value].map(result);
    let (key_size, value_size) = (key.width() / attention.heads, value.width() / attention.heads);
    let mut done = 0;
    for asking in tile.rows().chunk_by(|a, b| a / queries == b / queries) {
        let group = asking[0] / queries;
        scratch.sight.find(mask, feed, group, keys);
        let sight = &scratch.sight;
        let weigher = Weigher { attention, feed, sight, starts: [group * queries, group * keys] };
        for head in tile.columns().start / value_size..tile.columns().end / value_size {
            let (compared, read) = (nth(head, key_size), nth(head, value_size));
            let head = Head {
                arithmetic,
                query: query.columns(compared.clone()),
                keys: strips::of_columns(key.columns(compared), &sight.rows, &mut scratch.keys),
                values: strips::of_rows(
                    value.columns(read.clone()),
                    sight.rows.iter().copied(),
                    &mut scratch.values,
                ),
            };
            for first in (done..done + asking.len()).step_by(QUERIES) {
                let rows = first..(first + QUERIES).min(done + asking.len());
                head.attend(&weigher, &mut tile.part(rows, read.clone()), &mut scratch.scores);
            }
        }
        done += asking.len();
    }
}

/// One head of one group, with its keys and values in strips.
struct Head<'a> {
    arithmetic: Arithmetic,
    query: Rows<'a>,
    keys: &'a [f32],
    values: &'a [f32],
}

impl Head<'_> {
    fn attend(&self, weigher: &Weigher, tile: &mut Tile, scores: &mut Floats) {
        let (asking, width, read) = (tile.rows(), strip_width(), tile.columns());
        let keys = weigher.reach(asking[asking.len() - 1]);
        if keys == 0 {
            return tile.fill_rows(|_, y| y.fill(0.0));
        }
        let pitch = keys.next_multiple_of(width.max(Floats::LINE));
        let scores = scores.room(asking.len() * pitch);
        let own = &std::array::from_fn::<_, QUERIES, _>(|nth| nth)[..asking.len()];
        let product = |left, picked, strip| Product {
            arithmetic: self.arithmetic,
            left,
            picked,
            strip,
            bias: None,
            ahead: &[],
        };

        let strips = self.keys.chunks(self.query.width() * width);
        for (first, strip) in (0..keys).step_by(width).zip(strips) {
            let mut tile = Tile::new(scores, pitch, own, first..first + width);
            product(self.query, asking, strip).write(&mut tile);
        }
        izip!(asking, scores.chunks_mut(pitch))
            .for_each(|(&row, scores)| weigher.weigh(row, scores));

        let strips = self.values.chunks(weigher.sight.rows.len() * width);
        for (first, strip) in read.clone().step_by(width).zip(strips) {
            let mut tile = tile.part(0..own.len(), first..read.end.min(first + width));
            product(Rows::dense(scores, pitch), own, &strip[..keys * width]).write(&mut tile);
        }
    }
}

/// Turns the products of one group's queries and keys into weights.
struct Weigher<'a> {
    attention: &'a Attention,
    feed: Feed<'a>,
    sight: &'a Sight,
    /// The group's first row of queries, and of keys.
    starts: [usize; 2],
}

impl Weigher<'_> {
    fn is_later(&self, key: usize, query: usize) -> bool {
        let is_causal = self.attention.mask.as_ref().is_some_and(|mask| mask.causal);
        is_causal && key - self.starts[1] > query - self.starts[0]
    }

    /// How many of the keys in sight can get weight from this query.
    fn reach(&self, query: usize) -> usize {
        let Sight { rows, skips_hidden } = self.sight;
        rows.partition_point(|&key| !(*skips_hidden && self.is_later(key, query)))
    }

    /// Scores past the query's reach become weights of 0.
    fn weigh(&self, query: usize, scores: &mut [f32]) {
        let (reach, scale) = (self.reach(query), self.attention.scale);
        // Whole vectors are quicker than a ragged end.
        let (scores, rest) = scores.split_at_mut(reach.next_multiple_of(Floats::LINE));
        rest.fill(0.0);
        vectorised(
            #[inline(always)]
            || {
                for (key, score) in (0..).zip(&mut *scores) {
                    *score = if key < reach as u32 { *score * scale } else { f32::NEG_INFINITY };
                }
            },
        );
        if let Some(mask) = self.attention.mask.as_ref().filter(|_| !self.sight.skips_hidden) {
            for (score, &key) in izip!(&mut *scores, &self.sight.rows) {
                if self.is_later(key, query) || !self.feed.holds(&mask.visible, key) {
                    *score = mask.hidden.applied_to(*score);
                }
            }
        }
        softmax(scores);
    }
}

/// Scores of minus infinity get no weight, even when there are no others.
pub fn softmax(scores: &mut [f32]) {
    if scores.iter().all(|&score| score == f32::NEG_INFINITY) {
        return scores.fill(0.0);
    }
    vectorised(
        #[inline(always)]
        || rows::softmax(scores),
    );
}

fn nth(run: usize, length: usize) -> Range<usize> {
    run * length..(run + 1) * length
}

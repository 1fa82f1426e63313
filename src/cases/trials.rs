//! The calls with which the self-check and `verify` try to catch a model out.

use std::collections::BTreeSet;

use fastrand::Rng;
use itertools::Itertools;
use oneplan_format::{Call, Dim, Input};
use oneplan_layers::scalar::Binary;
use oneplan_layers::{Attention, BATCH, Kind, Model};

use super::landmarks::landmarks;
use crate::graph::{Graph, Op};

/// A long call goes as far as this many multiplications by a weight allow, up to [`LONG`].
const WORK: u64 = 1 << 31;
const LONG: u32 = 600;
/// Whatever that costs, it passes any number of the graph up to this, which may be a window.
const WIDEST_WINDOW: u32 = 2048;
/// By this much, so that tokens lie that far apart even with padding on both sides.
const PAST_WINDOW: u32 = 12;
/// Calls are added until every special id has been tried, or there are this many.
const MOST_CALLS: usize = 24;

/// Where a row has its padding.
#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Right,
    Left,
    Both,
    All,
}

pub struct Trials<'a> {
    dims: &'a [Dim],
    sources: Vec<Source<'a>>,
    /// What rows get in turn.
    paddings: Vec<Padding>,
    /// Whether a row may start with padding.
    pads_left: bool,
    long: u32,
    calls: Vec<Call>,
}

/// The values for one input.
struct Source<'a> {
    input: &'a Input,
    /// The graph's own numbers, their neighbours, and the ends of the range.
    special: Vec<i32>,
    tried: usize,
    pads: Vec<i32>,
    random: Rng,
}

impl<'a> Trials<'a> {
    /// For a graph, its plan's dimensions and inputs, and its layers if they are known.
    pub fn new(graph: &Graph, dims: &'a [Dim], inputs: &'a [Input], model: Option<&Model>) -> Self {
        let numbers = landmarks(graph, |op| matches!(op, Op::Binary(_) | Op::Trilu { .. }));
        let equalled = landmarks(graph, |op| *op == Op::Binary(Binary::Equal));
        let source = |(input, seed)| Source::new(input, &numbers, &equalled, seed);

        let weights: u64 = graph.constants().map(|stored| stored.element_count() as u64).sum();
        let windows = numbers.iter().map(|number| number.unsigned_abs());
        let longest = dims.iter().skip(1).map(|dim| dim.max).max().unwrap_or(0);
        let window = windows.filter(|&window| window < longest && window <= WIDEST_WINDOW).max();
        let affordable = (WORK / weights.max(1)).min(LONG.into()) as u32;

        // A scorer meets empty slots all the time. An encoder's answer to them may be noise.
        let is_scorer = model.is_some_and(|model| model.text.is_some());
        let paddings = [Padding::Both, Padding::Right, Padding::Left].into_iter();
        Self {
            dims,
            sources: inputs.iter().zip(1..).map(source).collect(),
            paddings: paddings.chain(is_scorer.then_some(Padding::All)).collect(),
            pads_left: !model.is_some_and(left_padding_gives_noise),
            long: affordable.max(window.unwrap_or(0) + PAST_WINDOW),
            calls: Vec::new(),
        }
    }

    /// A batch of short rows, a row of at least `least` along each axis, calls of the `other` sizes,
    /// and further batches for any special ids that those left out.
    pub fn calls(mut self, least: u32, other: impl IntoIterator<Item = Vec<u32>>) -> Vec<Call> {
        // Unequal, so that two dimensions cannot pass for each other.
        let short = Vec::from_iter((0..self.dims.len() as u32).map(|dim| 3 + 4 * dim));
        self.add(&short, 1);
        for dim in 0..self.dims.len() {
            let mut long = vec![2; self.dims.len()];
            (long[dim], long[BATCH]) = (self.long.max(least), 1);
            if dim != BATCH || self.dims.len() == 1 {
                self.add(&long, 0);
            }
        }
        for dims in other.into_iter().unique() {
            self.add(&dims, 0);
        }
        while self.calls.len() < MOST_CALLS && self.sources.iter().any(Source::has_untried_ids) {
            self.add(&short, self.calls.len());
        }
        self.calls
    }

    /// Adds a call whose rows take the paddings in turn, from the `first`.
    fn add(&mut self, sizes: &[u32], first: usize) {
        let dims =
            Vec::from_iter(sizes.iter().zip(self.dims).map(|(&size, dim)| dim.max.min(size)));
        let mut inputs = Vec::new();
        for source in &mut self.sources {
            let shape = source.input.shape.iter().map(|extent| extent.at(&dims)).collect_vec();
            let (&length, rows) = shape.split_last().unwrap_or((&1, &[]));
            // Inputs of one shape are padded alike, as ids and their mask are.
            let mut random = Rng::with_seed(self.calls.len() as u64);
            let paddings = self.paddings.iter().cycle().skip(first).take(rows.iter().product());
            let row = |padding: &Padding| {
                let [left, right] = padding.widths(length, &mut random);
                source.row(length, if self.pads_left { left } else { 0 }..length - right)
            };
            inputs.push(paddings.flat_map(row).collect());
        }
        self.calls.push(Call { dims, inputs });
    }
}

impl Padding {
    /// How many places it takes on the left and on the right.
    fn widths(self, length: usize, random: &mut Rng) -> [usize; 2] {
        let mut up_to = |most: usize| random.usize(most.min(1)..=most);
        match self {
            Self::Right => [0, up_to(length / 2)],
            Self::Left => [up_to(2 * length / 3), 0],
            Self::Both => [(); 2].map(|()| up_to((length / 3).min(3))),
            Self::All => [0, length],
        }
    }
}

impl<'a> Source<'a> {
    fn new(input: &'a Input, numbers: &BTreeSet<i32>, equalled: &BTreeSet<i32>, seed: u64) -> Self {
        let [least, most] = input.range;
        let is_valid = |value: &i32| (least..=most).contains(value);
        let near = numbers.iter().flat_map(|&n| [n.saturating_sub(1), n.saturating_add(1)]);
        let special = numbers.iter().copied().chain([0, least, most]).chain(near);
        let special = special.filter(is_valid).unique().collect();
        let mut source =
            Self { input, special, tried: 0, pads: vec![], random: Rng::with_seed(seed) };
        if source.holds_ids() {
            source.pads.extend(equalled.iter().copied().filter(is_valid));
        }
        source
    }

    /// An input that indexes no table is a mask.
    fn holds_ids(&self) -> bool {
        (2..i32::MAX).contains(&self.input.range[1])
    }

    fn has_untried_ids(&self) -> bool {
        self.holds_ids() && self.tried < self.special.len()
    }

    /// Padding, but for the `real` places. The first of those is ordinary, so that it is visible.
    fn row(&mut self, length: usize, real: std::ops::Range<usize>) -> Vec<i32> {
        let pad = self.random.choice(&self.pads).copied().unwrap_or(0);
        let element = |at: usize| match real.contains(&at) {
            false => pad,
            true if at == real.start && real.len() > 1 => self.ordinary(),
            true if self.has_untried_ids() || (at > real.start && self.random.u8(..6) == 0) => {
                self.tried += 1;
                self.special[(self.tried - 1) % self.special.len()]
            }
            true => self.ordinary(),
        };
        (0..length).map(element).collect()
    }

    fn ordinary(&mut self) -> i32 {
        let most = self.input.range[1];
        if self.holds_ids() { self.random.i32(2..=most) } else { most.min(1) }
    }
}

/// After left padding, the first queries of a causal model see no key.
fn left_padding_gives_noise(model: &Model) -> bool {
    model.layers.iter().any(|layer| match &layer.kind {
        Kind::Attention(Attention { mask: Some(mask), .. }) => {
            mask.causal && mask.hidden.is_noisy()
        }
        _ => false,
    })
}

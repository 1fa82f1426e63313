//! How large a call one variant holds, counted in token rows so that short cases batch deeper.

use std::collections::BTreeMap;

use itertools::Itertools;
use oneplan_format::{Count, HEADER_WORDS, Operator};
use oneplan_layers::size::Size;
use oneplan_layers::{BATCH, Kind, Model};

use super::tiles::{Rung, ladder, quads};

/// The multiplications in one submit. A phone's watchdog allows about 2 s, in which a GPU of
/// 20 GFLOP/s does this twice over.
const SUBMIT_WORK: u64 = 1 << 33;

#[derive(Clone, Debug)]
pub struct Capacity<'m> {
    model: &'m Model,
    /// The rows of one case in each run of layers whose length varies by itself.
    towers: Vec<Size>,
    /// The most that the batch times the sum of the towers may be.
    pub rows: usize,
    /// The fewest rows that are of any use.
    least: usize,
    /// The rows of the calls that tiles are chosen for.
    usual: usize,
}

impl<'m> Capacity<'m> {
    /// The capacities to make variants for. The last holds a case of the greatest lengths.
    pub fn ladder(model: &'m Model) -> Vec<Self> {
        let towers = towers(model);
        let (shortest, longest) = (total(&towers, &ones(model)), total(&towers, &maxima(model)));
        let norms = model.layers.iter().filter(|layer| matches!(layer.kind, Kind::Norm { .. }));
        let rungs =
            ladder(is_fixed(&towers), norms.map(|norm| quads(norm.width)).fold(0, usize::max));
        let capacity = |(rung, &Rung { usual, rows }): (usize, _)| {
            let least = if rung + 1 == rungs.len() { longest } else { shortest };
            Self { model, towers: towers.clone(), rows, least, usual: usual.max(shortest) }
                .settled()
        };
        rungs.iter().enumerate().map(capacity).collect()
    }

    pub fn halved(&self) -> Option<Self> {
        (self.rows > self.least).then(|| Self { rows: self.rows / 2, ..self.clone() }.settled())
    }

    /// Drops the rows that no call could use.
    fn settled(self) -> Self {
        let longest = total(&self.towers, &maxima(self.model));
        let most = longest.saturating_mul(self.model.dims[BATCH].max);
        let spare = if self.is_fixed() { self.rows % longest } else { 0 };
        Self { rows: (self.rows - spare).clamp(self.least, most), ..self }
    }

    fn is_fixed(&self) -> bool {
        is_fixed(&self.towers)
    }

    fn largest_batch(&self) -> usize {
        (self.rows / total(&self.towers, &ones(self.model))).min(self.model.dims[BATCH].max)
    }

    /// The largest batch, given the other dimensions.
    pub fn batch(&self) -> Count {
        let per_case = self.towers.iter().map(count).reduce(|a, b| formula(a, Operator::Add, b));
        match per_case {
            Some(per_case) if !self.is_fixed() => {
                formula(Count::Fixed(self.rows as u32), Operator::DivideRoundingDown, per_case)
            }
            _ => Count::Fixed(self.largest_batch() as u32),
        }
    }

    /// The token rows of a call.
    pub fn rows_at(&self, dims: &[usize]) -> usize {
        total(&self.towers, dims).saturating_mul(dims[BATCH])
    }

    /// How many submits a call takes, if that can be more than one.
    pub fn submits(&self) -> Option<Count> {
        /// Counting multiplications by the thousand keeps the plan's numbers within 32 bits.
        const UNIT: u64 = 1024;
        let maxima = maxima(self.model);
        let (mut most, mut terms) = (0_u64, BTreeMap::<Size, u64>::new());
        for layer in &self.model.layers {
            let (rows, each_row) = (&layer.rows, layer.work_per_row());
            let work = (self.most(rows) as u64).saturating_mul(each_row.at(&maxima) as u64);
            most = most.saturating_add(work);
            let dims = rows.dims().iter().chain(each_row.dims());
            let dims = dims.fold(Size::ONE, |size, &dim| &size * &Size::dim(dim));
            *terms.entry(dims).or_default() += rows.factor() as u64 * each_row.factor() as u64;
        }
        let term = |(dims, factor): (Size, u64)| {
            count(&(&dims * &Size::from(factor.div_ceil(UNIT).min(u32::MAX.into()) as usize)))
        };
        let all = terms.into_iter().map(term).reduce(|a, b| formula(a, Operator::Add, b))?;
        let each = Count::Fixed((SUBMIT_WORK / UNIT) as u32);
        (most > SUBMIT_WORK).then(|| formula(all, Operator::DivideRoundingUp, each))
    }

    /// A bound on a size in any call that fits.
    pub fn most(&self, size: &Size) -> usize {
        let mut dims = maxima(self.model);
        dims[BATCH] = self.largest_batch();
        let per_case = per_case(size);
        let in_tower = |tower: &Size| self.rows.saturating_mul(size.factor()) / tower.factor();
        let towers = self.towers.iter().filter(|tower| varies_within(&per_case, tower));
        towers.map(in_tower).fold(size.at(&dims), usize::min)
    }

    /// The token rows of the calls that tiles are chosen for.
    pub fn usual_rows(&self) -> usize {
        self.usual.min(self.rows)
    }

    /// A size in those calls.
    pub fn usual(&self, size: &Size) -> usize {
        Self { rows: self.usual_rows(), ..self.clone() }.most(size)
    }

    pub fn call_bytes(&self) -> usize {
        self.bytes(self.model.inputs.iter().map(|input| &input.shape), HEADER_WORDS)
    }

    pub fn result_bytes(&self) -> usize {
        self.bytes(self.model.outputs.iter().map(|output| &output.shape), 0)
    }

    fn bytes<'a>(&self, shapes: impl Iterator<Item = &'a Vec<Size>>, header: usize) -> usize {
        let words = shapes.map(|shape| self.most(&shape.iter().product()));
        words.fold(header, usize::saturating_add).saturating_mul(4)
    }
}

/// A size as the plan spells it.
pub fn count(size: &Size) -> Count {
    let factor = (size.factor() != 1).then(|| Count::Fixed(size.factor() as u32));
    let factors = factor.into_iter().chain(size.dims().iter().map(|&dim| Count::Dim([dim])));
    factors.reduce(|a, b| formula(a, Operator::Multiply, b)).unwrap_or(Count::Fixed(1))
}

pub fn formula(left: Count, operator: Operator, right: Count) -> Count {
    Count::Formula(Box::new((left, operator, right)))
}

/// The row counts that no other one outgrows in every call.
fn towers(model: &Model) -> Vec<Size> {
    let sizes = model.layers.iter().map(|layer| per_case(&layer.rows)).chain([Size::ONE]);
    let mut towers: Vec<Size> = Vec::new();
    for size in sizes.sorted_by_key(|size| (size.dims().len(), size.factor())).rev() {
        if !towers.iter().any(|tower| varies_within(&size, tower)) {
            towers.push(size);
        }
    }
    towers
}

fn is_fixed(towers: &[Size]) -> bool {
    towers.iter().all(|tower| tower.fixed().is_some())
}

fn per_case(size: &Size) -> Size {
    size.divided_by(&Size::dim(BATCH)).unwrap_or_else(|| size.clone())
}

/// Whether every dimension of `size` is one of `tower`.
fn varies_within(size: &Size, tower: &Size) -> bool {
    (tower * &Size::from(size.factor())).divided_by(size).is_some()
}

fn total(towers: &[Size], dims: &[usize]) -> usize {
    towers.iter().map(|tower| tower.at(dims)).fold(0, usize::saturating_add)
}

fn ones(model: &Model) -> Vec<usize> {
    vec![1; model.dims.len()]
}

fn maxima(model: &Model) -> Vec<usize> {
    model.dims.iter().map(|dim| dim.max).collect()
}

//! Chooses the codes and scales of a matrix. Channels are independent, so many round together.

use std::array::from_fn;

use half::f16;
use ndarray::{ArrayView2, Axis, aview2, s};
use oneplan_compute::numeric::vectorised;
use rayon::prelude::*;

use super::encoding::{Codes, Encoding, Packed, largest};
use super::feedback::Feedback;

const LANES: usize = 32;
/// A number for each of the channels that round together.
type Lanes = [f32; LANES];

/// How many codes past the last one a block's extreme weight may fall. Each block tries these.
const BLOCK_OVERSHOOTS: [f32; 11] =
    [0.0, -1.0, -0.75, -0.5, -0.25, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5];
/// With feedback, each channel also tries these on all of its blocks at once. Cancelling errors
/// pushes weights outwards, so clipping costs more than a block can see by itself.
const CHANNEL_OVERSHOOTS: [f32; 5] = [-1.0, -0.6, -0.3, 0.0, 0.3];

/// Packs a matrix that has a column for each channel.
pub fn pack(matrix: ArrayView2<f32>, encoding: Encoding, feedback: Option<&Feedback>) -> Packed {
    let mut packed = Packed::blank(encoding, matrix);
    let Packed::Codes(Codes { values, scales, zeros, unit, .. }) = &mut packed else {
        return packed;
    };
    let corrected = feedback.map(|feedback| feedback.corrected(matrix));
    let matrix = corrected.as_ref().map_or(matrix.view(), |corrected| corrected.view());
    let grid = Grid::new(encoding, matrix);
    *unit = grid.unit;
    let strips: Vec<_> = (matrix.axis_chunks_iter(Axis(1), LANES))
        .zip(values.axis_chunks_iter_mut(Axis(1), LANES))
        .zip(scales.axis_chunks_iter_mut(Axis(1), LANES))
        .collect();
    strips.into_par_iter().enumerate().for_each(|(index, ((strip, mut values), mut scales))| {
        let zero = |zeros: &Vec<i8>| {
            from_fn(|n| zeros.get(index * LANES + n).copied().unwrap_or(0).into())
        };
        let grid = Grid { zero: zeros.as_ref().map(zero), ..grid };
        let mut weights = vec![[0.0; LANES]; strip.nrows()];
        let used = s![.., ..strip.ncols()];
        ndarray::ArrayViewMut2::from(&mut weights[..]).slice_mut(used).assign(&strip);
        let mut best = vectorised(
            #[inline(always)]
            || grid.best(&weights, feedback),
        );
        if let Some(zero) = grid.zero {
            best.codes.iter_mut().for_each(|codes| *codes = from_fn(|n| codes[n] + zero[n]));
        }
        values.zip_mut_with(&aview2(&best.codes).slice(used), |value, &code| *value = code as i8);
        scales.assign(&aview2(&best.scales).slice(used));
    });
    packed
}

/// The values that weights can take.
#[derive(Clone, Copy)]
struct Grid {
    is_int4: bool,
    codes: [f32; 2],
    zero: Option<Lanes>,
    block: usize,
    unit: f32,
}

struct Rounding {
    /// Counted from the zero point.
    codes: Vec<Lanes>,
    scales: Vec<Lanes>,
    loss: Lanes,
}

impl Grid {
    fn new(encoding: Encoding, matrix: ArrayView2<f32>) -> Self {
        let block = encoding.block(matrix.nrows());
        if encoding == Encoding::Int8 {
            return Self { is_int4: false, codes: [-127.0, 127.0], zero: None, block, unit: 2.0 };
        }
        // This puts the largest scale near the top of f16's range, whatever the weights' size.
        let unit = libm::scalbnf(1.0, libm::ilogbf(largest(matrix)).max(-100) - 17);
        let unit = if unit == 1.0 { 2.0 } else { unit };
        Self { is_int4: true, codes: [-8.0, 7.0], zero: None, block, unit }
    }

    #[inline(always)]
    fn best(&self, weights: &[Lanes], feedback: Option<&Feedback>) -> Rounding {
        let extremes: Vec<_> =
            weights.chunks(self.block).map(|block| self.extreme(block)).collect();
        let mut importance = vec![1.0; weights.len()];
        if let Some(Feedback { order, factor, .. }) = feedback {
            order.iter().zip(factor.diag()).for_each(|(&row, pivot)| importance[row] = *pivot);
        }
        let mut scales = Vec::new();
        for (block, extreme) in extremes.iter().enumerate() {
            let rows = block * self.block..weights.len().min((block + 1) * self.block);
            scales.push(self.searched(&weights[rows.clone()], &importance[rows], extreme));
        }
        let Some(feedback) = feedback else {
            let codes = weights
                .iter()
                .enumerate()
                .map(|(k, row)| self.nearest(row, &scales[k / self.block]));
            return Rounding { codes: codes.collect(), scales, loss: [0.0; LANES] };
        };
        let mut best = self.swept(weights, scales, feedback);
        for overshoot in CHANNEL_OVERSHOOTS {
            let scales = extremes.iter().map(|extreme| self.scale(extreme, overshoot)).collect();
            best.keep_better(&self.swept(weights, scales, feedback));
        }
        best
    }

    /// How far each channel's weights reach from the middle code.
    fn extreme(&self, block: &[Lanes]) -> Lanes {
        let side = |further: fn(f32, f32) -> f32| {
            block
                .iter()
                .fold([0.0; LANES], |side: Lanes, row| from_fn(|n| further(side[n], row[n])))
        };
        let (low, high) = (side(f32::min), side(f32::max));
        from_fn(|n| match self.zero {
            Some(_) => (high[n] - low[n]) / 2.0,
            None if high[n] > -low[n] => high[n],
            None => low[n],
        })
    }

    /// A scale that the file can hold. In int4 its sign gives the extreme weight the extra code.
    fn scale(&self, extreme: &Lanes, overshoot: f32) -> Lanes {
        extreme.map(|extreme| match extreme / (self.codes[0] - overshoot) / self.unit {
            scale if self.is_int4 => f16::from_f32(scale).to_f32() * self.unit,
            scale => scale.abs() * self.unit,
        })
    }

    #[inline(always)]
    fn nearest(&self, weights: &Lanes, scale: &Lanes) -> Lanes {
        let ([low, high], zero) = (self.codes, self.zero.unwrap_or([0.0; LANES]));
        let mut codes = [0.0; LANES];
        for n in 0..LANES {
            let code =
                (weights[n] / scale[n]).round_ties_even().max(low - zero[n]).min(high - zero[n]);
            codes[n] = if scale[n] == 0.0 { 0.0 } else { code };
        }
        codes
    }

    /// The scale under which a block, rounded to nearest, loses least.
    #[inline(always)]
    fn searched(&self, weights: &[Lanes], importance: &[f32], extreme: &Lanes) -> Lanes {
        let (mut best, mut least) = (self.scale(extreme, 0.0), [f32::INFINITY; LANES]);
        for overshoot in BLOCK_OVERSHOOTS {
            let (scale, mut loss) = (self.scale(extreme, overshoot), [0.0; LANES]);
            for (row, importance) in weights.iter().zip(importance) {
                let codes = self.nearest(row, &scale);
                for n in 0..LANES {
                    let cost = (codes[n] * scale[n] - row[n]) * importance;
                    loss[n] += cost * cost;
                }
            }
            best = from_fn(|n| if loss[n] < least[n] { scale[n] } else { best[n] });
            least = from_fn(|n| least[n].min(loss[n]));
        }
        best
    }

    /// Rounds each weight to the code that best cancels the errors so far.
    #[inline(always)]
    fn swept(&self, weights: &[Lanes], scales: Vec<Lanes>, feedback: &Feedback) -> Rounding {
        let mut codes = vec![[0.0; LANES]; weights.len()];
        let (mut errors, mut loss) = (codes.clone(), [0.0; LANES]);
        for (step, &row) in feedback.order.iter().enumerate().rev() {
            let couplings = feedback.factor.row(step).to_slice().expect("the factor is dense");
            let (pivot, scale) = (couplings[step], &scales[row / self.block]);
            let carried = weighted_sum(&couplings[step + 1..], &errors[step + 1..]);
            codes[row] = self.nearest(&from_fn(|n| weights[row][n] - carried[n] / pivot), scale);
            for n in 0..LANES {
                errors[step][n] = codes[row][n] * scale[n] - weights[row][n];
                let cost = carried[n] + pivot * errors[step][n];
                loss[n] += cost * cost;
            }
        }
        Rounding { codes, scales, loss }
    }
}

impl Rounding {
    fn keep_better(&mut self, other: &Self) {
        let is_better: [bool; LANES] = from_fn(|n| other.loss[n] < self.loss[n]);
        let own = self.codes.iter_mut().chain(&mut self.scales).chain([&mut self.loss]);
        for (own, other) in own.zip(other.codes.iter().chain(&other.scales).chain([&other.loss])) {
            *own = from_fn(|n| if is_better[n] { other[n] } else { own[n] });
        }
    }
}

/// The hottest loop. Inlined into its caller, it loses its vector registers.
#[inline(never)]
fn weighted_sum(factors: &[f32], rows: &[Lanes]) -> Lanes {
    vectorised(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            for (factor, row) in factors.iter().zip(rows) {
                for (sum, x) in sums.iter_mut().zip(row) {
                    *sum += factor * x;
                }
            }
            sums
        },
    )
}

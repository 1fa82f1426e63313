//! The arithmetic inside layers. Every sum has one order, whatever the CPU.

use itertools::izip;
use ndarray::{Array2, ArrayView2, Axis, aview1, s};

use crate::feed::Feed;
use crate::model::{Attention, Hidden};
use crate::numeric::{Arithmetic, matmul, rows, vectorised};

pub fn normalise(elements: &mut [f32], gain: &[f32], shift: &[f32], epsilon: f32) {
    for row in elements.chunks_mut(gain.len()) {
        vectorised(
            #[inline(always)]
            || rows::standardise(row, epsilon),
        );
        izip!(row, gain, shift).for_each(|(x, gain, shift)| *x = *x * gain + shift);
    }
}

pub fn unit_length(row: &mut [f32], floor: f32) {
    let length = aview1(row).dot(&aview1(row)).sqrt().max(floor);
    row.iter_mut().for_each(|x| *x /= length);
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

pub fn mean(
    x: ArrayView2<f32>,
    length: usize,
    counts: impl Fn(usize) -> bool,
    floor: f32,
) -> Array2<f32> {
    let mut means = Array2::zeros((x.nrows() / length, x.ncols()));
    for (run, mut mean) in means.outer_iter_mut().enumerate() {
        let counted: Vec<_> =
            (run * length..(run + 1) * length).filter(|&row| counts(row)).collect();
        counted.iter().for_each(|&row| mean += &x.row(row));
        mean /= floor.max(counted.len() as f32);
    }
    means
}

pub fn attend(
    attention: &Attention,
    feed: Feed,
    [query, key, value]: [ArrayView2<f32>; 3],
    arithmetic: Arithmetic,
) -> Array2<f32> {
    let (queries, keys) = (attention.queries.at(feed.dims), attention.keys.at(feed.dims));
    let (key_size, value_size) = (key.ncols() / attention.heads, value.ncols() / attention.heads);
    let mut result = Array2::zeros((query.nrows(), value.ncols()));
    for (group, mut result) in result.axis_chunks_iter_mut(Axis(0), queries).enumerate() {
        let (asking, asked) = (nth(group, queries), nth(group, keys));
        let mask = attention.mask.as_ref();
        let hiding =
            |row| mask.filter(|mask| !feed.holds(&mask.visible, row)).map(|mask| mask.hidden);
        let hidden: Vec<_> = asked.clone().map(hiding).collect();
        for head in 0..attention.heads {
            let query = query.slice(s![asking.clone(), nth(head, key_size)]);
            let key = key.slice(s![asked.clone(), nth(head, key_size)]);
            let value = value.slice(s![asked.clone(), nth(head, value_size)]);
            let mut weights = matmul(query, key.t(), arithmetic);
            let rows = weights.as_slice_mut().expect("a product is dense").chunks_mut(keys);
            for (place, scores) in rows.enumerate() {
                for (key, x, how) in izip!(0.., &mut *scores, &hidden) {
                    let later =
                        mask.filter(|mask| mask.causal && key > place).map(|mask| mask.hidden);
                    *x = masked(*x * attention.scale, how.or(later));
                }
                softmax(scores);
            }
            let read = matmul(weights.view(), value, arithmetic);
            result.slice_mut(s![.., nth(head, value_size)]).assign(&read);
        }
    }
    result
}

fn masked(score: f32, hidden: Option<Hidden>) -> f32 {
    match hidden {
        None => score,
        Some(Hidden::Excluded) => f32::NEG_INFINITY,
        Some(Hidden::Replaced(number)) => number,
        Some(Hidden::Shifted(number)) => score + number,
    }
}

fn nth(run: usize, length: usize) -> std::ops::Range<usize> {
    run * length..(run + 1) * length
}

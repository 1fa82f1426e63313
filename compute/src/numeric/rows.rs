//! Functions of one row or one number, written so that they vectorise inside
//! [`vectorised`](super::vectorised). They give the same bits on every machine.

use std::f32::consts::{FRAC_2_SQRT_PI, LOG2_E};

use itertools::izip;

/// Two AVX2 registers of partial results, which hides the latency of an addition.
const LANES: usize = 16;

#[inline(always)]
fn fold_lanes(
    row: &[f32],
    start: f32,
    term: impl Fn(f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (chunks, rest) = row.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in chunks {
        for (lane, &x) in lanes.iter_mut().zip(chunk) {
            *lane = join(*lane, term(x));
        }
    }
    let quarter = |i: usize| join(join(lanes[i], lanes[i + 8]), join(lanes[i + 4], lanes[i + 12]));
    let whole = join(join(quarter(0), quarter(2)), join(quarter(1), quarter(3)));
    join(whole, rest.iter().fold(start, |total, &x| join(total, term(x))))
}

#[inline(always)]
pub fn sum(row: &[f32]) -> f32 {
    fold_lanes(row, 0.0, |x| x, |a, b| a + b)
}

/// The second pass takes back the first one's rounding, so a constant row's mean is that constant.
/// A norm with a tiny epsilon would blow any remainder up to about 1.
#[inline(always)]
pub fn mean(row: &[f32]) -> f32 {
    let rough = sum(row) / row.len() as f32;
    let rest = fold_lanes(row, 0.0, |x| x - rough, |a, b| a + b) / row.len() as f32;
    if rest.is_finite() { rough + rest } else { rough }
}

/// A row that holds nothing but negative infinity becomes NaN, as ONNX has it.
#[inline(always)]
pub fn softmax(row: &mut [f32]) {
    let largest = fold_lanes(row, f32::NEG_INFINITY, |x| x, |a, b| if b > a { b } else { a });
    for x in &mut *row {
        *x = exp(*x - largest);
    }
    let scale = 1.0 / sum(row);
    for x in row {
        *x *= scale;
    }
}

/// What to take from a row and then multiply it by, for mean 0 and variance 1. Two passes,
/// because squares of large values would swamp a small variance.
#[inline(always)]
pub fn mean_and_scale(row: &[f32], epsilon: f32) -> (f32, f32) {
    let mean = mean(row);
    let variance =
        fold_lanes(row, 0.0, |x| (x - mean) * (x - mean), |a, b| a + b) / row.len() as f32;
    (mean, 1.0 / (variance + epsilon).sqrt())
}

#[inline(always)]
pub fn standardise(row: &mut [f32], epsilon: f32) {
    let (mean, scale) = mean_and_scale(row, epsilon);
    for x in row {
        *x = (*x - mean) * scale;
    }
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let mut lanes = [0.0; LANES];
    for (a, b) in a.chunks(LANES).zip(b.chunks(LANES)) {
        izip!(&mut lanes, a, b).for_each(|(lane, a, b)| *lane += a * b);
    }
    sum(&lanes)
}

/// Coefficients from the highest power down.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |value, coefficient| value * x + coefficient)
}

/// Within 3e-7 of the true value, relatively. Results too small to be normal are 0.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    /// Adding this rounds to a whole number, and leaves that number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// ln 2 in two parts, of which the first has so few bits that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const SMALLEST: f32 = -86.5;

    let within = x.clamp(SMALLEST, 89.0);
    let rounded = within * LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    let rest = (within - twos * LN_2[0]) - twos * LN_2[1];
    let series = polynomial(rest, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    // Half the power of two, since 2^128 is not a float.
    let half_power = f32::from_bits(rounded.to_bits().wrapping_add(126) << 23);
    if x < SMALLEST { 0.0 } else { series * half_power * 2.0 }
}

/// Within 5e-7 of the true value: the Taylor series near 0, and elsewhere formula 7.1.26 of
/// Abramowitz and Stegun's Handbook of Mathematical Functions.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    let near = x * FRAC_2_SQRT_PI * polynomial(x * x, [-1.0 / 42.0, 0.1, -1.0 / 3.0, 1.0]);
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let tail = polynomial(t, [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6]);
    let far = (1.0 - t * tail * exp(-x * x)).copysign(x);
    if x.abs() < 0.25 { near } else { far }
}

/// Within 5e-7 of the true value, relatively.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// Within 1e-6 of the true value, relatively: near 0 it is the Taylor series.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let series = [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0];
    let fall = exp(-2.0 * x.abs());
    let far = ((1.0 - fall) / (1.0 + fall)).copysign(x);
    if x.abs() < 0.25 { x * polynomial(x * x, series) } else { far }
}

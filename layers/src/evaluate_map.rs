//! Computes a [`Map`] on the CPU.

use std::borrow::Cow;
use std::ops::Range;

use itertools::izip;

use crate::feed::Feed;
use crate::map::{Formula, Function, Map, MapWeight};
use crate::numeric::{rows, vectorised};
use crate::scalar::{Binary, Unary};

/// How many elements go through a formula together: enough to pay for walking it.
const RUN: usize = 1024;

/// What a formula's leaves stand for. A short operand or weight starts again when it runs out.
struct Leaves<'a> {
    operands: &'a [&'a [f32]],
    weights: Vec<Vec<f32>>,
    /// For each condition, 1 or 0 for each row.
    flags: Vec<Vec<f32>>,
    width: usize,
}

/// The elements of the result, given those of each operand.
pub fn evaluate(map: &Map, feed: Feed, operands: &[&[f32]], [rows, width]: [usize; 2]) -> Vec<f32> {
    let weight = |weight: &MapWeight| match weight {
        MapWeight::Vector(vector) => vector.floats(),
        MapWeight::Table { table, period } => table.floats_in(0..period.at(feed.dims) * width),
    };
    let flags = |condition| (0..rows).map(|row| feed.holds(condition, row).into()).collect();
    let weights = map.weights.iter().map(weight).collect();
    let leaves =
        Leaves { operands, weights, flags: map.conditions.iter().map(flags).collect(), width };

    let count = rows * width;
    let mut elements = Vec::with_capacity(count);
    for start in (0..count).step_by(RUN) {
        elements.extend_from_slice(&leaves.value(&map.formula, &(start..count.min(start + RUN))));
    }
    elements
}

impl Leaves<'_> {
    fn value(&self, formula: &Formula, run: &Range<usize>) -> Cow<'_, [f32]> {
        match formula {
            Formula::Operand(index) => cycled(self.operands[*index], run),
            Formula::Weight(index) => cycled(&self.weights[*index], run),
            Formula::Holds(index) => {
                run.clone().map(|element| self.flags[*index][element / self.width]).collect()
            }
            Formula::Number(number) => vec![*number; run.len()].into(),
            Formula::Apply(function, arguments) => {
                let argument = |index: usize| self.value(&arguments[index], run);
                applied(*function, argument).into()
            }
        }
    }
}

fn cycled<'a>(elements: &'a [f32], run: &Range<usize>) -> Cow<'a, [f32]> {
    let rest = &elements[run.start % elements.len()..];
    match rest.get(..run.len()) {
        Some(whole) => whole.into(),
        None => rest.iter().chain(elements.iter().cycle()).take(run.len()).copied().collect(),
    }
}

fn applied<'a>(function: Function, argument: impl Fn(usize) -> Cow<'a, [f32]>) -> Vec<f32> {
    let first = argument(0).into_owned();
    match function {
        Function::Add => paired(first, &argument(1), |a, b| a + b),
        Function::Mul => paired(first, &argument(1), |a, b| a * b),
        Function::Max => paired(first, &argument(1), |a, b| Binary::Max.float(a, b)),
        Function::Where => chosen(&first, &argument(1), &argument(2)),
        Function::Erf => mapped(first, rows::erf),
        Function::IsNaN => mapped(first, |x| Unary::IsNaN.float(x)),
        Function::Reciprocal => mapped(first, f32::recip),
        Function::Relu => mapped(first, |x| Unary::Relu.float(x)),
        Function::Sigmoid => mapped(first, |x| Unary::Sigmoid.float(x)),
        Function::Softplus => mapped(first, |x| Unary::Softplus.float(x)),
        Function::Sqrt => mapped(first, f32::sqrt),
        Function::Tanh => mapped(first, |x| Unary::Tanh.float(x)),
    }
}

fn paired(mut left: Vec<f32>, right: &[f32], function: impl Fn(f32, f32) -> f32) -> Vec<f32> {
    left.iter_mut().zip(right).for_each(|(left, &right)| *left = function(*left, right));
    left
}

fn chosen(truths: &[f32], then: &[f32], otherwise: &[f32]) -> Vec<f32> {
    izip!(truths, then, otherwise)
        .map(|(&truth, &a, &b)| if truth != 0.0 { a } else { b })
        .collect()
}

fn mapped(mut elements: Vec<f32>, function: impl Fn(f32) -> f32) -> Vec<f32> {
    vectorised(
        #[inline(always)]
        || {
            for element in &mut elements {
                *element = function(*element);
            }
        },
    );
    elements
}

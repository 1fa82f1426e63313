//! Computes a [`Map`], on enough elements at a time to pay for walking its formula.

use std::ops::Range;
use std::sync::Arc;

use itertools::izip;
use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::{Formula, Function, Map, MapWeight};

use crate::numeric::{Floats, Tile, rows, vectorised};
use crate::step::{Given, Ready};

/// A few runs of so many elements stay in the nearest cache.
const RUN: usize = 1024;

pub fn apply(map: &Map, weights: &[Arc<Ready>], given: Given, tile: &mut Tile, spare: &mut Floats) {
    let (count, width) = (tile.rows().len(), tile.columns().len());
    let height = (RUN / width).max(1);
    let spare = spare.room((1 + spare_runs(&map.formula)) * height * width);
    for first in (0..count).step_by(height) {
        let rows = first..count.min(first + height);
        let (y, spare) = spare.split_at_mut(rows.len() * width);
        Leaves { map, weights, given, rows: rows.clone() }.write(&map.formula, tile, y, spare);
        izip!(rows, y.chunks(width)).for_each(|(nth, y)| tile.row_mut(nth).copy_from_slice(y));
    }
}

/// How many runs a formula needs besides its result.
fn spare_runs(formula: &Formula) -> usize {
    let Formula::Apply(_, arguments) = formula else { return 0 };
    izip!(0.., arguments).map(|(nth, argument)| nth + spare_runs(argument)).fold(0, usize::max)
}

/// What a formula's leaves stand for in some of a tile's rows.
struct Leaves<'a, 'g> {
    map: &'a Map,
    weights: &'a [Arc<Ready>],
    given: Given<'g>,
    rows: Range<usize>,
}

impl Leaves<'_, '_> {
    fn write(&self, formula: &Formula, tile: &mut Tile, y: &mut [f32], spare: &mut [f32]) {
        let (Given { feed, result, in_tile, .. }, columns) = (self.given, tile.columns());
        let each_row = |y: &mut [f32], write: &mut dyn FnMut(usize, &mut [f32])| {
            izip!(self.rows.clone(), y.chunks_mut(columns.len()))
                .for_each(|(nth, y)| write(nth, y));
        };
        let rows = tile.rows();
        match *formula {
            Formula::Operand(index) if Some(self.map.operands[index]) == in_tile => {
                each_row(y, &mut |nth, y| y.copy_from_slice(tile.row_mut(nth)));
            }
            Formula::Operand(index) => {
                let x = result(self.map.operands[index]).columns(columns.clone());
                each_row(y, &mut |nth, y| y.copy_from_slice(x.row(rows[nth])));
            }
            Formula::Weight(index) => each_row(y, &mut |nth, y| match &self.map.weights[index] {
                MapWeight::Vector(_) => {
                    y.copy_from_slice(&self.weights[index].vector()[columns.clone()])
                }
                MapWeight::Table { table: _, period } => {
                    self.weights[index].look_up(rows[nth] % period.at(feed.dims), columns.start, y);
                }
            }),
            Formula::Holds(index) => each_row(y, &mut |nth, y| {
                fill(y, feed.holds(&self.map.conditions[index], rows[nth]).into());
            }),
            Formula::Number(number) => fill(y, number),
            Formula::Apply(function, ref arguments) => {
                self.write(&arguments[0], tile, y, spare);
                let (mut others, mut spare) = ([&[][..]; 2], spare);
                for (other, argument) in others.iter_mut().zip(&arguments[1..]) {
                    let (own, rest) = spare.split_at_mut(y.len());
                    self.write(argument, tile, own, rest);
                    (*other, spare) = (own, rest);
                }
                call(function, y, others);
            }
        }
    }
}

/// `y` holds the first argument, and then the result.
fn call(function: Function, y: &mut [f32], [second, third]: [&[f32]; 2]) {
    match function {
        Function::Add => pair(y, second, |a, b| a + b),
        Function::Mul => pair(y, second, |a, b| a * b),
        Function::Max => pair(y, second, |a, b| Binary::Max.float(a, b)),
        Function::Where => {
            izip!(y, second, third).for_each(|(y, &a, &b)| *y = if *y != 0.0 { a } else { b });
        }
        Function::Erf => change(y, rows::erf),
        Function::IsNaN => change(y, |x| Unary::IsNaN.float(x)),
        Function::Reciprocal => change(y, f32::recip),
        Function::Relu => change(y, |x| Unary::Relu.float(x)),
        Function::Sigmoid => change(y, rows::sigmoid),
        Function::Softplus => change(y, |x| Unary::Softplus.float(x)),
        Function::Sqrt => change(y, f32::sqrt),
        Function::Tanh => change(y, rows::tanh),
    }
}

fn fill(y: &mut [f32], number: f32) {
    change(y, |_| number);
}

fn pair(y: &mut [f32], second: &[f32], function: impl Fn(f32, f32) -> f32) {
    vectorised(
        #[inline(always)]
        || {
            for (y, &second) in y.iter_mut().zip(second) {
                *y = function(*y, second);
            }
        },
    );
}

fn change(y: &mut [f32], function: impl Fn(f32) -> f32) {
    vectorised(
        #[inline(always)]
        || {
            for y in y {
                *y = function(*y);
            }
        },
    );
}

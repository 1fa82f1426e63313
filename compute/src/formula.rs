//! Computes a [`Map`], a row at a time, so that walking its formula is paid once a row.

use std::sync::Arc;

use itertools::izip;
use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::{Formula, Function, Map, MapWeight};

use crate::numeric::{Floats, Tile, rows, vectorised};
use crate::step::{Given, Ready};

pub fn apply(map: &Map, weights: &[Arc<Ready>], given: Given, tile: &mut Tile, spare: &mut Floats) {
    let spare = spare.room(spare_rows(&map.formula) * tile.columns().len());
    tile.fill_rows(|row, y| Leaves { map, weights, given, row }.write(&map.formula, y, spare));
}

/// How many rows a formula needs besides its result.
fn spare_rows(formula: &Formula) -> usize {
    let Formula::Apply(_, arguments) = formula else { return 0 };
    izip!(0.., arguments).map(|(nth, argument)| nth + spare_rows(argument)).fold(0, usize::max)
}

/// What a formula's leaves stand for in one row.
struct Leaves<'a, 'g> {
    map: &'a Map,
    weights: &'a [Arc<Ready>],
    given: Given<'g>,
    row: usize,
}

impl Leaves<'_, '_> {
    fn write(&self, formula: &Formula, y: &mut [f32], spare: &mut [f32]) {
        let feed = self.given.feed;
        match formula {
            Formula::Operand(index) => y.copy_from_slice(self.operand(*index)),
            Formula::Weight(index) => match (&self.map.weights[*index], &self.weights[*index]) {
                (MapWeight::Vector(_), vector) => y.copy_from_slice(vector.vector()),
                (MapWeight::Table { table: _, period }, table) => {
                    y.copy_from_slice(&table.table_row(self.row % period.at(feed.dims), y.len()));
                }
            },
            Formula::Holds(index) => {
                fill(y, feed.holds(&self.map.conditions[*index], self.row).into());
            }
            Formula::Number(number) => fill(y, *number),
            Formula::Apply(function, arguments) => {
                self.write(&arguments[0], y, spare);
                let (mut others, mut spare) = ([&[][..]; 2], spare);
                for (other, argument) in others.iter_mut().zip(&arguments[1..]) {
                    if let Formula::Operand(index) = argument {
                        *other = self.operand(*index);
                        continue;
                    }
                    let (own, rest) = spare.split_at_mut(y.len());
                    self.write(argument, own, rest);
                    (*other, spare) = (own, rest);
                }
                call(*function, y, others);
            }
        }
    }

    fn operand(&self, index: usize) -> &[f32] {
        (self.given.result)(self.map.operands[index]).row(self.row)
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

//! Element-wise operators on an input. They run on every value that it may hold, and a result that
//! changes in only a few places becomes a mask.

use itertools::Itertools;
use oneplan_layers::scalar::Binary;
use oneplan_layers::tensor::Dtype;

use super::algebra::{Number, Operation, Test, View};
use super::arithmetic::result_type;
use super::constant_mask::exact_numbers;
use super::masks::{MOST_TESTS, tensor_of};
use super::tidier::Tidier;
use super::trouble::{Tidied, Trouble};
use super::value::Value;
use crate::error::Code;
use crate::graph::Op;
use crate::reference;

impl Tidier<'_> {
    /// Casts and comparisons of an input itself, which hold for all of its values.
    pub fn input_test(&mut self, op: &Op, operands: &[Value]) -> Tidied<Option<Value>> {
        let found = operands.iter().enumerate().find_map(|(at, operand)| {
            let (input, view) = self.input_behind(operand)?;
            (self.algebra[view.term].operation == Operation::Input(input))
                .then_some((at, input, view))
        });
        let Some((at, input, view)) = found else { return Ok(None) };
        let (test, passing) = match *op {
            // Runtimes pass every input as `i32`, so this cast cuts nothing off.
            Op::Cast(to @ (Dtype::I32 | Dtype::I64)) if operands[at].dtype() != Dtype::Bool => {
                return Ok(Some(Value::computed(view.clone(), to)));
            }
            Op::Cast(Dtype::Bool) => (Test::Equals(0), false),
            Op::Binary(binary) if binary.is_comparison() => {
                let number = self.as_indices(&operands[1 - at])?.filter(|other| other.is_uniform());
                match number.and_then(|number| comparison(binary, number.offset, at == 1)) {
                    Some(comparison) => comparison,
                    None => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        let view = view.expanded(&self.common_shape(operands.iter().map(Value::shape))?);
        Ok(Some(Value::computed(self.tested(input, &view, test, passing)?, Dtype::Bool)))
    }

    /// Any other operator, if its operands are numbers and functions of one element of an input.
    pub fn input_function(&mut self, op: &Op, operands: &[Value]) -> Tidied<Option<Value>> {
        let sources = operands.iter().filter_map(|operand| self.input_behind(operand));
        let (inputs, views): (Vec<_>, Vec<_>) = sources.unzip();
        let (Ok(&input), Ok(_)) = (
            inputs.iter().all_equal_value(),
            views.iter().map(|view| &view.layout).all_equal_value(),
        ) else {
            return Ok(None);
        };
        if self.graph.inputs[input].dtype == Dtype::Bool {
            return Ok(None);
        }
        let mut columns = vec![None; operands.len()];
        for (column, operand) in columns.iter_mut().zip(operands) {
            if self.input_behind(operand).is_none() {
                let table = self.as_table(operand)?;
                let Some(number) = table.and_then(|view| self.algebra.as_number(view.term)) else {
                    return Ok(None);
                };
                *column = Some(tensor_of([number].into_iter(), operand.dtype()));
            }
        }
        // Only now is it certain that the assumption behind the listing is needed.
        for (column, operand) in columns.iter_mut().zip(operands) {
            if let Some((_, view)) = self.input_behind(operand) {
                *column = Some(tensor_of(self.listed(input, view)?.into_iter(), operand.dtype()));
            }
        }

        let dtype = result_type(op, operands.iter().map(Value::dtype))?;
        let view = views[0].expanded(&self.common_shape(operands.iter().map(Value::shape))?);
        let results = exact_numbers(&reference::evaluate(op, &columns, 1)?[0]);
        let is_exact = |all: &Vec<f64>| all.iter().all(|&result| is_exact(result, dtype));
        let results = results.filter(is_exact).ok_or_else(|| {
            Trouble::new(
                Code::PrecisionLoss,
                "it turns ids into numbers that are rounded, so a comparison could fall either way",
                "compare the ids as integers",
            )
        })?;
        let view = match self.piecewise(input, &view, &results)? {
            Some(table) => table,
            None => {
                let results = results.into_iter().map(Number).collect();
                self.like_input(Operation::Listed(input, results), input, &view)
            }
        };
        Ok(Some(Value::computed(view, dtype)))
    }

    /// A table that equals a view of an input, if that input has few values.
    pub fn input_table(&mut self, input: usize, view: &View) -> Tidied<Option<View>> {
        if self.graph.inputs[input].dtype == Dtype::Bool {
            return self.tested(input, view, Test::Equals(0), false).map(Some);
        }
        let values = self.listed(input, view)?;
        self.piecewise(input, view, &values)
    }

    /// The input of whose elements a value is a function, and the view of that function.
    fn input_behind<'v>(&self, value: &'v Value) -> Option<(usize, &'v View)> {
        let Value::Computed(computed) = value else { return None };
        match self.algebra[computed.view.term].operation {
            Operation::Input(input) | Operation::Listed(input, _) => Some((input, &computed.view)),
            _ => None,
        }
    }

    /// What a function of an input gives for each of the input's values, from 0.
    fn listed(&mut self, input: usize, view: &View) -> Tidied<Vec<f64>> {
        let greatest = self.ranges.assume_greatest(input, self.graph.inputs[input].dtype);
        let count = greatest as usize + 1;
        self.spend(count)?;
        Ok(match &self.algebra[view.term].operation {
            Operation::Listed(_, results) => {
                results[..count].iter().map(|result| result.0).collect()
            }
            _ => (0..=greatest).map(f64::from).collect(),
        })
    }

    /// The table that gives `results[id]`, if a few tests tell them apart. A lone id takes a test
    /// for equality, and a longer stretch of equal results takes one for where the next begins.
    fn piecewise(&mut self, input: usize, view: &View, results: &[f64]) -> Tidied<Option<View>> {
        let mut id = 0;
        let (mut lone, mut stretches) = (Vec::new(), Vec::<(i32, f64)>::new());
        for run in results.chunk_by(|a, b| a == b) {
            if run.len() == 1 {
                lone.push((id, run[0]));
            } else if stretches.last().is_none_or(|&(_, last)| last != run[0]) {
                stretches.push((id, run[0]));
            }
            id += run.len() as i32;
        }
        if stretches.is_empty() {
            stretches.push(lone.remove(0));
        }
        let ends = stretches.windows(2).map(|pair| (Test::Below(pair[1].0), pair[0].1));
        let cases = lone.into_iter().map(|(id, result)| (Test::Equals(id), result)).chain(ends);
        let cases = cases.take(MOST_TESTS + 1).collect_vec();
        if cases.len() > MOST_TESTS {
            return Ok(None);
        }
        // The first test that passes decides.
        let otherwise = stretches[stretches.len() - 1].1;
        let entry = |outcome: usize| {
            cases.get(outcome.trailing_zeros() as usize).map_or(otherwise, |case| case.1)
        };
        let entries = (0..1 << cases.len()).map(entry).collect();
        let passes = |&(test, _): &_| self.like_input(Operation::Passes(input, test), input, view);
        let tests = cases.iter().map(passes).collect();
        self.table(tests, entries, &view.layout.shape()).map(Some)
    }

    /// The table that is 1 where the outcome of a test of an input is `wanted`.
    fn tested(&mut self, input: usize, view: &View, test: Test, wanted: bool) -> Tidied<View> {
        let test = self.like_input(Operation::Passes(input, test), input, view);
        self.table(vec![test], vec![(!wanted).into(), wanted.into()], &view.layout.shape())
    }

    /// A term with an input's axes, seen as `view` sees that input.
    fn like_input(&mut self, operation: Operation, input: usize, view: &View) -> View {
        let term = self.algebra.leaf(operation, &self.inputs[input]).term;
        View { term, layout: view.layout.clone() }
    }
}

/// Whether every engine gets just this result. We compute all floats in `f32`, which for a weight
/// is a matter of tolerance, but for an id can tip a comparison.
fn is_exact(result: f64, dtype: Dtype) -> bool {
    let most = match dtype {
        Dtype::Bf16 => 1 << 8,
        Dtype::F16 => 1 << 11,
        Dtype::F32 => 1 << 24,
        // The constants that it meets have been rounded, so it may hold only a mask.
        Dtype::F64 => 1,
        _ => return true,
    };
    result.fract() == 0.0 && result.abs() <= f64::from(most)
}

/// The test, and its outcome, that stands for `input OP number`, or for the reverse.
fn comparison(op: Binary, number: i64, is_reversed: bool) -> Option<(Test, bool)> {
    let number = i32::try_from(number).ok()?;
    let (counts_equal, is_below) = match op {
        Binary::Equal => return Some((Test::Equals(number), true)),
        Binary::Less => (false, !is_reversed),
        Binary::LessOrEqual => (true, !is_reversed),
        Binary::Greater => (false, is_reversed),
        Binary::GreaterOrEqual => (true, is_reversed),
        _ => return None,
    };
    Some((Test::Below(number.checked_add((counts_equal == is_below).into())?), is_below))
}

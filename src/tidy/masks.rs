//! Masks: whatever a model computes from a few yes-or-no tests becomes one truth table.

use itertools::Itertools;
use ndarray::Array1;
use oneplan_layers::size::Size;
use oneplan_layers::tensor::{Dtype, Tensor};

use super::algebra::{Number, Operation, View};
use super::constant_mask::{Arrangement, ConstantMask, exact_numbers};
use super::layout::Layout;
use super::tidier::{Arguments, Tidier};
use super::trouble::{Tidied, Trouble};
use super::value::Value;
use crate::graph::Op;
use crate::reference;

/// A table doubles with each test, and real masks have two or three.
pub const MOST_TESTS: usize = 8;

impl Tidier<'_> {
    /// Computes an element-wise operator on masks and numbers by running it on their tables.
    pub fn elementwise_masks(&mut self, op: &Op, operands: &[Value]) -> Tidied<Option<Value>> {
        let shape = self.common_shape(operands.iter().map(Value::shape))?;
        let (mut tables, mut tests) = (Vec::new(), Vec::<View>::new());
        // Constants come last, as only they cost anything to look at.
        let by_cost = operands.iter().enumerate().sorted_by_key(|(_, v)| v.as_constant().is_some());
        for (index, operand) in by_cost {
            let Some(view) = self.as_table(operand)? else { return Ok(None) };
            let view = view.expanded(&shape);
            let mut bits = Vec::new();
            for test in self.algebra.operands(&view) {
                let test = View { layout: simplest(&test.layout), ..test };
                bits.push(tests.iter().position(|known| *known == test).unwrap_or(tests.len()));
                tests.extend((!tests.contains(&test)).then_some(test));
            }
            tables.push((index, view.term, bits));
        }
        if tests.len() > MOST_TESTS {
            return Err(Trouble::unsupported("combines a great many masks"));
        }

        let mut columns = vec![None; operands.len()];
        for (index, term, bits) in tables {
            let Operation::Table(entries) = &self.algebra[term].operation else { continue };
            let column = (0..1 << tests.len()).map(|outcome| entries[picked(outcome, &bits)].0);
            columns[index] = Some(tensor_of(column, operands[index].dtype()));
        }
        let result = reference::evaluate(op, &columns, 1)?.remove(0);
        let Some(entries) = exact_numbers(&result) else { return Ok(None) };
        Ok(Some(Value::computed(self.table(tests, entries, &shape)?, result.dtype())))
    }

    /// A table in canonical form: its tests are in a fixed order, and each of them matters.
    pub fn table(&mut self, tests: Vec<View>, entries: Vec<f64>, shape: &[Size]) -> Tidied<View> {
        let entries = Vec::from_iter(entries.into_iter().map(Number));
        let outcomes = 0..entries.len();
        let matters = |bit: &usize| outcomes.clone().any(|i| entries[i] != entries[i ^ (1 << bit)]);
        let kept = (0..tests.len()).filter(matters).sorted_by_key(|&bit| tests[bit].term);
        let kept = Vec::from_iter(kept);
        if kept.is_empty() {
            return Ok(self.algebra.number(entries[0].0, shape));
        }
        let mut table = vec![entries[0]; 1 << kept.len()];
        for outcome in outcomes {
            table[picked(outcome, &kept)] = entries[outcome];
        }
        self.apply(Operation::Table(table), &Vec::from_iter(kept.iter().map(|&bit| &tests[bit])))
    }

    /// A view of a table that equals the value, if there is one.
    pub fn as_table(&mut self, value: &Value) -> Tidied<Option<View>> {
        match value {
            Value::Computed(computed) => match self.algebra[computed.view.term].operation {
                Operation::Table(_) => Ok(Some(computed.view.clone())),
                Operation::Input(input) => self.input_table(input, &computed.view),
                _ => Ok(None),
            },
            Value::Constant(weight) => {
                let mask = self.constant_mask(weight)?;
                mask.map(|mask| self.constant_table(mask, &value.shape())).transpose()
            }
            Value::Indices(indices) if indices.is_uniform() => {
                Ok(Some(self.computed(value.clone())?.view))
            }
            _ => Ok(None),
        }
    }

    pub fn constant_table(&mut self, mask: ConstantMask, shape: &[Size]) -> Tidied<View> {
        match mask.arrangement {
            Arrangement::Uniform => Ok(self.algebra.number(mask.numbers[1], shape)),
            Arrangement::Start(dim) => self.at_start(shape, [dim], mask.numbers),
            Arrangement::Causal => {
                self.not_after(shape, [shape.len() - 1, shape.len() - 2], mask.numbers)
            }
        }
    }

    /// The table that is `first` where the index along each of `dims` is 0, and `rest` elsewhere.
    pub fn at_start(
        &mut self,
        shape: &[Size],
        dims: impl IntoIterator<Item = usize>,
        [rest, first]: [f64; 2],
    ) -> Tidied<View> {
        let tests =
            dims.into_iter().map(|dim| self.marker(Operation::Starts, shape, dim)).collect_vec();
        let mut entries = vec![rest; (1 << tests.len()) - 1];
        entries.push(first);
        self.table(tests, entries, shape)
    }

    /// The table that is `kept` where the index along one dimension is at most that along another,
    /// and `rest` elsewhere.
    pub fn not_after(
        &mut self,
        shape: &[Size],
        dims: [usize; 2],
        [rest, kept]: [f64; 2],
    ) -> Tidied<View> {
        let [earlier, later] = dims.map(|dim| self.marker(Operation::Position, shape, dim));
        let test = self.apply(Operation::NotAfter, &[&earlier, &later])?;
        self.table(vec![test], vec![rest, kept], shape)
    }

    /// `Trilu`, if it keeps or drops just what lies above the diagonal.
    pub fn triangle(&mut self, arguments: &Arguments, upper: bool) -> Tidied<Value> {
        let (x, shape) = (arguments.get(0)?, arguments.get(0)?.shape());
        let diagonal = arguments.optional(1).map_or(Ok(vec![0]), |k| self.known_integers(k))?;
        let Some(rows) = shape.len().checked_sub(2).filter(|_| diagonal == [i64::from(upper)])
        else {
            return Err(Trouble::unsupported("masks along another diagonal than the main one"));
        };
        let kept = self.not_after(&shape, [rows + 1, rows], [upper.into(), (!upper).into()])?;
        let zero = Value::computed(self.algebra.number(0.0, &[]), x.dtype());
        self.elementwise(&Op::Where, vec![Value::computed(kept, Dtype::Bool), x.clone(), zero])
    }
}

/// Gathers the given bits of an outcome into an index of a smaller table.
fn picked(outcome: usize, bits: &[usize]) -> usize {
    bits.iter().enumerate().map(|(to, from)| (outcome >> from & 1) << to).sum()
}

fn simplest(layout: &Layout) -> Layout {
    Layout { dims: layout.dims.iter().map(super::layout::merged).collect() }
}

pub fn tensor_of(numbers: impl Iterator<Item = f64>, dtype: Dtype) -> Tensor {
    let numbers = Array1::from_iter(numbers).into_dyn();
    match dtype.is_float() {
        true => Tensor::Float(numbers.mapv(|number| number as f32).into_shared()),
        false => Tensor::Int(numbers.mapv(|number| number as i64).into_shared(), dtype),
    }
}

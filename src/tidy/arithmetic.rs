//! Element-wise operators, restated as sums, products and a few functions.

use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::Dtype;

use super::algebra::{Operation, View};
use super::tidier::Tidier;
use super::trouble::{Tidied, Trouble};
use super::value::{Computed, Value};
use crate::graph::Op;

impl Tidier<'_> {
    /// Takes the first reading that applies, from the most exact knowledge to the least.
    pub fn elementwise(&mut self, op: &Op, operands: Vec<Value>) -> Tidied<Value> {
        let dtype = result_type(op, operands.iter().map(Value::dtype))?;
        if let Some(weights) = operands.iter().map(Value::as_constant).collect::<Option<Vec<_>>>() {
            return self.elementwise_constant(op, &weights).map(Value::Constant);
        }
        let readings = [
            Self::scaled,
            Self::elementwise_prefix,
            Self::elementwise_sizes,
            Self::elementwise_indices,
            Self::input_test,
            Self::input_function,
            Self::elementwise_masks,
        ];
        for reading in readings {
            if let Some(result) = reading(self, op, &operands)? {
                return Ok(result);
            }
        }
        let view = match op {
            Op::Where => self.select(operands)?,
            _ => {
                let operands = operands.into_iter().map(|operand| self.computed(operand));
                let operands = operands.collect::<Tidied<Vec<_>>>()?;
                self.arithmetic(op, &operands)?
            }
        };
        Ok(Value::computed(view, dtype))
    }

    fn arithmetic(&mut self, op: &Op, operands: &[Computed]) -> Tidied<View> {
        let (x, y) = (&operands[0].view, &operands[operands.len() - 1].view);
        let is_float = operands[0].dtype.is_float();
        // Counts of rows cannot overflow these, so their sums and products are the real ones.
        let is_exact = is_float || matches!(operands[0].dtype, Dtype::I32 | Dtype::I64);
        let number = self.algebra.as_number(y.term);
        match *op {
            Op::Cast(to) if is_exact && to.is_float() => Ok(x.clone()),
            Op::Cast(Dtype::I32 | Dtype::I64) if is_exact && !is_float => Ok(x.clone()),
            Op::Unary(Unary::Neg) if is_exact => self.times(x, -1.0),
            Op::Unary(unary) if is_float => self.apply(Operation::Apply(unary), &[x]),
            Op::Binary(Binary::Add) if is_exact => self.commuting(Operation::Add, x, y),
            Op::Binary(Binary::Mul) if is_exact => self.commuting(Operation::Mul, x, y),
            Op::Binary(Binary::Max) if is_exact => self.commuting(Operation::Max, x, y),
            Op::Binary(Binary::Sub) if is_exact => {
                let negated = self.times(y, -1.0)?;
                self.commuting(Operation::Add, x, &negated)
            }
            Op::Binary(Binary::Div) if is_float => match self.spelled_softmax(x, y)? {
                Some(softmax) => Ok(self.computed(softmax)?.view),
                None => self.divide(x, y),
            },
            Op::Binary(Binary::Pow) if is_float && number.is_some_and(is_simple_power) => {
                let power = self.power(x, number.unwrap_or(1.0))?;
                self.broadcast_like(&power, y)
            }
            // A term that no output needs is dropped, and its chance of failing would go with it.
            Op::Binary(Binary::Div | Binary::Mod | Binary::Remainder | Binary::Pow)
                if !is_float && number.is_none_or(|number| number <= 0.0) =>
            {
                Err(Trouble::unsupported("may divide an integer by zero"))
            }
            _ => {
                let name = match op {
                    Op::Binary(binary) => format!("{binary:?}"),
                    Op::Unary(unary) => format!("{unary:?}"),
                    _ => "a cast that rounds".to_owned(),
                };
                self.apply(Operation::Other(name), &[x, y])
            }
        }
    }

    /// Applies `Add`, `Mul` or `Max`, unless one operand leaves the other as it is.
    pub fn commuting(&mut self, operation: Operation, a: &View, b: &View) -> Tidied<View> {
        for (kept, other) in [(a, b), (b, a)] {
            let Some(number) = self.algebra.as_number(other.term) else { continue };
            let is_extent = matches!(self.algebra[kept.term].operation, Operation::Extent(_));
            match operation {
                Operation::Add if number == 0.0 => {}
                Operation::Mul if number == 1.0 => {}
                Operation::Max if number <= 1.0 && is_extent => {}
                Operation::Max if number == 0.0 => {
                    let positive = self.apply(Operation::Apply(Unary::Relu), &[kept])?;
                    return self.broadcast_like(&positive, other);
                }
                _ => continue,
            }
            return self.broadcast_like(kept, other);
        }
        self.apply(operation, &[a, b])
    }

    pub fn times(&mut self, x: &View, factor: f64) -> Tidied<View> {
        if let Some(number) = self.algebra.as_number(x.term) {
            return Ok(self.algebra.number(number * factor, &x.layout.shape()));
        }
        let factor = self.algebra.number(factor, &[]);
        self.commuting(Operation::Mul, x, &factor)
    }

    pub fn divide(&mut self, x: &View, divisor: &View) -> Tidied<View> {
        let inverse = match self.algebra.as_number(divisor.term) {
            Some(number) => self.algebra.number(number.recip(), &divisor.layout.shape()),
            None => self.apply(Operation::Apply(Unary::Reciprocal), &[divisor])?,
        };
        self.commuting(Operation::Mul, x, &inverse)
    }

    fn power(&mut self, x: &View, exponent: f64) -> Tidied<View> {
        if exponent < 0.0 {
            let positive = self.power(x, -exponent)?;
            self.apply(Operation::Apply(Unary::Reciprocal), &[&positive])
        } else if exponent < 1.0 {
            self.apply(Operation::Apply(Unary::Sqrt), &[x])
        } else {
            (1..exponent as usize)
                .try_fold(x.clone(), |power, _| self.apply(Operation::Mul, &[&power, x]))
        }
    }

    /// `Where`, with a filling number always in the last place if the condition is a mask.
    fn select(&mut self, mut operands: Vec<Value>) -> Tidied<View> {
        let condition = operands.remove(0);
        let mut otherwise = self.computed(operands.remove(1))?.view;
        let mut then = self.computed(operands.remove(0))?.view;
        let Some(mut mask) = self.as_table(&condition)? else {
            let condition = self.computed(condition)?.view;
            return self.apply(Operation::Select, &[&condition, &then, &otherwise]);
        };
        if self.algebra.as_number(then.term).is_some() {
            let negated =
                self.elementwise(&Op::Unary(Unary::Not), vec![Value::computed(mask, Dtype::Bool)])?;
            mask = self.computed(negated)?.view;
            std::mem::swap(&mut then, &mut otherwise);
        }
        let selected = self.apply(Operation::Select, &[&mask, &then, &otherwise])?;
        match self.algebra.as_number(mask.term) {
            Some(0.0) => self.broadcast_like(&otherwise, &selected),
            Some(_) => self.broadcast_like(&then, &selected),
            None => Ok(selected),
        }
    }

    fn broadcast_like(&self, view: &View, other: &View) -> Tidied<View> {
        let shape = self.dims.broadcast(&view.layout.shape(), &other.layout.shape())?;
        Ok(view.expanded(&shape))
    }
}

fn is_simple_power(exponent: f64) -> bool {
    [0.5, 1.0, 2.0, 3.0].contains(&exponent.abs())
}

/// The type of an element-wise operator's result, if its operands' types fit it.
pub fn result_type(op: &Op, operands: impl Iterator<Item = Dtype>) -> Tidied<Dtype> {
    let types = Vec::from_iter(operands);
    let (dtype, fits) = match (op, &types[..]) {
        (Op::Cast(to), _) => (*to, true),
        (Op::Unary(Unary::IsNaN), [x]) => (Dtype::Bool, x.is_float()),
        (Op::Unary(Unary::Not), [x]) => (*x, *x == Dtype::Bool),
        (Op::Unary(Unary::Abs | Unary::Neg | Unary::Relu), [x]) => (*x, *x != Dtype::Bool),
        (Op::Unary(_), [x]) => (*x, x.is_float()),
        (Op::Binary(Binary::Pow), [x, y]) => (*x, x.is_float() || !y.is_float()),
        (Op::Binary(Binary::And | Binary::Or | Binary::Xor), [x, y]) => {
            (Dtype::Bool, [*x, *y] == [Dtype::Bool; 2])
        }
        (Op::Binary(binary), [x, y]) => {
            let dtype = if binary.is_comparison() { Dtype::Bool } else { *x };
            (dtype, x.is_float() == y.is_float())
        }
        (_, [condition, x, y]) => (*x, *condition == Dtype::Bool && x.is_float() == y.is_float()),
        _ => (Dtype::Bool, false),
    };
    match fits {
        true => Ok(dtype),
        false => Err(format!("its inputs cannot have the types {types:?}").into()),
    }
}

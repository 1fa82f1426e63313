//! Operators that run along an axis: products of matrices, reductions, softmax and norms.

use itertools::Itertools;
use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::size::Size;
use oneplan_layers::tensor::Dtype;

use super::algebra::{Operation, View};
use super::codes::is_unscaled;
use super::layout::{Layout, extent};
use super::tidier::{Arguments, Tidier};
use super::trouble::{Tidied, Trouble};
use super::value::{Computed, Unscaled, Value};
use crate::graph::{self, Equation, Op, Reduction};

impl Tidier<'_> {
    pub fn matmul(&mut self, a: &Value, b: &Value) -> Tidied<Value> {
        // Optimisers fold the softmax of a single key into a constant matrix with one column.
        if a.as_constant().is_some()
            && a.shape().len() > 1
            && a.shape().last() == Some(&Size::ONE)
            && b.shape().iter().nth_back(1) == Some(&Size::ONE)
        {
            return self.elementwise(&Op::Binary(Binary::Mul), vec![a.clone(), b.clone()]);
        }
        let view = self.product(a.clone(), b.clone())?;
        Ok(match (a, b) {
            (Value::Computed(operand), Value::Constant(codes)) if is_unscaled(codes) => {
                Value::Unscaled(Unscaled { operand: operand.clone(), codes: codes.clone() })
            }
            _ => Value::computed(view, a.dtype()),
        })
    }

    /// `MatMul`, as `sum(k) a[.., m, 1, k] * b[.., 1, n, k]`.
    pub fn product(&mut self, a: Value, b: Value) -> Tidied<View> {
        let (mut a, mut b) = (self.factor(a)?, self.factor(b)?);
        let (a_rank, b_rank) = (a.layout.dims.len(), b.layout.dims.len());
        if a_rank == 0 || b_rank == 0 {
            return Err("it multiplies a scalar as a matrix".into());
        }
        if b_rank > 1 {
            b.layout.dims.swap(b_rank - 2, b_rank - 1);
        }
        let inner = |view: &View| extent(&view.layout.dims[view.layout.dims.len() - 1]);
        self.dims.require_equal(&inner(&a), &inner(&b))?;
        if a_rank > 1 && b_rank > 1 {
            a.layout.dims.insert(a_rank - 1, vec![]);
            b.layout.dims.insert(b_rank - 2, vec![]);
        }
        let products = self.apply(Operation::Mul, &[&a, &b])?;
        self.apply(Operation::Sum, &[&products])
    }

    pub fn einsum(&mut self, equation: &Equation, arguments: &Arguments) -> Tidied<Value> {
        let operands = arguments.first(arguments.0.len())?;
        let ranks = Vec::from_iter(operands.iter().map(|operand| operand.shape().len()));
        let (inputs, output) = equation.labels(&ranks)?;
        let order = Vec::from_iter(output.iter().chain(inputs.iter().flatten()).unique());
        let mut products = self.algebra.number(1.0, &[]);
        for (operand, labels) in operands.iter().zip(&inputs) {
            if !labels.iter().all_unique() {
                return Err(Trouble::unsupported("takes a diagonal"));
            }
            let View { term, layout } = self.factor(operand.clone())?;
            let dim = |label| labels.iter().position(|own| own == label).map(|at| &layout.dims[at]);
            let dims = order.iter().map(|label| dim(*label).cloned().unwrap_or_default()).collect();
            products =
                self.commuting(Operation::Mul, &products, &View { term, layout: Layout { dims } })?;
        }
        let summed = Vec::from_iter(output.len()..order.len());
        let view = if summed.is_empty() { products } else { self.sum(&products, &summed, false)? };
        Ok(Value::computed(view, operands[0].dtype()))
    }

    /// An operand of a matrix product. A matrix stays a weight even if its elements are all equal.
    fn factor(&mut self, value: Value) -> Tidied<View> {
        match &value {
            _ if !value.dtype().is_float() => {
                Err(Trouble::unsupported("multiplies integer matrices"))
            }
            Value::Constant(weight) if weight.element_count() > 0 => {
                Ok(self.algebra.weight(weight, &value.shape()))
            }
            _ => Ok(self.computed(value)?.view),
        }
    }

    pub fn reduce(
        &mut self,
        arguments: &Arguments,
        reduction: Reduction,
        keep_dims: bool,
        noop_with_empty_axes: bool,
    ) -> Tidied<Value> {
        let x = arguments.get(0)?;
        let rank = x.shape().len();
        let mut dims = self.axes(arguments.optional(1), rank)?;
        if dims.is_empty() && noop_with_empty_axes {
            return Ok(x.clone());
        } else if dims.is_empty() {
            dims.extend(0..rank);
        }
        dims.sort_unstable();
        let Computed { view, dtype } = self.summand(x)?;
        let view = match reduction {
            Reduction::Sum => self.sum(&view, &dims, keep_dims)?,
            Reduction::Max => {
                self.apply(Operation::Greatest, &[&with_last(&view, &dims, keep_dims)])?
            }
            Reduction::Mean if dtype.is_float() => self.mean(&view, &dims, keep_dims)?,
            _ => {
                return Err(Trouble::unsupported(&format!(
                    "takes the {reduction:?} along an axis"
                )));
            }
        };
        Ok(Value::computed(view, dtype))
    }

    /// Something to add up. An input that is added up is a mask whose rows are being counted.
    fn summand(&mut self, x: &Value) -> Tidied<Computed> {
        let dtype = x.dtype();
        if !dtype.is_float() && !matches!(dtype, Dtype::I32 | Dtype::I64) {
            return Err(Trouble::unsupported("adds up narrow integers"));
        }
        match self.as_table(x)? {
            Some(view) => Ok(Computed { view, dtype }),
            None => self.computed(x.clone()),
        }
    }

    fn sum(&mut self, x: &View, dims: &[usize], keep_dims: bool) -> Tidied<View> {
        let mut view = with_last(x, dims, keep_dims);
        if self.algebra.as_number(x.term).is_none() {
            return self.apply(Operation::Sum, &[&view]);
        }
        let count = self.count(&extent(&view.layout.dims.pop().unwrap_or_default()));
        match self.algebra.as_number(count.term) {
            Some(count) => self.times(&view, count),
            None => self.commuting(Operation::Mul, &view, &count),
        }
    }

    fn mean(&mut self, x: &View, dims: &[usize], keep_dims: bool) -> Tidied<View> {
        let shape = x.layout.shape();
        let count = self.count(&dims.iter().map(|&dim| &shape[dim]).product());
        let total = self.sum(x, dims, keep_dims)?;
        self.divide(&total, &count)
    }

    fn count(&mut self, size: &Size) -> View {
        match size.fixed() {
            Some(count) => self.algebra.number(count as f64, &[]),
            None => self.algebra.leaf(Operation::Extent(size.clone()), &[]),
        }
    }

    pub fn cumsum(&mut self, arguments: &Arguments, is_unusual: bool) -> Tidied<Value> {
        let [axis] = self.known_integers(arguments.get(1)?)?[..] else {
            return Err("it needs exactly one axis".into());
        };
        if is_unusual {
            return Err(Trouble::unsupported("takes an exclusive or reversed running sum"));
        }
        self.along(Operation::RunningSum, arguments.get(0)?, axis)
    }

    /// A `Softmax` or a `RunningSum`.
    pub fn along(&mut self, operation: Operation, x: &Value, axis: i64) -> Tidied<Value> {
        let shape = x.shape();
        let position = self.marker(Operation::Position, &shape, graph::axis(axis, shape.len())?);
        let Computed { view, dtype } = self.summand(x)?;
        Ok(Value::computed(self.apply(operation, &[&view, &position])?, dtype))
    }

    /// The softmax that `powers / total` spells out, as `exp(x - max(x)) / sum(..)`, if it does.
    pub fn spelled_softmax(&mut self, powers: &View, total: &View) -> Tidied<Option<Value>> {
        if self.algebra[powers.term].operation != Operation::Apply(Unary::Exp) {
            return Ok(None);
        }
        let shifted = self.algebra.operands(powers).remove(0);
        let Some(x) = self.algebra.operands(&shifted).into_iter().next() else { return Ok(None) };
        // Equal terms are stored once, so building the same expression again is a comparison.
        for dim in 0..x.layout.dims.len() {
            let greatest = self.apply(Operation::Greatest, &[&with_last(&x, &[dim], true)])?;
            let shift = self.times(&greatest, -1.0)?;
            if self.apply(Operation::Add, &[&x, &shift])? == shifted
                && self.sum(powers, &[dim], true)? == *total
            {
                return self
                    .along(Operation::Softmax, &Value::computed(x, Dtype::F32), dim as i64)
                    .map(Some);
            }
        }
        Ok(None)
    }

    /// `LayerNormalization`, spelled out as exporters for older opsets spell it.
    pub fn norm(&mut self, arguments: &Arguments, axis: i64, epsilon: f32) -> Tidied<Value> {
        let Computed { view: x, dtype } = self.computed(arguments.get(0)?.clone())?;
        let rank = x.layout.dims.len();
        let dims = Vec::from_iter(graph::axis(axis, rank)?..rank);
        let mean = self.mean(&x, &dims, true)?;
        let negated = self.times(&mean, -1.0)?;
        let centred = self.apply(Operation::Add, &[&x, &negated])?;
        let squares = self.apply(Operation::Mul, &[&centred, &centred])?;
        let variance = self.mean(&squares, &dims, true)?;
        let epsilon = self.algebra.number(epsilon.into(), &[]);
        let padded = self.apply(Operation::Add, &[&variance, &epsilon])?;
        let deviation = self.apply(Operation::Apply(Unary::Sqrt), &[&padded])?;
        let standard = Value::computed(self.divide(&centred, &deviation)?, dtype);

        let gained =
            self.elementwise(&Op::Binary(Binary::Mul), vec![standard, arguments.get(1)?.clone()])?;
        match arguments.optional(2) {
            Some(shift) => self.elementwise(&Op::Binary(Binary::Add), vec![gained, shift.clone()]),
            None => Ok(gained),
        }
    }
}

/// Joins some dimensions into a new last one, ready to be consumed.
pub fn with_last(x: &View, dims: &[usize], keep_dims: bool) -> View {
    let mut layout = x.layout.clone();
    let joined = dims.iter().flat_map(|&dim| std::mem::take(&mut layout.dims[dim])).collect();
    if !keep_dims {
        layout = layout
            .permuted(&(0..layout.dims.len()).filter(|dim| !dims.contains(dim)).collect_vec());
    }
    layout.dims.push(joined);
    View { term: x.term, layout }
}

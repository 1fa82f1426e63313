//! Shorthand for the nodes and constants that expansions are made of.

use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::{Dtype, Stored, Tensor};

use super::invocation::Invocation;
use crate::Refusal;
use crate::graph::{Op, Permutation, Reduction, ValueId};
use crate::read::obstacle::Obstacle;

impl Invocation<'_, '_> {
    /// Trailing inputs that are left out are dropped, so that equal nodes have one spelling.
    pub fn node(&self, op: Op, inputs: &[Option<ValueId>], outputs: usize) -> Vec<ValueId> {
        let given = inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        self.draft.borrow_mut().node(Ok(op), inputs[..given].to_vec(), outputs, self.site.origin)
    }

    pub fn apply(&self, op: Op, inputs: &[ValueId]) -> ValueId {
        self.apply_optional(op, &inputs.iter().copied().map(Some).collect::<Vec<_>>())
    }

    pub fn apply_optional(&self, op: Op, inputs: &[Option<ValueId>]) -> ValueId {
        self.node(op, inputs, 1)[0]
    }

    /// An output that is refused, for this reason, if anything needs it.
    pub fn unavailable(&self, reason: Refusal) -> ValueId {
        let obstacle = Obstacle::Detail(reason.into());
        self.draft.borrow_mut().node(Err(obstacle), Vec::new(), 1, self.site.origin)[0]
    }

    pub fn dtype(&self, value: ValueId) -> Dtype {
        self.draft.borrow().dtype(value)
    }

    pub fn stored(&self, value: ValueId) -> Option<Stored> {
        self.draft.borrow().stored(value).cloned()
    }

    pub fn likely_rank(&self, value: ValueId) -> Option<usize> {
        self.draft.borrow().likely_rank(value)
    }

    pub fn constant(&self, stored: Stored) -> ValueId {
        self.draft.borrow_mut().constant(stored)
    }

    pub fn number(&self, value: f32) -> ValueId {
        self.constant(Tensor::floats(&[], vec![value]).to_stored())
    }

    pub fn integer(&self, value: i64, dtype: Dtype) -> ValueId {
        self.constant(Tensor::ints(&[], vec![value], dtype).to_stored())
    }

    pub fn vector(&self, values: &[i64]) -> ValueId {
        self.constant(Tensor::ints(&[values.len()], values.to_vec(), Dtype::I64).to_stored())
    }

    pub fn unary(&self, op: Unary, x: ValueId) -> ValueId {
        self.apply(Op::Unary(op), &[x])
    }

    pub fn binary(&self, op: Binary, a: ValueId, b: ValueId) -> ValueId {
        self.apply(Op::Binary(op), &[a, b])
    }

    pub fn add(&self, a: ValueId, b: ValueId) -> ValueId {
        self.binary(Binary::Add, a, b)
    }

    pub fn mul(&self, a: ValueId, b: ValueId) -> ValueId {
        self.binary(Binary::Mul, a, b)
    }

    pub fn div(&self, a: ValueId, b: ValueId) -> ValueId {
        self.binary(Binary::Div, a, b)
    }

    pub fn biased(&self, x: ValueId, bias: Option<ValueId>) -> ValueId {
        bias.map_or(x, |bias| self.add(x, bias))
    }

    pub fn scaled(&self, x: ValueId, factor: f32) -> ValueId {
        if factor == 1.0 { x } else { self.mul(x, self.number(factor)) }
    }

    pub fn matmul(&self, a: ValueId, b: ValueId) -> ValueId {
        self.apply(Op::MatMul, &[a, b])
    }

    pub fn select(&self, condition: ValueId, then: ValueId, otherwise: ValueId) -> ValueId {
        self.apply(Op::Where, &[condition, then, otherwise])
    }

    pub fn cast(&self, x: ValueId, dtype: Dtype) -> ValueId {
        self.apply(Op::Cast(dtype), &[x])
    }

    pub fn reduce(
        &self,
        reduction: Reduction,
        x: ValueId,
        axes: &[i64],
        keep_dims: bool,
    ) -> ValueId {
        let op = Op::Reduce { reduction, keep_dims, noop_with_empty_axes: false };
        self.apply(op, &[x, self.vector(axes)])
    }

    /// In `shape`, 0 keeps an axis's length and -1 takes what is left.
    pub fn reshape(&self, x: ValueId, shape: &[i64]) -> ValueId {
        self.reshape_to(x, self.vector(shape))
    }

    pub fn reshape_to(&self, x: ValueId, shape: ValueId) -> ValueId {
        self.apply(Op::Reshape { allow_zero: false }, &[x, shape])
    }

    pub fn transpose(&self, x: ValueId, axes: &[usize]) -> ValueId {
        self.apply(Op::Transpose(Permutation::Listed(axes.to_vec())), &[x])
    }

    /// `x` unchanged, through a node that fails unless it has this rank.
    pub fn with_rank(&self, x: ValueId, rank: usize) -> ValueId {
        self.transpose(x, &(0..rank).collect::<Vec<_>>())
    }

    pub fn unsqueeze(&self, x: ValueId, axes: &[i64]) -> ValueId {
        self.apply(Op::Unsqueeze, &[x, self.vector(axes)])
    }

    pub fn slice(&self, x: ValueId, axis: i64, start: i64, end: i64) -> ValueId {
        let bounds = [start, end, axis].map(|bound| self.vector(&[bound]));
        self.apply(Op::Slice, &[x, bounds[0], bounds[1], bounds[2]])
    }

    pub fn shape(&self, x: ValueId) -> ValueId {
        self.apply(Op::Shape { start: 0, end: None }, &[x])
    }

    /// The length of an axis, as a scalar.
    pub fn length(&self, x: ValueId, axis: i64) -> ValueId {
        self.apply(Op::Gather { axis: 0 }, &[self.shape(x), self.integer(axis, Dtype::I64)])
    }

    /// The indices along an axis: 0, 1, 2 and so on.
    pub fn positions(&self, x: ValueId, axis: i64) -> ValueId {
        let [zero, one] = [0, 1].map(|value| self.integer(value, Dtype::I64));
        self.apply(Op::Range, &[zero, self.length(x, axis), one])
    }
}

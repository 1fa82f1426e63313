//! Integer tensors that count along their own dimensions, as ranges and their sums do.

use ndarray::Dimension;
use oneplan_layers::scalar::Binary;
use oneplan_layers::size::Size;
use oneplan_layers::tensor::{Dtype, Tensor};

use super::layout::{Digit, Layout, Place};
use super::sizes::Integer;
use super::tidier::{Arguments, Tidier};
use super::trouble::{Tidied, Trouble};
use super::value::Value;
use crate::graph::Op;

/// Each element is `offset` plus the sum of each digit times its stride.
#[derive(Clone, Debug)]
pub struct Indices {
    pub layout: Layout,
    pub offset: i64,
}

impl Indices {
    /// Counts along one dimension of a shape.
    pub fn along(shape: &[Size], dim: usize) -> Self {
        let mut layout = Layout::repeating(shape);
        layout.dims[dim] = Layout::dense(&shape[dim..=dim]).dims.remove(0);
        Self { layout, offset: 0 }
    }

    pub fn is_uniform(&self) -> bool {
        self.layout.digits().all(|digit| digit.place.is_none())
    }

    fn from_tensor(tensor: &Tensor) -> Option<Self> {
        let Tensor::Int(all, dtype) = tensor else { return None };
        // The upper half of `u64` is held as negative numbers.
        let offset = small(*all.first()?).filter(|&first| first >= 0 || *dtype != Dtype::U64)?;
        let (mut strides, mut dims) = (Vec::new(), Vec::new());
        for (dim, &length) in all.shape().iter().enumerate() {
            let mut next = vec![0; all.ndim()];
            next[dim] = usize::from(length > 1);
            let stride = u32::try_from(all[&next[..]].checked_sub(offset)?).ok()? as usize;
            let place = (stride > 0).then(|| Place { axis: 0, stride: stride.into() });
            dims.push(Vec::from_iter((length > 1).then(|| Digit { size: length.into(), place })));
            strides.push(stride);
        }
        let counts = all.indexed_iter().all(|(index, &value)| {
            let steps = index.slice().iter().zip(&strides).map(|(digit, stride)| digit * stride);
            value == offset + steps.sum::<usize>() as i64
        });
        counts.then_some(Self { layout: Layout { dims }, offset })
    }

    /// Adds indices of one shape that count along different digits.
    fn plus(self, other: Self) -> Option<Self> {
        let [mut layout, added] = Layout::aligned([self.layout, other.layout])?.try_into().ok()?;
        for (digit, added) in layout.dims.iter_mut().flatten().zip(added.digits()) {
            if let Some(place) = &added.place
                && digit.place.replace(place.clone()).is_some()
            {
                return None;
            }
        }
        Some(Self { layout, offset: small(self.offset + other.offset)? })
    }

    fn times(mut self, factor: &Size) -> Option<Self> {
        if self.offset != 0 || !(1..1 << 31).contains(&factor.factor()) {
            return None;
        }
        for place in self.layout.dims.iter_mut().flatten().flat_map(|digit| &mut digit.place) {
            place.stride = &place.stride * factor;
        }
        Some(self)
    }
}

/// Keeps offsets far from overflow.
fn small(offset: i64) -> Option<i64> {
    i32::try_from(offset).ok().map(i64::from)
}

impl Tidier<'_> {
    pub fn range(&mut self, arguments: &Arguments) -> Tidied<Value> {
        let mut bounds = Vec::new();
        for argument in arguments.first(3)? {
            bounds.extend(self.integers(&argument)?);
        }
        let [Integer::Known(0), Integer::Dynamic(length), Integer::Known(1)] = &bounds[..] else {
            return Err(Trouble::needs_fixed_size("counts to a dynamic size, but not from 0 by 1"));
        };
        Ok(Value::Indices(Indices::along(std::slice::from_ref(length), 0)))
    }

    pub fn as_indices(&mut self, value: &Value) -> Tidied<Option<Indices>> {
        Ok(match value {
            _ if value.dtype().is_float() || value.dtype() == Dtype::Bool => None,
            Value::Indices(indices) => Some(indices.clone()),
            Value::Constant(weight) => Indices::from_tensor(&self.evaluated(weight)?),
            Value::Computed(computed) => {
                let offset =
                    self.algebra.as_number(computed.view.term).and_then(|n| small(n as i64));
                offset.map(|offset| Indices { layout: computed.view.layout.clone(), offset })
            }
            _ => None,
        })
    }

    /// Indices that can replace the value. They have no type, so a narrow one would stop wrapping.
    pub fn as_wide_indices(&mut self, value: &Value) -> Tidied<Option<Indices>> {
        match value.dtype() {
            Dtype::I32 | Dtype::I64 => self.as_indices(value),
            _ => Ok(None),
        }
    }

    /// Computes an element-wise operator on indices, if the result is indices or a simple mask.
    pub fn elementwise_indices(&mut self, op: &Op, operands: &[Value]) -> Tidied<Option<Value>> {
        let (binary, indices, other, is_swapped) = match (op, operands) {
            (
                Op::Cast(Dtype::I32 | Dtype::I64),
                [same @ (Value::Indices(_) | Value::Coordinates(_))],
            ) => {
                return Ok(Some(same.clone()));
            }
            (Op::Binary(binary), [Value::Indices(indices), other]) => {
                (*binary, indices, other, false)
            }
            (Op::Binary(binary), [other, Value::Indices(indices)]) => {
                (*binary, indices, other, true)
            }
            _ => return Ok(None),
        };
        let shape = self.common_shape(operands.iter().map(Value::shape))?;
        let expanded =
            |indices: &Indices| Indices { layout: indices.layout.expanded(&shape), ..*indices };
        let indices = expanded(indices);
        if let (Binary::Mul, Value::Sizes(sizes)) = (binary, other)
            && let [Integer::Dynamic(factor)] = &sizes.items[..]
        {
            return Ok(indices.times(factor).map(Value::Indices));
        }
        let Some(other) = self.as_indices(other)? else { return Ok(None) };
        let number = other.offset;
        Ok(match binary {
            Binary::Add => indices.plus(expanded(&other)).map(Value::Indices),
            _ if !other.is_uniform() && is_swapped => {
                self.ordered(binary, [expanded(&other), indices])?
            }
            _ if !other.is_uniform() => self.ordered(binary, [indices, expanded(&other)])?,
            Binary::Mul => usize::try_from(number)
                .ok()
                .and_then(|n| indices.times(&n.into()))
                .map(Value::Indices),
            _ if binary.is_comparison() => self.compared_indices(&indices, number, |index| {
                let (a, b) = if is_swapped { (number, index) } else { (index, number) };
                binary.int(a, b) == Some(1)
            })?,
            _ => None,
        })
    }

    /// A comparison of the positions along two dimensions.
    fn ordered(&mut self, op: Binary, operands: [Indices; 2]) -> Tidied<Option<Value>> {
        let shape = operands[0].layout.shape();
        let [Some(a), Some(b)] = operands.map(|indices| {
            let counts_along = |&dim: &usize| indices.layout == Indices::along(&shape, dim).layout;
            (0..shape.len()).find(counts_along).filter(|_| indices.offset == 0)
        }) else {
            return Ok(None);
        };
        let (dims, entries) = match op {
            Binary::LessOrEqual => ([a, b], [0.0, 1.0]),
            Binary::GreaterOrEqual => ([b, a], [0.0, 1.0]),
            Binary::Greater => ([a, b], [1.0, 0.0]),
            Binary::Less => ([b, a], [1.0, 0.0]),
            _ => return Ok(None),
        };
        Ok(Some(Value::computed(self.not_after(&shape, dims, entries)?, Dtype::Bool)))
    }

    /// A comparison with `number` that tells at most the least index from all the others.
    fn compared_indices(
        &mut self,
        indices: &Indices,
        number: i64,
        holds: impl Fn(i64) -> bool,
    ) -> Tidied<Option<Value>> {
        let (least, rest) = (holds(indices.offset), holds(indices.offset + 1));
        if number > indices.offset + 1 || rest != holds(indices.offset + 2) {
            return Ok(None);
        }
        let shape = indices.layout.shape();
        let counting = (0..shape.len()).filter(|&dim| !indices.layout.repeats(dim));
        if counting.clone().flat_map(|dim| &indices.layout.dims[dim]).any(|d| d.place.is_none()) {
            return Ok(None);
        }
        let view = self.at_start(&shape, counting, [rest.into(), least.into()])?;
        Ok(Some(Value::computed(view, Dtype::Bool)))
    }
}

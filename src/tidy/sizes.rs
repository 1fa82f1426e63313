//! Shape plumbing: small integer tensors whose elements may be dynamic sizes.

use ndarray::ArrayD;
use oneplan_layers::scalar::Binary;
use oneplan_layers::size::Size;
use oneplan_layers::tensor::{Dtype, Tensor};

use super::tidier::Tidier;
use super::trouble::{Tidied, Trouble};
use super::value::{Value, fixed};
use crate::graph::Op;

/// Above the length of any shape or list of split sizes.
const MOST_ITEMS: usize = 4096;

#[derive(Clone, Debug)]
pub struct Sizes {
    pub shape: Vec<usize>,
    pub items: Vec<Integer>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Integer {
    Known(i64),
    /// At least 1.
    Dynamic(Size),
}

impl From<Size> for Integer {
    fn from(size: Size) -> Self {
        match size.fixed() {
            Some(known) => Self::Known(i64::try_from(known).unwrap_or(i64::MAX)),
            None if size.factor() == 0 => Self::Known(0),
            None => Self::Dynamic(size),
        }
    }
}

impl Integer {
    pub fn known(&self) -> Tidied<i64> {
        match self {
            Self::Known(known) => Ok(*known),
            Self::Dynamic(_) => {
                Err(Trouble::needs_fixed_size("takes an index from a dynamic size"))
            }
        }
    }

    pub fn size(&self) -> Tidied<Size> {
        match self {
            Self::Dynamic(size) => Ok(size.clone()),
            Self::Known(known) => usize::try_from(*known)
                .map(Size::from)
                .map_err(|_| format!("{known} is not a size").into()),
        }
    }
}

impl Sizes {
    /// Plumbing that no longer mentions a dynamic size is an ordinary constant.
    pub fn into_value(self, dtype: Dtype) -> Value {
        let Ok(known) = self.items.iter().map(Integer::known).collect() else {
            return Value::Sizes(self);
        };
        let array = ArrayD::from_shape_vec(self.shape, known).expect("an item per element");
        Value::Constant(Tensor::Int(array.into_shared(), dtype).to_stored().into())
    }

    pub fn list(items: Vec<Integer>) -> Value {
        Self { shape: vec![items.len()], items }.into_value(Dtype::I64)
    }
}

pub fn shape_of(value: &Value, start: i64, end: Option<i64>) -> Value {
    let shape = value.shape();
    let (first, count) = crate::graph::slice_range(start, end.unwrap_or(i64::MAX), 1, shape.len());
    Sizes::list(shape.into_iter().skip(first).take(count).map(Integer::from).collect())
}

impl Tidier<'_> {
    pub fn integers(&mut self, value: &Value) -> Tidied<Vec<Integer>> {
        match value {
            _ if value.shape().len() > 1 => {
                Err(Trouble::unsupported("takes a shape from a matrix"))
            }
            Value::Sizes(sizes) => Ok(sizes.items.clone()),
            Value::Constant(weight) if weight.element_count() <= MOST_ITEMS => {
                match self.evaluated(weight)? {
                    Tensor::Int(all, _) => Ok(all.iter().copied().map(Integer::Known).collect()),
                    Tensor::Float(_) => Err("it has floats where integers belong".into()),
                }
            }
            _ => Err(Trouble::unsupported("takes a shape or an index from the model's data")),
        }
    }

    pub fn known_integers(&mut self, value: &Value) -> Tidied<Vec<i64>> {
        self.integers(value)?.iter().map(Integer::known).collect()
    }

    pub fn sizes(&mut self, value: &Value) -> Tidied<Vec<Size>> {
        self.integers(value)?.iter().map(Integer::size).collect()
    }

    /// Computes an element-wise operator on plumbing, or gives `None` if this is not plumbing.
    pub fn elementwise_sizes(&mut self, op: &Op, operands: &[Value]) -> Tidied<Option<Value>> {
        let is_plumbing = |value: &Value| {
            matches!(value, Value::Sizes(_) | Value::Constant(_))
                && !value.dtype().is_float()
                && value.shape().len() <= 1
        };
        let is_handled =
            matches!(op, Op::Binary(_) | Op::Where | Op::Cast(Dtype::I32 | Dtype::I64));
        if !is_handled || !operands.iter().all(is_plumbing) {
            return Ok(None);
        }
        let shape = self.common_shape(operands.iter().map(Value::shape))?;
        let shape = fixed(&shape).expect("plumbing has a fixed shape");
        let count = shape.iter().product();
        let lists =
            operands.iter().map(|value| self.integers(value)).collect::<Tidied<Vec<_>>>()?;
        if lists.iter().any(|list| ![1, count].contains(&list.len())) {
            return Ok(None);
        }
        let mut items = Vec::new();
        for index in 0..count {
            let item = |operand: usize| &lists[operand][index % lists[operand].len()];
            items.push(match op {
                Op::Binary(binary) => {
                    self.combined(*binary, item(0), item(1)).ok_or_else(|| {
                        Trouble::needs_fixed_size(&format!("applies {binary:?} to a dynamic size"))
                    })?
                }
                Op::Where => item(if *item(0) == Integer::Known(0) { 2 } else { 1 }).clone(),
                _ => item(0).clone(),
            });
        }
        let compares = matches!(op, Op::Binary(binary) if binary.is_comparison());
        Ok(Some(Sizes { shape, items }.into_value(if compares { Dtype::Bool } else { Dtype::I64 })))
    }

    /// The result, if it is the same product of dimensions for every call.
    fn combined(&mut self, op: Binary, a: &Integer, b: &Integer) -> Option<Integer> {
        use Integer::{Dynamic, Known};
        Some(match (op, a, b) {
            (_, Known(a), Known(b)) => Known(op.int(*a, *b)?),
            (Binary::Mul, ..) => (&a.size().ok()? * &b.size().ok()?).into(),
            (Binary::Div, ..) => a.size().ok()?.divided_by(&b.size().ok()?)?.into(),
            (Binary::Add | Binary::Sub, kept, Known(0)) | (Binary::Add, Known(0), kept) => {
                kept.clone()
            }
            (Binary::Min | Binary::Max, ..) if a == b => a.clone(),
            (Binary::Max, size, Known(..=1)) | (Binary::Max, Known(..=1), size) => size.clone(),
            (Binary::Min, Dynamic(size), Known(most))
            | (Binary::Min, Known(most), Dynamic(size)) => {
                self.dims.bound(size, usize::try_from(*most).ok().filter(|&most| most > 1)?)?;
                Dynamic(size.clone())
            }
            // Any dynamic size compares as 1 does with itself and with numbers below 1.
            _ if !op.is_comparison() => return None,
            _ if a == b => Known(op.int(1, 1)?),
            (_, Dynamic(_), Known(low @ ..=0)) => Known(op.int(1, *low)?),
            (_, Known(low @ ..=0), Dynamic(_)) => Known(op.int(*low, 1)?),
            _ => return None,
        })
    }
}

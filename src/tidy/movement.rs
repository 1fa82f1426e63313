//! Operators that move elements without dropping any. All of them reshape, permute or expand.

use itertools::Itertools;
use oneplan_layers::size::Size;

use super::algebra::View;
use super::indices::Indices;
use super::layout::Layout;
use super::sizes::{Integer, Sizes};
use super::tidier::{Arguments, Tidier, check_shape};
use super::trouble::{Tidied, Trouble};
use super::value::{Value, fixed};
use crate::graph::{self, Permutation};

impl Tidier<'_> {
    pub fn reshaped(&mut self, x: &Value, shape: &[Size]) -> Tidied<Value> {
        self.dims.require_equal(&x.shape().iter().product(), &shape.iter().product())?;
        match (x, fixed(shape)) {
            (Value::Constant(weight), Some(shape)) => Ok(Value::Constant(weight.reshaped(shape))),
            (Value::Sizes(sizes), Some(shape)) => {
                Ok(Value::Sizes(Sizes { shape, ..sizes.clone() }))
            }
            _ => self.relaid(x, |layout| layout.reshaped(shape)),
        }
    }

    /// Broadcasts to a shape that is known to be compatible.
    pub fn expanded(&mut self, x: &Value, shape: &[Size]) -> Tidied<Value> {
        check_shape(shape)?;
        match (x, fixed(shape)) {
            _ if x.shape() == shape => Ok(x.clone()),
            (Value::Constant(weight), Some(shape)) => Ok(Value::Constant(weight.broadcast(&shape))),
            _ if shape.iter().any(|size| size.factor() == 0) => {
                Err(Trouble::unsupported("makes an empty tensor"))
            }
            _ => self.relaid(x, |layout| Some(layout.expanded(shape))),
        }
    }

    /// Changes the layout of a value that has one, or can be given one.
    pub fn relaid(
        &mut self,
        x: &Value,
        change: impl Fn(&Layout) -> Option<Layout>,
    ) -> Tidied<Value> {
        let changed = |layout| change(layout).ok_or_else(Trouble::mixes_axes);
        if let Some(Indices { layout, offset }) = self.as_wide_indices(x)? {
            return Ok(Value::Indices(Indices { layout: changed(&layout)?, offset }));
        }
        let View { term, layout } = match x {
            Value::Constant(_) if !x.dtype().is_float() => self.as_table(x)?,
            _ => None,
        }
        .map_or_else(|| self.computed(x.clone()).map(|computed| computed.view), Ok)?;
        Ok(Value::computed(
            View { term, layout: change(&layout).ok_or_else(Trouble::mixes_axes)? },
            x.dtype(),
        ))
    }

    /// A list of distinct axes, which may count from the end.
    pub fn axes(&mut self, axes: Option<&Value>, rank: usize) -> Tidied<Vec<usize>> {
        let Some(axes) = axes else { return Ok(Vec::new()) };
        let axes = self.known_integers(axes)?.into_iter().map(|axis| graph::axis(axis, rank));
        let axes: Vec<_> = axes.try_collect()?;
        if axes.iter().all_unique() { Ok(axes) } else { Err("it names an axis twice".into()) }
    }

    pub fn reshape_to(&mut self, x: &Value, target: &Value, allow_zero: bool) -> Tidied<Value> {
        let (own, mut inferred, mut shape) = (x.shape(), None, Vec::new());
        for (dim, item) in self.integers(target)?.iter().enumerate() {
            shape.push(match item {
                Integer::Known(0) if !allow_zero => {
                    own.get(dim).ok_or("it copies a size that its input lacks")?.clone()
                }
                Integer::Known(-1) if inferred.replace(dim).is_none() => Size::ONE,
                _ => item.size()?,
            });
        }
        if let Some(dim) = inferred {
            let (all, given): (Size, Size) = (own.iter().product(), shape.iter().product());
            let fixed_part =
                Size::from(all.factor().checked_div(given.factor()).unwrap_or(1).max(1));
            // If the sizes do not divide, `reshaped` explains which of them disagree.
            shape[dim] = all.divided_by(&given).unwrap_or(fixed_part);
        }
        self.reshaped(x, &shape)
    }

    pub fn flatten(&mut self, x: &Value, axis: i64) -> Tidied<Value> {
        let shape = x.shape();
        let at =
            if axis == shape.len() as i64 { shape.len() } else { graph::axis(axis, shape.len())? };
        self.reshaped(x, &[shape[..at].iter().product(), shape[at..].iter().product()])
    }

    pub fn transpose(&mut self, x: &Value, permutation: &Permutation) -> Tidied<Value> {
        let order =
            permutation.for_rank(x.shape().len()).ok_or("its order does not fit its input")?;
        let Some(weight) = x.as_constant() else {
            return self.relaid(x, |layout| Some(layout.permuted(&order)));
        };
        let steps = weight.axes();
        Ok(Value::Constant(weight.view(0, &order.iter().map(|&dim| steps[dim]).collect_vec())))
    }

    pub fn squeeze(&mut self, x: &Value, axes: Option<&Value>) -> Tidied<Value> {
        let shape = x.shape();
        let mut dropped = self.axes(axes, shape.len())?;
        if dropped.is_empty() {
            if shape.iter().any(|size| size.factor() == 1 && size.fixed().is_none()) {
                return Err(Trouble::needs_fixed_size("drops a dynamic axis whenever it is 1"));
            }
            dropped.extend(shape.iter().positions(|size| *size == Size::ONE));
        }
        let kept = shape.into_iter().enumerate().filter(|(dim, _)| !dropped.contains(dim));
        self.reshaped(x, &kept.map(|(_, size)| size).collect_vec())
    }

    pub fn unsqueeze(&mut self, x: &Value, axes: &Value) -> Tidied<Value> {
        let mut shape = x.shape();
        let rank = shape.len() + self.integers(axes)?.len();
        for dim in self.axes(Some(axes), rank)?.into_iter().sorted() {
            shape.insert(dim, Size::ONE);
        }
        self.reshaped(x, &shape)
    }

    pub fn expand_to(&mut self, x: &Value, target: &Value) -> Tidied<Value> {
        let target = self.sizes(target)?;
        self.expanded(x, &self.dims.broadcast(&x.shape(), &target)?)
    }

    pub fn tile(&mut self, x: &Value, repeats: &Value) -> Tidied<Value> {
        let (shape, repeats) = (x.shape(), self.sizes(repeats)?);
        if shape.len() != repeats.len() {
            return Err("it needs a count for each axis".into());
        }
        let spaced = shape.iter().flat_map(|size| [Size::ONE, size.clone()]).collect_vec();
        let spaced = self.reshaped(x, &spaced)?;
        let repeated =
            self.expanded(&spaced, &repeats.iter().interleave(&shape).cloned().collect_vec())?;
        self.reshaped(
            &repeated,
            &repeats.iter().zip(&shape).map(|(n, size)| n * size).collect_vec(),
        )
    }

    /// Only shapes and coordinates are ever joined.
    pub fn concat(&mut self, arguments: &Arguments, axis: i64) -> Tidied<Value> {
        let mut parts = arguments.first(arguments.0.len())?;
        parts.retain(|part| part.shape().iter().all(|size| size.factor() > 0));
        let mut shape = parts.first().ok_or_else(|| Trouble::unsupported("joins nothing"))?.shape();
        let axis = graph::axis(axis, shape.len())?;
        let joins = || Trouble::unsupported("concatenates tensors that the model computes");
        if let [only] = &parts[..] {
            return Ok(only.clone());
        } else if parts.iter().all(|part| part.as_constant().is_some() || part.dtype().is_float()) {
            return Err(joins());
        } else if parts.iter().all(|part| part.shape().len() == 1) {
            let lists: Vec<_> = parts.iter().map(|part| self.integers(part)).try_collect()?;
            return Ok(Sizes::list(lists.concat()));
        }
        if axis + 1 != shape.len() || shape.pop() != Some(Size::ONE) {
            return Err(joins());
        }
        let mut coordinates = Vec::new();
        for part in &parts {
            if part.shape() != parts[0].shape() {
                return Err(joins());
            }
            let part = self.reshaped(part, &shape)?;
            coordinates.push(self.as_indices(&part)?.ok_or_else(joins)?);
        }
        Ok(Value::Coordinates(coordinates))
    }
}

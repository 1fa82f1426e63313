//! Slices. A slice of features moves back onto the weights that made them, so a fused projection
//! and three separate ones are the same to the patterns.

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::weight::Weight;

use super::algebra::{AxisKind, Operation, View};
use super::contraction::with_last;
use super::indices::Indices;
use super::layout::{Digit, merged};
use super::sizes::{Integer, Sizes};
use super::tidier::{Arguments, Tidier};
use super::trouble::{Tidied, Trouble};
use super::value::{Computed, Value};
use crate::graph;

/// How many terms a slice may pass on its way to the weights.
const MOST_DEPTH: usize = 6;

/// `length` elements from `start`, along one dimension.
#[derive(Clone)]
pub struct Window {
    pub dim: usize,
    pub start: usize,
    pub length: Size,
}

impl Tidier<'_> {
    pub fn slice(&mut self, arguments: &Arguments) -> Tidied<Value> {
        let mut x = arguments.get(0)?.clone();
        let shape = x.shape();
        // `x[-length:]` is all of an axis of that length.
        let from_end = self.negated_size(arguments.get(1)?);
        let starts = match from_end {
            Some(_) => vec![0],
            None => self.known_integers(arguments.get(1)?)?,
        };
        let ends = self.integers(arguments.get(2)?)?;
        let dims = match arguments.optional(3) {
            None => (0..starts.len().min(shape.len())).collect(),
            axes => self.axes(axes, shape.len())?,
        };
        if ends.len() != starts.len() || dims.len() != starts.len() {
            return Err("its starts, ends and axes differ in number".into());
        }
        if from_end.is_some_and(|length| length != shape[dims[0]]) {
            return Err(Trouble::needs_fixed_size("slices from the end by a dynamic size"));
        }
        if let Some(steps) = arguments.optional(4)
            && self.known_integers(steps)?.iter().any(|&step| step != 1)
        {
            return Err(Trouble::unsupported("slices in steps other than 1"));
        }
        for (dim, start, end) in itertools::izip!(dims, starts, ends) {
            let (start, length) = match (shape[dim].fixed(), start, end) {
                (Some(all), start, Integer::Known(end)) => {
                    let (first, count) = graph::slice_range(start, end, 1, all);
                    (first, count.into())
                }
                (_, 0, Integer::Dynamic(length)) => (0, length),
                (None, 0, Integer::Known(1)) => (0, Size::ONE),
                (None, 0, Integer::Known(end)) if end >= i32::MAX.into() => continue,
                _ => return Err(Trouble::needs_fixed_size("slices a dynamic axis")),
            };
            x = self.narrowed(&x, &Window { dim, start, length })?;
        }
        Ok(x)
    }

    /// The dynamic size whose negative a list of one integer holds.
    fn negated_size(&self, list: &Value) -> Option<Size> {
        let Value::Computed(Computed { view, .. }) = list else { return None };
        let is_product = self.algebra[view.term].operation == Operation::Mul;
        let [size, factor] = &self.algebra.operands(view)[..] else { return None };
        let Operation::Extent(size) = &self.algebra[size.term].operation else { return None };
        let negates = is_product && self.algebra.as_number(factor.term) == Some(-1.0);
        (negates && list.shape() == [Size::ONE]).then(|| size.clone())
    }

    pub fn split(&mut self, arguments: &Arguments, axis: i64, count: usize) -> Tidied<Vec<Value>> {
        let x = arguments.get(0)?;
        let shape = x.shape();
        let dim = graph::axis(axis, shape.len())?;
        let dynamic = || Trouble::needs_fixed_size("splits a dynamic axis");
        let all = shape[dim].fixed().ok_or_else(dynamic)?;
        let lengths = match arguments.optional(1) {
            Some(lengths) => super::value::fixed(&self.sizes(lengths)?).ok_or_else(dynamic)?,
            None => graph::split_sizes(all, count),
        };
        if lengths.len() != count
            || lengths.iter().fold(0, |n: usize, &m| n.saturating_add(m)) != all
        {
            return Err("its pieces do not add up to its input".into());
        }
        let mut start = 0;
        let piece = |length: usize| {
            start += length;
            self.narrowed(x, &Window { dim, start: start - length, length: length.into() })
        };
        lengths.into_iter().map(piece).collect()
    }

    pub fn narrowed(&mut self, x: &Value, window: &Window) -> Tidied<Value> {
        let Window { dim, start, ref length } = *window;
        let mut shape = x.shape();
        if start == 0 && *length == shape[dim] {
            return Ok(x.clone());
        }
        match shape[dim].fixed() {
            Some(all) => {
                let fits = all.checked_sub(start).and_then(|room| self.dims.bound(length, room));
                fits.ok_or("it reads past the end of an axis")?;
            }
            None if start == 0 && *length == Size::ONE => {}
            None if start == 0 => self.dims.require_equal(length, &shape[dim])?,
            None => return Err(Trouble::needs_fixed_size("indexes a dynamic axis")),
        }
        shape[dim] = length.clone();

        match (x, length.fixed()) {
            (Value::Constant(weight), Some(length)) => {
                return Ok(Value::Constant(cut(weight, dim, start, length)));
            }
            (Value::Sizes(sizes), Some(length)) if shape.len() == 1 => {
                return Ok(Sizes::list(sizes.items[start..start + length].to_vec()));
            }
            (_, Some(0)) => return Err(Trouble::unsupported("makes an empty tensor")),
            _ => {}
        }
        if let Some(indices) = self.as_wide_indices(x)? {
            return narrowed_indices(indices, window).map(Value::Indices);
        }
        let view = self.computed(x.clone())?.view;
        Ok(Value::computed(self.narrowed_view(&view, window, 0)?, x.dtype()))
    }

    fn narrowed_view(&mut self, view: &View, window: &Window, depth: usize) -> Tidied<View> {
        let Window { dim, start, ref length } = *window;
        if view.layout.repeats(dim) {
            let mut view = view.clone();
            view.layout.dims[dim] = Digit::repeating(length);
            return Ok(view);
        }
        let distinct = view.distinct();
        if let Some(weight) = self.algebra.as_weight(&distinct) {
            let [mut own, mut all] = [&distinct, view].map(|view| view.layout.shape());
            (own[dim], all[dim]) = (length.clone(), length.clone());
            let length = length.fixed().unwrap_or(weight.shape[dim] - start);
            return Ok(self.algebra.weight(&cut(&weight, dim, start, length), &own).expanded(&all));
        }

        let term = &self.algebra[view.term];
        let mut places = view.layout.dims[dim].iter().filter_map(|digit| digit.place.as_ref());
        let cuts_features = places.all(|place| term.axes[place.axis].kind == AxisKind::Feature);
        let passes = matches!(term.operation, Operation::Add | Operation::Mul | Operation::Sum);
        if cuts_features && passes && depth < MOST_DEPTH {
            let operation = term.operation.clone();
            let operands = self.algebra.operands(view).into_iter();
            let operands: Vec<_> = operands
                .map(|operand| self.narrowed_view(&operand, window, depth + 1))
                .try_collect()?;
            let slice = self.algebra.origin;
            self.algebra.origin = self.algebra.origin_of(view.term);
            let narrowed = self.algebra.apply(operation, &operands);
            self.algebra.origin = slice;
            return narrowed.ok_or_else(Trouble::mixes_axes);
        }

        if *length != Size::ONE {
            return Err(Trouble::unsupported("keeps part of an axis that no weight produced"));
        }
        let index = self.algebra.number(start as f64, &[]);
        self.apply(Operation::Pick, &[&with_last(view, &[dim], true), &index])
    }
}

fn cut(weight: &Weight, dim: usize, start: usize, length: usize) -> Weight {
    let mut steps = weight.axes();
    steps[dim].size = length;
    weight.view(if length == 0 { 0 } else { start * steps[dim].stride }, &steps)
}

fn narrowed_indices(mut indices: Indices, window: &Window) -> Tidied<Indices> {
    let mut digits = Digit::repeating(&window.length);
    if !indices.layout.repeats(window.dim) {
        let [Digit { place: Some(place), .. }] = &merged(&indices.layout.dims[window.dim])[..]
        else {
            return Err(Trouble::mixes_axes());
        };
        let skipped = &place.stride * &window.start.into();
        let skipped = Integer::from(skipped).known()?;
        indices.offset = i32::try_from(indices.offset.saturating_add(skipped))
            .map_err(|_| "an index overflows")?
            .into();
        for digit in &mut digits {
            digit.place = Some(place.clone());
        }
    }
    indices.layout.dims[window.dim] = digits;
    Ok(indices)
}

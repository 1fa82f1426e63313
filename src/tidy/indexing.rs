//! Gathers and scatters. With indices that merely count, they are views and masks.

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::tensor::{Dtype, Tensor};
use oneplan_layers::weight::{Recipe, Weight};

use super::algebra::{Operation, View};
use super::codes::is_unscaled;
use super::indices::Indices;
use super::layout::{Digit, Layout, extent, merged};
use super::narrow::Window;
use super::sizes::Sizes;
use super::tidier::{Arguments, Tidier};
use super::trouble::{Tidied, Trouble};
use super::value::{Computed, Unscaled, Value, fixed, sized};
use crate::graph::{self, Op};

/// How many terms deep the bound of a computed index is sought.
const MOST_DEPTH: usize = 6;

impl Tidier<'_> {
    pub fn gather(&mut self, data: &Value, ids: &Value, axis: i64) -> Tidied<Value> {
        let rank = data.shape().len();
        let axis = graph::axis(axis, rank)?;
        if ids.dtype().is_float() || ids.dtype() == Dtype::Bool {
            return Err("its indices are not integers".into());
        }
        if let (Value::Sizes(sizes), Value::Constant(weight), 1) = (data, ids, rank) {
            let picked = self.known_integers(ids)?.into_iter();
            let item =
                |index| graph::axis(index, sizes.items.len()).map(|at| sizes.items[at].clone());
            let items = picked.map(item).try_collect()?;
            return Ok(Sizes { shape: weight.shape.clone(), items }.into_value(Dtype::I64));
        }
        if let Some(indices) = self.as_indices(ids)? {
            return self.indexed(data, axis, vec![indices]);
        }
        match (data, ids) {
            (Value::Constant(table), Value::Constant(codes)) if rank == 1 => {
                self.codebook(table, codes)
            }
            (Value::Constant(table), Value::Computed(ids))
                if axis == 0 && table.element_count() > 0 =>
            {
                let view = self.lookup(table, ids)?;
                Ok(match is_unscaled(table) {
                    true => {
                        Value::Unscaled(Unscaled { operand: ids.clone(), codes: table.clone() })
                    }
                    false => Value::computed(view, table.dtype),
                })
            }
            _ => Err(irregular()),
        }
    }

    /// The rows of a table that ids choose.
    pub fn lookup(&mut self, table: &Weight, ids: &Computed) -> Tidied<View> {
        if let Operation::Input(input) = self.algebra[ids.view.term].operation {
            self.ranges.assume_ids(input, table.shape[0])?;
        }
        let mut rows = self.algebra.weight(table, &sized(&table.shape));
        rows.layout.dims.rotate_left(1);
        let mut ids = ids.view.clone();
        ids.layout.dims.extend(vec![vec![]; table.shape.len()]);
        self.apply(Operation::Pick, &[&rows, &ids])
    }

    /// Weights that are stored as indices into a list of their values.
    fn codebook(&mut self, table: &Weight, codes: &Weight) -> Tidied<Value> {
        let entries = 0..table.element_count() as i64;
        if !matches!(self.evaluated(codes)?, Tensor::Int(all, _) if all.iter().all(|n| entries.contains(n)))
        {
            return Err(irregular());
        }
        let recipe = Recipe::Gather { table: table.clone(), indices: codes.clone() };
        Ok(Value::Constant(Weight::new(codes.shape.clone(), table.dtype, recipe)))
    }

    pub fn gather_elements(&mut self, data: &Value, ids: &Value, axis: i64) -> Tidied<Value> {
        let shape = ids.shape();
        if shape.len() != data.shape().len() {
            return Err("its data and indices differ in rank".into());
        }
        let mut coordinates = (0..shape.len()).map(|dim| Indices::along(&shape, dim)).collect_vec();
        let axis = graph::axis(axis, shape.len())?;
        coordinates[axis] = match self.as_indices(ids)? {
            Some(indices) => indices,
            // Where all the elements along the axis are equal, any index within it will do.
            None if self.as_indices(data)?.is_some_and(|data| data.layout.repeats(axis)) => {
                self.keep_within(ids, &data.shape()[axis]).ok_or_else(irregular)?;
                Indices { layout: Layout::repeating(&shape), offset: 0 }
            }
            None => return Err(irregular()),
        };
        self.indexed(data, 0, coordinates)
    }

    /// Bounds a dimension so that computed indices cannot miss an axis, if that can be shown.
    fn keep_within(&mut self, ids: &Value, axis: &Size) -> Option<()> {
        let Value::Computed(ids) = ids else { return None };
        let (run, offset) = self.ceiling(&ids.view, MOST_DEPTH)?;
        let room = axis.fixed()?.checked_sub(offset)?.checked_sub(1)?;
        run.map_or(Some(()), |run| self.dims.bound(&run, room))
    }

    /// A size and a number whose sum a count of rows never exceeds, if it is never negative.
    fn ceiling(&self, view: &View, depth: usize) -> Option<(Option<Size>, usize)> {
        let operands = self.algebra.operands(view);
        let of = |at: usize| self.ceiling(&operands[at], depth.checked_sub(1)?);
        match &self.algebra[view.term].operation {
            Operation::Table(entries) if entries.iter().all(|entry| entry.0 >= 0.0) => {
                Some((None, entries.iter().map(|entry| entry.0 as usize).max()?))
            }
            Operation::RunningSum if matches!(of(0)?, (None, ..=1)) => {
                Some((Some(operands[1].distinct().layout.shape().iter().product()), 0))
            }
            Operation::Mul => match (of(0)?, of(1)?) {
                ((None, ..=1), other) | (other, (None, ..=1)) => Some(other),
                _ => None,
            },
            Operation::Add => match (of(0)?, of(1)?) {
                ((None, a), (run, b)) | ((run, a), (None, b)) => Some((run, a.checked_add(b)?)),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn gather_nd(&mut self, data: &Value, ids: &Value) -> Tidied<Value> {
        let coordinates = self.coordinates(ids, data.shape().len())?;
        self.indexed(data, 0, coordinates)
    }

    /// Splits the last dimension of the indices of `GatherND` or `ScatterND`.
    fn coordinates(&mut self, ids: &Value, rank: usize) -> Tidied<Vec<Indices>> {
        let mut shape = ids.shape();
        let count = shape.pop().and_then(|size| size.fixed()).filter(|n| (1..=rank).contains(n));
        let count = count.ok_or("its coordinates do not fit its data")?;
        if let Value::Coordinates(coordinates) = ids {
            return Ok(coordinates.clone());
        }
        let coordinate = |start| {
            let column =
                self.narrowed(ids, &Window { dim: shape.len(), start, length: Size::ONE })?;
            let column = self.reshaped(&column, &shape)?;
            self.as_indices(&column)?.ok_or_else(irregular)
        };
        (0..count).map(coordinate).collect()
    }

    /// Replaces the dimensions from `first` on, one per coordinate, by the coordinates' shape.
    /// Each coordinate must cover a run of its dimension, with digits that no other one uses.
    fn indexed(&mut self, data: &Value, first: usize, coordinates: Vec<Indices>) -> Tidied<Value> {
        let layouts = coordinates.iter().map(|indices| indices.layout.clone());
        let layouts = Layout::aligned(layouts).ok_or_else(Trouble::mixes_axes)?;
        let mut data = data.clone();
        let mut walks = Vec::new();
        for (dim, indices, layout) in itertools::izip!(first.., &coordinates, &layouts) {
            let counting = layout.digits().enumerate().filter(|(_, digit)| digit.place.is_some());
            let (slots, digits): (Vec<_>, Vec<_>) = counting
                .map(|(slot, digit)| (slot, digit.clone()))
                .sorted_by_key(|(_, digit)| digit.significance())
                .unzip();
            let length = extent(&digits);
            if merged(&digits) != Layout::dense(std::slice::from_ref(&length)).dims[0] {
                return Err(irregular());
            }
            let start = match data.shape()[dim].fixed() {
                Some(all) if digits.is_empty() => graph::axis(indices.offset, all)?,
                _ => usize::try_from(indices.offset).map_err(|_| irregular())?,
            };
            data = self.narrowed(&data, &Window { dim, start, length })?;
            walks.push((slots, digits.into_iter().map(|digit| digit.size).collect_vec()));
        }

        let regrouped = |source: &Layout| {
            let mut filled = layouts[0].digits().map(|_| None::<Vec<Digit>>).collect_vec();
            for (digits, (slots, sizes)) in source.dims[first..].iter().zip(&walks) {
                let parts = Layout { dims: vec![digits.clone()] }.reshaped(sizes)?.dims;
                for (&slot, part) in slots.iter().zip(parts) {
                    filled[slot].replace(part).is_none().then_some(())?;
                }
            }
            let mut filled = filled.into_iter();
            let mut fill = |digit: &Digit| {
                filled.next().flatten().unwrap_or_else(|| Digit::repeating(&digit.size))
            };
            let dims =
                layouts[0].dims.iter().map(|digits| digits.iter().flat_map(&mut fill).collect());
            let mut layout = source.clone();
            layout.dims.splice(first..first + walks.len(), dims);
            Some(layout)
        };
        if let (Value::Constant(weight), Some(_)) = (&data, fixed(&layouts[0].shape())) {
            let View { term, layout } = self.algebra.weight(weight, &data.shape());
            let weight = regrouped(&layout)
                .and_then(|layout| self.algebra.as_weight(&View { term, layout }));
            return weight.map(Value::Constant).ok_or_else(irregular);
        }
        self.relaid(&data, regrouped)
    }

    pub fn scatter_elements(&mut self, arguments: &Arguments, axis: i64) -> Tidied<Value> {
        let (data, ids) = (arguments.get(0)?, arguments.get(1)?);
        let mut region = data.shape();
        let axis = graph::axis(axis, region.len())?;
        region[axis] = Size::ONE;
        let indices = self.as_indices(ids)?.ok_or_else(irregular)?;
        if !indices.is_uniform() || indices.offset != 0 || ids.shape().len() != region.len() {
            return Err(irregular());
        }
        for (own, wanted) in ids.shape().iter().zip(&region) {
            self.dims.require_equal(own, wanted).map_err(|trouble| match trouble {
                Trouble::Refused(_) => irregular(),
                restart => restart,
            })?;
        }
        self.overwritten(data, &region, arguments.get(2)?)
    }

    pub fn scatter_nd(&mut self, arguments: &Arguments) -> Tidied<Value> {
        let data = arguments.get(0)?;
        let mut region = data.shape();
        let coordinates = self.coordinates(arguments.get(1)?, region.len())?;
        let expected = [&coordinates[0].layout.shape(), &region[coordinates.len()..]].concat();
        if arguments.get(2)?.shape() != expected {
            return Err("its updates do not fit its indices".into());
        }
        for dim in coordinates.iter().positions(Indices::is_uniform) {
            region[dim] = Size::ONE;
        }
        let indexed = &region[..coordinates.len()];
        for (dim, indices) in coordinates.iter().enumerate() {
            let in_order = Indices::along(indexed, dim).layout;
            if indices.offset != 0 || indices.layout.reshaped(indexed) != Some(in_order) {
                return Err(irregular());
            }
        }
        self.overwritten(data, &region, arguments.get(2)?)
    }

    /// Puts updates into a region that spans each dimension of the data, or only its start.
    fn overwritten(&mut self, data: &Value, region: &[Size], updates: &Value) -> Tidied<Value> {
        let shape = data.shape();
        let cut = (0..shape.len()).filter(|&dim| region[dim] != shape[dim]);
        let inside = self.at_start(&shape, cut, [0.0, 1.0])?;
        let updates = self.reshaped(updates, region)?;
        self.elementwise(
            &Op::Where,
            vec![Value::computed(inside, Dtype::Bool), updates, data.clone()],
        )
    }
}

fn irregular() -> Trouble {
    Trouble::unsupported("reads or writes elements at irregular or computed places")
}

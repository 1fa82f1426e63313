//! Broadcasting, and quick walks over arrays of any rank and strides.

use ndarray::{ArrayView2, ArrayViewD, Axis, Ix2};
use oneplan_layers::tensor::Array;

use super::operands::{Outcome, require};

/// Takes exactly one value per element, in row-major order.
pub fn array<T>(shape: &[usize], values: Vec<T>) -> Array<T> {
    Array::from_shape_vec(shape, values).expect("one value per element")
}

/// The shape that NumPy's rule gives two operands.
pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Outcome<Vec<usize>> {
    let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = longer.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        require!(
            *size == other || *size == 1 || other == 1,
            "shapes {a:?} and {b:?} do not broadcast"
        );
        *size = if other == 1 { *size } else { other };
    }
    Ok(shape)
}

pub fn broadcast<'a, T>(array: &'a Array<T>, shape: &[usize]) -> Outcome<ArrayViewD<'a, T>> {
    let mismatch = || format!("shape {:?} does not broadcast to {shape:?}", array.shape()).into();
    array.broadcast(shape).ok_or_else(mismatch)
}

/// Walks an array in row-major order, as matrices with the longest possible rows. ndarray's own
/// iterators are several times slower when the rank is not known statically.
pub fn for_each_plane<T>(mut view: ArrayViewD<T>, mut visit: impl FnMut(ArrayView2<T>)) {
    if view.is_empty() {
        return;
    }
    for axis in (1..view.ndim()).rev() {
        if view.merge_axes(Axis(axis - 1), Axis(axis)) {
            view = view.remove_axis(Axis(axis - 1));
        }
    }
    while view.ndim() < 2 {
        view = view.insert_axis(Axis(0));
    }
    descend(view, &mut visit);
}

fn descend<T>(view: ArrayViewD<T>, visit: &mut dyn FnMut(ArrayView2<T>)) {
    match view.view().into_dimensionality::<Ix2>() {
        Ok(plane) => visit(plane),
        Err(_) => view.outer_iter().for_each(|part| descend(part, visit)),
    }
}

/// A copy in row-major order.
pub fn copied<T: Copy>(view: ArrayViewD<T>) -> Array<T> {
    let mut values = Vec::with_capacity(view.len());
    for_each_plane(view.view(), |plane| {
        for row in plane.rows() {
            match row.as_slice() {
                Some(row) => values.extend_from_slice(row),
                None => values.extend((0..row.len()).map(|index| row[index])),
            }
        }
    });
    array(view.shape(), values)
}

/// The same array in row-major order, copied only if it is not already so.
pub fn row_major<T: Copy>(array: Array<T>) -> Array<T> {
    if array.is_standard_layout() { array } else { copied(array.view()) }
}

/// The elements of a [`row_major`] array.
pub fn elements<T>(array: &Array<T>) -> &[T] {
    array.as_slice().expect("row-major order")
}

/// The elements in row-major order, copied only if they are shared or in another order.
pub fn elements_mut<T: Copy>(array: &mut Array<T>) -> &mut [T] {
    if !array.is_unique() || !array.is_standard_layout() {
        *array = copied(array.view());
    }
    array.as_slice_mut().expect("row-major order")
}

/// The shape must have as many elements as the array.
pub fn reshaped<T: Copy>(array: Array<T>, shape: &[usize]) -> Array<T> {
    if array.shape() == shape {
        return array;
    }
    row_major(array).into_shape_with_order(shape).expect("as many elements")
}

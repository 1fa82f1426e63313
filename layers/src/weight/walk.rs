//! Visits the elements of a strided view in an order that suits the cache.

use super::ViewAxis;

/// Lines that a transposing walk fills together, so that it uses each cache line that it fetches.
const TILE: usize = 16;

/// The elements of a view in row-major order, given how to read its source.
pub fn walk<T: Copy + Default>(
    offset: usize,
    axes: &[ViewAxis],
    read: impl Fn(usize) -> T,
) -> Vec<T> {
    let mut elements = vec![T::default(); axes.iter().map(|axis| axis.size).product()];
    if !elements.is_empty() {
        fill(&mut elements, offset, axes, &read);
    }
    elements
}

/// Where in its source a view finds its element `index`.
pub fn locate(offset: usize, axes: &[ViewAxis], index: usize) -> usize {
    let digit =
        |(place, rest), axis: &ViewAxis| (place + rest % axis.size * axis.stride, rest / axis.size);
    axes.iter().rev().fold((offset, index), digit).0
}

fn fill<T>(elements: &mut [T], offset: usize, axes: &[ViewAxis], read: &impl Fn(usize) -> T) {
    match axes {
        [] => elements[0] = read(offset),
        [only] => {
            for (i, element) in elements.iter_mut().enumerate() {
                *element = read(offset + i * only.stride);
            }
        }
        [down, across] if down.stride < across.stride && across.stride > 1 => {
            for (tile, lines) in elements.chunks_mut(TILE * across.size).enumerate() {
                let corner = offset + tile * TILE * down.stride;
                for first in (0..across.size).step_by(TILE) {
                    let columns = first..across.size.min(first + TILE);
                    for (i, line) in lines.chunks_mut(across.size).enumerate() {
                        let start = corner + i * down.stride + first * across.stride;
                        fill(&mut line[columns.clone()], start, &[*across], read);
                    }
                }
            }
        }
        [outer, inner @ ..] => {
            let length = elements.len() / outer.size;
            for (i, part) in elements.chunks_mut(length).enumerate() {
                fill(part, offset + i * outer.stride, inner, read);
            }
        }
    }
}

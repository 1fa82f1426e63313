//! Visits the elements of a strided view in an order that suits the cache.

use super::ViewAxis;

/// Lines that a transposing walk fills together, so that it uses each cache line that it fetches.
const TILE: usize = 16;

/// The elements of a view in row-major order, given its source and how to decode that.
pub fn walk<S: Copy, T: Copy + Default>(
    offset: usize,
    axes: &[ViewAxis],
    source: &[S],
    decode: impl Fn(S) -> T,
) -> Vec<T> {
    let mut elements = vec![T::default(); axes.iter().map(|axis| axis.size).product()];
    if !elements.is_empty() {
        fill(&mut elements, &source[offset..], axes, &decode);
    }
    elements
}

/// Where in its source a view finds its element `index`.
pub fn locate(offset: usize, axes: &[ViewAxis], index: usize) -> usize {
    let digit =
        |(place, rest), axis: &ViewAxis| (place + rest % axis.size * axis.stride, rest / axis.size);
    axes.iter().rev().fold((offset, index), digit).0
}

fn fill<S: Copy, T>(elements: &mut [T], source: &[S], axes: &[ViewAxis], decode: &impl Fn(S) -> T) {
    match axes {
        [] | [ViewAxis { stride: 1, .. }] => {
            let source = &source[..elements.len()];
            elements.iter_mut().zip(source).for_each(|(to, &from)| *to = decode(from));
        }
        [only] => fill_strided(elements, source, only.stride, decode),
        [down, across] if down.stride < across.stride && across.stride > 1 => {
            for (tile, lines) in elements.chunks_mut(TILE * across.size).enumerate() {
                let corner = tile * TILE * down.stride;
                for first in (0..across.size).step_by(TILE) {
                    let columns = first..across.size.min(first + TILE);
                    for (i, line) in lines.chunks_mut(across.size).enumerate() {
                        let source = &source[corner + i * down.stride + first * across.stride..];
                        fill_strided(&mut line[columns.clone()], source, across.stride, decode);
                    }
                }
            }
        }
        [outer, inner @ ..] => {
            let length = elements.len() / outer.size;
            for (i, part) in elements.chunks_mut(length).enumerate() {
                fill(part, &source[i * outer.stride..], inner, decode);
            }
        }
    }
}

#[inline(always)]
fn fill_strided<S: Copy, T>(
    elements: &mut [T],
    source: &[S],
    stride: usize,
    decode: &impl Fn(S) -> T,
) {
    for (i, element) in elements.iter_mut().enumerate() {
        *element = decode(source[i * stride]);
    }
}

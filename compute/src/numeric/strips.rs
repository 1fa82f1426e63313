//! Lays a matrix out in the strips that a [product](super::product) reads.

use super::product::strip_width;
use super::{Floats, Rows};

/// Lays some rows of a matrix out in strips. The last strip's spare columns are zeros.
pub fn of_rows<'a>(
    matrix: Rows,
    rows: impl ExactSizeIterator<Item = usize>,
    floats: &'a mut Floats,
) -> &'a [f32] {
    fn of_width<const WIDTH: usize>(
        matrix: Rows,
        rows: impl ExactSizeIterator<Item = usize>,
        strips: &mut [f32],
    ) {
        let (depth, lines) = (rows.len(), strips.as_chunks_mut::<WIDTH>().0);
        for (term, row) in rows.enumerate() {
            let (whole, rest) = matrix.row(row).as_chunks::<WIDTH>();
            for (nth, line) in whole.iter().enumerate() {
                lines[nth * depth + term] = *line;
            }
            if !rest.is_empty() {
                let last = &mut lines[whole.len() * depth + term];
                *last = [0.0; WIDTH];
                last[..rest.len()].copy_from_slice(rest);
            }
        }
    }
    let strips = floats.room(rows.len() * matrix.width().next_multiple_of(strip_width()));
    // A copy of a known length is a few moves, and any other is a call.
    match strip_width() {
        8 => of_width::<8>(matrix, rows, strips),
        16 => of_width::<16>(matrix, rows, strips),
        _ => of_width::<32>(matrix, rows, strips),
    }
    strips
}

/// Some rows of a matrix as the columns of strips. The last strip's spare columns are zeros.
pub fn of_columns<'a>(matrix: Rows, rows: &[usize], floats: &'a mut Floats) -> &'a [f32] {
    let (width, length) = (strip_width(), strip_width() * matrix.width());
    let strips = floats.room(rows.len().div_ceil(width) * length);
    for (rows, strip) in rows.chunks(width).zip(strips.chunks_mut(length)) {
        if rows.len() < width {
            strip.fill(0.0);
        }
        for (column, &row) in rows.iter().enumerate() {
            for (term, &element) in matrix.row(row).iter().enumerate() {
                strip[term * width + column] = element;
            }
        }
    }
    strips
}

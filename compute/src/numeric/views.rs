//! The matrices that arithmetic reads, and the parts of them that it writes.

use std::marker::PhantomData;
use std::ops::Range;

/// A row-major matrix. It starts again after its last row, which is how a batch shares it.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    elements: &'a [f32],
    count: usize,
    pitch: usize,
    width: usize,
}

impl<'a> Rows<'a> {
    /// Each row takes `pitch` elements, of which the first `width` count. The last may end there.
    pub fn new(elements: &'a [f32], pitch: usize, width: usize) -> Self {
        Self { elements, count: (elements.len() + pitch - width) / pitch, pitch, width }
    }

    pub fn dense(elements: &'a [f32], width: usize) -> Self {
        Self::new(elements, width, width)
    }

    pub fn width(self) -> usize {
        self.width
    }

    pub fn columns(self, columns: Range<usize>) -> Self {
        Self { elements: &self.elements[columns.start..], width: columns.len(), ..self }
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        let row = if row < self.count { row } else { row % self.count };
        &self.elements[row * self.pitch..][..self.width]
    }
}

/// Some columns of some rows of a matrix. Other threads may be writing the rest of it.
pub struct Tile<'a> {
    matrix: *mut [f32],
    pitch: usize,
    rows: &'a [usize],
    columns: Range<usize>,
    borrowed: PhantomData<&'a mut [f32]>,
}

impl<'a> Tile<'a> {
    pub fn new(
        matrix: &'a mut [f32],
        pitch: usize,
        rows: &'a [usize],
        columns: Range<usize>,
    ) -> Self {
        // SAFETY: the whole matrix is borrowed exclusively.
        unsafe { Self::of_shared(matrix, pitch, rows, columns) }
    }

    /// # Safety
    ///
    /// The matrix must outlive the tile, and nothing else may use the tile's elements meanwhile.
    pub(crate) unsafe fn of_shared(
        matrix: *mut [f32],
        pitch: usize,
        rows: &'a [usize],
        columns: Range<usize>,
    ) -> Self {
        assert!(columns.start <= columns.end && columns.end <= pitch);
        Self { matrix, pitch, rows, columns, borrowed: PhantomData }
    }

    /// Which rows of the matrix it has.
    pub fn rows(&self) -> &'a [usize] {
        self.rows
    }

    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// A part of it. The ranges count the tile's own rows, and the matrix's columns.
    pub fn part(&mut self, rows: Range<usize>, columns: Range<usize>) -> Tile<'_> {
        assert!(self.columns.start <= columns.start && columns.end <= self.columns.end);
        // SAFETY: the part lies within this tile, which it borrows exclusively.
        unsafe { Tile::of_shared(self.matrix, self.pitch, &self.rows[rows], columns) }
    }

    /// The tile's elements in its `nth` row.
    #[inline(always)]
    pub fn row_mut(&mut self, nth: usize) -> &mut [f32] {
        let end = (self.rows[nth].saturating_add(1)).checked_mul(self.pitch);
        let end = end.filter(|&end| end <= self.matrix.len()).expect("the row is in the matrix");
        // SAFETY: the row is in the matrix and the columns are in the row. These elements are the
        // tile's alone, and the tile is borrowed exclusively.
        unsafe {
            let first = self.matrix.cast::<f32>().add(end - self.pitch + self.columns.start);
            std::slice::from_raw_parts_mut(first, self.columns.len())
        }
    }

    /// Gives `fill` the number and the elements of each row.
    #[inline(always)]
    pub fn fill_rows(&mut self, mut fill: impl FnMut(usize, &mut [f32])) {
        for (nth, &row) in self.rows.iter().enumerate() {
            fill(row, self.row_mut(nth));
        }
    }
}

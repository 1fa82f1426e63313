//! Follows a recipe on the CPU, decoding only the stored elements that it needs.

use std::ops::Range;

use itertools::izip;

use super::walk::{locate, walk};
use super::{Recipe, ViewAxis, Weight};
use crate::scalar::Binary;
use crate::tensor::{Dtype, Numbers, Stored, Tensor, packed};

/// A view that skips more of its source than this factor reads it element by element.
const SPARSE: usize = 4;

/// Some of a weight's elements, by row-major index.
#[derive(Clone)]
enum Pick<'a> {
    Run(Range<usize>),
    Listed(&'a [usize]),
}

impl Weight {
    /// The weight's value. An integer operation that has no result, such as `1 / 0`, gives 0.
    pub fn evaluate(&self) -> Tensor {
        self.tensor(&self.shape, 0..self.element_count())
    }

    /// A run of the elements, as a list.
    pub fn evaluate_in(&self, run: Range<usize>) -> Tensor {
        self.tensor(&[run.len()], run)
    }

    fn tensor(&self, shape: &[usize], run: Range<usize>) -> Tensor {
        match self.numbers(Pick::Run(run)) {
            Numbers::Floats(floats) => Tensor::floats(shape, floats),
            Numbers::Ints(ints) => Tensor::ints(shape, ints, self.dtype),
        }
    }

    /// The elements in row-major order.
    pub fn floats(&self) -> Vec<f32> {
        self.floats_in(0..self.element_count())
    }

    /// A run of the elements, at a cost that does not grow with the others.
    pub fn floats_in(&self, run: Range<usize>) -> Vec<f32> {
        self.numbers(Pick::Run(run)).floats()
    }

    /// The elements in row-major order, as integers.
    pub fn ints(&self) -> Vec<i64> {
        self.numbers(Pick::Run(0..self.element_count())).ints()
    }

    fn numbers(&self, pick: Pick) -> Numbers {
        let of = |operand: &Self| operand.numbers(pick.clone());
        let numbers = match &*self.recipe {
            Recipe::Stored(stored) => return decoded(stored, pick),
            Recipe::View { source, offset, axes } => return source.viewed(*offset, axes, pick),
            Recipe::Gather { table, indices } => {
                let indices: Vec<_> = of(indices).ints().into_iter().map(|i| i as usize).collect();
                return table.numbers(Pick::Listed(&indices));
            }
            Recipe::Cast(x) => of(x),
            Recipe::Unary(op, x) => match of(x) {
                Numbers::Floats(x) => Numbers::Floats(x.into_iter().map(|x| op.float(x)).collect()),
                Numbers::Ints(x) => Numbers::Ints(x.into_iter().map(|x| op.int(x)).collect()),
            },
            Recipe::Binary(op, a, b) => binary(*op, of(a), of(b)),
            Recipe::Where(condition, then, otherwise) => match (of(condition).ints(), of(then)) {
                (flags, Numbers::Floats(x)) => {
                    Numbers::Floats(chosen(flags, x, of(otherwise).floats()))
                }
                (flags, Numbers::Ints(x)) => Numbers::Ints(chosen(flags, x, of(otherwise).ints())),
            },
        };
        numbers.cast(self.dtype)
    }

    fn viewed(&self, offset: usize, axes: &[ViewAxis], pick: Pick) -> Numbers {
        let place = |index| locate(offset, axes, index);
        let places: Vec<_> = match pick {
            Pick::Run(run) => match narrowed(axes, &run) {
                Some(axes) => return self.walked(place(run.start), &axes),
                None => run.map(place).collect(),
            },
            Pick::Listed(indices) => indices.iter().copied().map(place).collect(),
        };
        self.numbers(Pick::Listed(&places))
    }

    fn walked(&self, offset: usize, axes: &[ViewAxis]) -> Numbers {
        // Most weights are transposed or sliced floats, which need no decoded copy.
        if let Recipe::Stored(Stored { dtype: Dtype::F32, bytes, .. }) = &*self.recipe {
            return Numbers::Floats(walk(offset, axes, bytes.as_chunks().0, f32::from_le_bytes));
        }
        let count: usize = axes.iter().map(|axis| axis.size).product();
        let span = 1 + axes.iter().map(|axis| (axis.size - 1) * axis.stride).sum::<usize>();
        if span / SPARSE > count {
            return self.numbers(Pick::Listed(&Vec::from_iter(
                (0..count).map(|i| locate(offset, axes, i)),
            )));
        }
        match self.numbers(Pick::Run(offset..offset + span)) {
            Numbers::Floats(floats) => Numbers::Floats(walk(0, axes, &floats, |x| x)),
            Numbers::Ints(ints) => Numbers::Ints(walk(0, axes, &ints, |x| x)),
        }
    }
}

/// The axes that walk a run of a view from the run's first element, if any do.
fn narrowed(axes: &[ViewAxis], run: &Range<usize>) -> Option<Vec<ViewAxis>> {
    let last = run.clone().next_back()?;
    let Some((outer, inner)) = axes.split_first() else { return Some(Vec::new()) };
    let unit: usize = inner.iter().map(|axis| axis.size).product();
    if run.start / unit == last / unit {
        return narrowed(inner, &(run.start % unit..last % unit + 1));
    }
    let is_whole = run.start.is_multiple_of(unit) && run.end.is_multiple_of(unit);
    is_whole.then(|| [&[ViewAxis { size: run.len() / unit, ..*outer }], inner].concat())
}

fn decoded(stored: &Stored, pick: Pick) -> Numbers {
    // Bits are never counted from the start, since 32-bit WebAssembly could not count that far.
    let bits = stored.dtype.bits();
    let (per_byte, each) = ((8 / bits).max(1), (bits / 8).max(1));
    let (count, bytes) = match pick {
        Pick::Run(run) if run.start.is_multiple_of(per_byte) => {
            let bytes = run.start / per_byte * each..run.end.div_ceil(per_byte) * each;
            (run.len(), stored.bytes.slice(bytes))
        }
        Pick::Run(run) => return decoded(stored, Pick::Listed(&run.collect::<Vec<_>>())),
        Pick::Listed(indices) if bits >= 8 => {
            let bytes = indices.iter().flat_map(|i| &stored.bytes[i * each..][..each]);
            (indices.len(), bytes.copied().collect())
        }
        Pick::Listed(indices) => {
            let code = |i: &usize| i64::from(stored.bytes[i / per_byte] >> (i % per_byte * bits));
            (indices.len(), packed(indices.iter().map(code), bits).into())
        }
    };
    Stored { shape: vec![count], bytes, place: None, ..stored.clone() }.numbers()
}

fn binary(op: Binary, a: Numbers, b: Numbers) -> Numbers {
    match (a, b) {
        (Numbers::Ints(a), Numbers::Ints(b)) => {
            Numbers::Ints(a.into_iter().zip(b).map(|(a, b)| op.int(a, b).unwrap_or(0)).collect())
        }
        (a, b) => {
            let pairs = a.floats().into_iter().zip(b.floats());
            Numbers::Floats(pairs.map(|(a, b)| op.float(a, b)).collect())
        }
    }
}

fn chosen<T>(flags: Vec<i64>, then: Vec<T>, otherwise: Vec<T>) -> Vec<T> {
    izip!(flags, then, otherwise).map(|(flag, a, b)| if flag != 0 { a } else { b }).collect()
}

impl Numbers {
    fn floats(self) -> Vec<f32> {
        match self {
            Self::Floats(floats) => floats,
            Self::Ints(ints) => ints.iter().map(|&int| int as f32).collect(),
        }
    }

    fn ints(self) -> Vec<i64> {
        match self {
            Self::Floats(floats) => floats.iter().map(|&float| float as i64).collect(),
            Self::Ints(ints) => ints,
        }
    }

    fn cast(self, dtype: Dtype) -> Self {
        match self {
            _ if dtype.is_float() => Self::Floats(self.floats()),
            Self::Floats(floats) if dtype == Dtype::Bool => {
                Self::Ints(floats.iter().map(|&float| (float != 0.0).into()).collect())
            }
            _ => Self::Ints(self.ints().into_iter().map(|int| dtype.wrap(int)).collect()),
        }
    }
}

//! ONNX's conventions for naming, cutting and reordering axes.

/// The axis that an operator means, where negative ones count from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize, String> {
    let from_start = if axis < 0 { axis.saturating_add_unsigned(rank as u64) } else { axis };
    usize::try_from(from_start)
        .ok()
        .filter(|&axis| axis < rank)
        .ok_or_else(|| format!("axis {axis} does not exist in a tensor of rank {rank}"))
}

/// The first index that Slice takes from an axis, and how many it takes. A step of 0 takes none.
pub fn slice_range(start: i64, end: i64, step: i64, length: usize) -> (usize, usize) {
    if step == 0 || length == 0 {
        return (0, 0);
    }
    let length = length as i128;
    let from_start = |index: i64| i128::from(index) + if index < 0 { length } else { 0 };
    let (first, distance) = if step > 0 {
        let first = from_start(start).clamp(0, length);
        (first, from_start(end).clamp(0, length) - first)
    } else {
        let first = from_start(start).clamp(0, length - 1);
        (first, first - from_start(end).clamp(-1, length - 1))
    };
    match distance {
        ..=0 => (0, 0),
        _ => (first as usize, (distance as u64).div_ceil(step.unsigned_abs()) as usize),
    }
}

/// The pieces of a Split that lists no sizes: equal ones, of which the last may be shorter.
pub fn split_sizes(length: usize, parts: usize) -> Vec<usize> {
    let full = length.div_ceil(parts.max(1));
    (0..parts).map(|part| length.saturating_sub(part.saturating_mul(full)).min(full)).collect()
}

/// A reordering of axes, which need not know how many there are.
#[derive(Clone, Debug, PartialEq)]
pub enum Permutation {
    Listed(Vec<usize>),
    Reverse,
    SwapLastTwo,
    /// The first axis moves to just before the last.
    FirstBeforeLast,
}

impl Permutation {
    /// The old position of each new axis, if the permutation fits the rank.
    pub fn for_rank(&self, rank: usize) -> Option<Vec<usize>> {
        let mut axes: Vec<usize> = (0..rank).collect();
        match self {
            Self::Listed(listed) => {
                let fits = listed.len() == rank && axes.iter().all(|axis| listed.contains(axis));
                return fits.then(|| listed.clone());
            }
            Self::Reverse => axes.reverse(),
            Self::SwapLastTwo | Self::FirstBeforeLast if rank < 2 => return None,
            Self::SwapLastTwo => axes.swap(rank - 2, rank - 1),
            Self::FirstBeforeLast => axes[..rank - 1].rotate_left(1),
        }
        Some(axes)
    }
}

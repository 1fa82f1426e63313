//! `tensor.split(..)[i]` as PyTorch's dynamo exporter writes it when it does not optimise: a
//! SplitToSequence, and a SequenceAt for each piece. The sequence itself is an obstacle.

use oneplan_layers::tensor::{Dtype, Tensor};

use super::invocation::Invocation;
use super::site::unsupported;
use crate::Result;
use crate::graph::{self, Op, ValueId};
use crate::read::stand_ins::Pieces;

const ONLY_PIECES: &str =
    "a sequence is supported only as pieces of constant sizes, taken by constant positions";
const MOST_PIECES: usize = 1024;

pub fn split(c: &Invocation) -> Result<ValueId> {
    let (source, axis, sizes) = (c.input(0)?, c.axis(0), c.optional(1));
    let keep_axis = c.flag("keepdims", true)? || sizes.is_some();
    let sequence = c.unavailable(unsupported(ONLY_PIECES));
    c.draft.borrow_mut().sequences.insert(sequence, Pieces { source, axis, sizes, keep_axis });
    Ok(sequence)
}

pub fn at(c: &Invocation) -> Result<ValueId> {
    Ok(piece(c, c.input(0)?, c.input(1)?).ok_or_else(|| unsupported(ONLY_PIECES))?)
}

fn piece(c: &Invocation, sequence: ValueId, position: ValueId) -> Option<ValueId> {
    let Pieces { source, axis, sizes, keep_axis } = *c.draft.borrow().sequences.get(&sequence)?;
    let [position] = integers(c, position)?[..] else { return None };
    if !keep_axis {
        return Some(c.apply(Op::Gather { axis }, &[source, c.integer(position, Dtype::I64)]));
    }
    let is_listed = sizes.and_then(|sizes| c.stored(sizes)).is_some_and(|s| !s.shape.is_empty());
    let sizes = sizes.map_or(Some(vec![1]), |sizes| integers(c, sizes))?;
    if sizes.iter().any(|&size| size < 0) {
        return None;
    }
    let (start, size) = if is_listed {
        let position = graph::axis(position, sizes.len()).ok()?;
        (sizes[..position].iter().copied().try_fold(0, i64::checked_add)?, sizes[position])
    } else {
        // The number of equal pieces is unknown here, so they cannot be counted from the end.
        (position.checked_mul(sizes[0]).filter(|_| position >= 0)?, sizes[0])
    };
    Some(c.slice(source, axis, start, start.checked_add(size)?))
}

fn integers(c: &Invocation, value: ValueId) -> Option<Vec<i64>> {
    match c.stored(value).filter(|stored| stored.element_count() <= MOST_PIECES)?.decode() {
        Tensor::Int(values, _) => Some(values.iter().copied().collect()),
        Tensor::Float(_) => None,
    }
}

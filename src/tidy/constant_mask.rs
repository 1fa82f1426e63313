//! Tells whether a constant is a mask: at most two numbers, in an arrangement that a test gives.

use oneplan_layers::tensor::{Dtype, Tensor};
use oneplan_layers::weight::Weight;

/// Runs grow from the first length to the second, since a weight gives itself away at once.
const RUNS: [usize; 2] = [64, 1 << 16];

#[derive(Clone, Copy)]
pub struct ConstantMask {
    pub arrangement: Arrangement,
    /// Where the arrangement's test fails, and where it holds.
    pub numbers: [f64; 2],
}

#[derive(Clone, Copy)]
pub enum Arrangement {
    Uniform,
    /// The index along this axis is 0.
    Start(usize),
    /// The element is on or below the diagonal of the last two axes.
    Causal,
}

impl Arrangement {
    fn holds(self, shape: &[usize], index: usize) -> bool {
        let along = |axis: usize| index / shape[axis + 1..].iter().product::<usize>() % shape[axis];
        match self {
            Self::Uniform => true,
            Self::Start(axis) => along(axis) == 0,
            Self::Causal => along(shape.len() - 1) <= along(shape.len() - 2),
        }
    }
}

impl ConstantMask {
    /// Reads only until no arrangement is left. The outer `None` is a spent `budget` of elements.
    pub fn of(weight: &Weight, budget: &mut usize) -> Option<Option<Self>> {
        let (shape, mut count) = (&weight.shape, weight.element_count());
        if weight.stored().iter().all(|stored| stored.element_count() == 1) {
            count = count.min(1);
        }
        let starts = (0..shape.len()).filter(|&axis| shape[axis] > 1).map(Arrangement::Start);
        let causal = (shape.len() > 1).then_some(Arrangement::Causal);
        let mut possible =
            Vec::from_iter([Arrangement::Uniform].into_iter().chain(starts).chain(causal));
        let (mut first, mut other, mut start) = (None, None, 0);
        while start < count && !possible.is_empty() {
            let end = count.min(start + start.clamp(RUNS[0], RUNS[1]));
            *budget = budget.checked_sub(end - start)?;
            let Some(numbers) = exact_numbers(&weight.evaluate_in(start..end)) else {
                return Some(None);
            };
            let first = *first.get_or_insert(numbers[0]);
            other = other.or(numbers.iter().copied().find(|&number| number != first));
            possible.retain(|arrangement| {
                let expected = |at| if arrangement.holds(shape, at) { Some(first) } else { other };
                numbers.iter().zip(start..).all(|(&number, at)| Some(number) == expected(at))
            });
            start = end;
        }
        let mask =
            |(&arrangement, first)| Self { arrangement, numbers: [other.unwrap_or(first), first] };
        Some(possible.first().zip(first).map(mask))
    }
}

pub fn exact_numbers(tensor: &Tensor) -> Option<Vec<f64>> {
    match tensor {
        Tensor::Float(all) => Some(all.iter().map(|&x| x.into()).collect()),
        Tensor::Int(all, dtype) => {
            let least = if *dtype == Dtype::U64 { 0 } else { -1 << 53 };
            all.iter().map(|&n| (least..1 << 53).contains(&n).then_some(n as f64)).collect()
        }
    }
}

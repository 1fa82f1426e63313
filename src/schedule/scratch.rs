//! Lays tensors out in one scratch buffer, where each takes the room of others that are done with.

use std::ops::Range;

use super::job::Job;
use super::kernel::Argument;

/// Tensors start on a cache line, counted in quads.
const ALIGNMENT: usize = 16;

/// Replaces each job's tensors with their places, given their sizes in quads, and returns the
/// buffer's size in bytes.
pub fn place(dispatches: &mut [Vec<Job>], sizes: &[usize]) -> usize {
    let lives = lives(dispatches, sizes.len());
    let mut by_size: Vec<_> = (0..sizes.len()).collect();
    by_size.sort_by_key(|&tensor| std::cmp::Reverse(sizes[tensor]));

    let mut starts = vec![0; sizes.len()];
    let mut taken: Vec<(Range<usize>, &Range<usize>)> = Vec::new();
    for tensor in by_size {
        let (life, size) = (&lives[tensor], sizes[tensor].div_ceil(ALIGNMENT));
        let mut start = 0_usize;
        for (room, _) in taken.iter().filter(|(_, t)| t.start < life.end && life.start < t.end) {
            if room.start < start.saturating_add(size) {
                start = start.max(room.end);
            }
        }
        let sorted = taken.partition_point(|(room, _)| room.start < start);
        taken.insert(sorted, (start..start.saturating_add(size), life));
        starts[tensor] = start.saturating_mul(ALIGNMENT);
    }

    for argument in dispatches.iter_mut().flatten().flat_map(|job| &mut job.arguments) {
        match *argument {
            Argument::Read { tensor, column } => {
                *argument = starts[tensor].saturating_add(column).into()
            }
            Argument::Write(tensor) => *argument = starts[tensor].into(),
            _ => {}
        }
    }
    taken.iter().map(|(room, _)| room.end).fold(1, usize::max).saturating_mul(ALIGNMENT * 16)
}

/// The dispatches during which each tensor must keep its place.
fn lives(dispatches: &[Vec<Job>], tensors: usize) -> Vec<Range<usize>> {
    let mut lives = vec![0..0; tensors];
    let mut written_when = vec![0; tensors];
    for (now, jobs) in dispatches.iter().enumerate() {
        for job in jobs {
            for tensor in job.writes() {
                (lives[tensor], written_when[tensor]) = (now..now + 1, job.when);
            }
            for tensor in job.reads() {
                let outlasts_the_call = ![0, job.when].contains(&written_when[tensor]);
                let life = &mut lives[tensor];
                *life = if outlasts_the_call {
                    0..usize::MAX
                } else {
                    life.start..life.end.max(now + 1)
                };
            }
        }
    }
    lives
}

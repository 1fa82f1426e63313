//! Decides which numbers a kernel's code holds, and which its dispatches pass.

use itertools::Itertools;

use crate::schedule::Job;
use crate::schedule::kernel::Slot;

/// The slots that a kernel takes as arguments.
#[derive(Default)]
pub struct Arguments {
    list: Vec<Argument>,
}

/// A slot whose value is `least + step * word` in each job, which keeps the plan's words short.
struct Argument {
    slot: usize,
    least: u32,
    step: u32,
}

impl Arguments {
    /// The WGSL for a slot: a literal if the jobs agree on it, and else an argument. That is a
    /// new one only if the slot does not keep a fixed distance from an earlier one.
    pub fn spell(&mut self, slot: usize, jobs: &[&Job]) -> String {
        let values = || jobs.iter().map(|job| value(job, slot));
        if let Ok(value) = values().all_equal_value() {
            return format!("{value}u");
        }
        for (index, earlier) in self.list.iter().enumerate() {
            let distance =
                |job: &&Job| i64::from(value(job, slot)) - i64::from(value(job, earlier.slot));
            match jobs.iter().map(distance).all_equal_value() {
                Ok(0) => return format!("a{index}"),
                Ok(distance) => return format!("(a{index}{distance:+})"),
                Err(_) => {}
            }
        }
        let least = values().fold(u32::MAX, u32::min);
        let step = 1 << values().fold(0, |bits, value| bits | (value - least)).trailing_zeros();
        self.list.push(Argument { slot, least, step });
        format!("a{}", self.list.len() - 1)
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    /// The statements that open the kernel. Each job is one layer of workgroups.
    pub fn declarations(&self) -> String {
        let declare = |(index, Argument { least, step, .. }): (usize, &Argument)| {
            format!("let a{index} = argument(job + {index}) * {step} + {least};")
        };
        let job = (!self.list.is_empty()).then(|| format!("let job = group.z * {};", self.count()));
        job.into_iter().chain(self.list.iter().enumerate().map(declare)).collect()
    }

    pub fn words(&self, job: &Job) -> impl Iterator<Item = u32> {
        self.list
            .iter()
            .map(|argument| (value(job, argument.slot) - argument.least) / argument.step)
    }
}

/// A job's `when` counts as the slot after its last.
fn value(job: &Job, slot: usize) -> u32 {
    match job.slots.get(slot) {
        Some(Slot::Number(number)) => *number,
        Some(slot) => unreachable!("a template names {slot:?}, which is no number"),
        None => job.when,
    }
}

//! Decides which numbers a kernel's code holds, and which its dispatches pass.

use itertools::Itertools;
use oneplan_layers::weight::gcd;

use crate::schedule::Job;
use crate::schedule::kernel::Slot;

/// The words of arguments in one dispatch.
pub const WORDS: usize = 64;

/// The slots that a kernel takes as arguments.
pub struct Arguments {
    list: Vec<Argument>,
    /// Whether a job's words are its differences from the job before. They repeat from layer to
    /// layer and so compress well, but adding them up is too slow for anything but loading.
    is_relative: bool,
}

/// A slot whose value is `least + step * word` in each job, which keeps the plan's words short.
struct Argument {
    slot: usize,
    least: u32,
    step: u32,
}

impl Arguments {
    pub fn new(is_relative: bool) -> Self {
        Self { list: Vec::new(), is_relative }
    }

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
        let step = values().map(|value| (value - least) as usize).fold(0, gcd) as u32;
        self.list.push(Argument { slot, least, step });
        format!("a{}", self.list.len() - 1)
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    /// The statements that open the kernel. Each job is one layer of workgroups.
    pub fn declarations(&self) -> String {
        let count = self.count();
        let declare = |(index, Argument { least, step, .. }): (usize, &Argument)| {
            let word = match self.is_relative {
                true => format!("running_sum(job + {index}, {count})"),
                false => format!("argument(job + {index})"),
            };
            format!("let a{index} = {word} * {step} + {least};")
        };
        let job = (count > 0).then(|| format!("let job = group.z * {count};"));
        job.into_iter().chain(self.list.iter().enumerate().map(declare)).collect()
    }

    /// Deals jobs out to as few dispatches as hold their words.
    pub fn deal<'j>(&self, jobs: &'j [Job]) -> Vec<(Vec<&'j Job>, Vec<u32>)> {
        let mut jobs = jobs.iter().collect_vec();
        if self.is_relative {
            jobs.sort_by_cached_key(|job| self.words(job));
        }
        let dispatch = |jobs: &[&'j Job]| {
            let mut words = jobs.iter().flat_map(|job| self.words(job)).collect_vec();
            for word in (self.count()..words.len()).rev().filter(|_| self.is_relative) {
                words[word] = words[word].wrapping_sub(words[word - self.count()]);
            }
            (jobs.to_vec(), words)
        };
        jobs.chunks(WORDS / self.count().max(1)).map(dispatch).collect()
    }

    fn words(&self, job: &Job) -> Vec<u32> {
        let word = |&Argument { slot, least, step }| (value(job, slot) - least) / step;
        self.list.iter().map(word).collect()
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

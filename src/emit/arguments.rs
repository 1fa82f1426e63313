//! Decides which of a job's arguments are literals in its kernel, and which its dispatch passes.

use std::collections::BTreeMap;

use itertools::Itertools;
use oneplan_format::MOST_ARGUMENTS;
use oneplan_layers::weight::gcd;

use crate::schedule::Job;
use crate::schedule::kernel::Argument;

/// The arguments that dispatches pass to one kernel.
pub struct Passed {
    words: Vec<Word>,
    /// The name and the WGSL of each argument that follows from a word.
    derived: BTreeMap<String, String>,
    /// Whether a job's words are its differences from the job before. They repeat from layer to
    /// layer and so compress well, but adding them up is too slow for anything but loading.
    is_relative: bool,
}

/// An argument whose value is `least + step * word` in each job, which keeps the plan's words short.
struct Word {
    argument: usize,
    name: String,
    least: u32,
    step: u32,
}

impl Passed {
    pub fn new(is_relative: bool) -> Self {
        Self { words: Vec::new(), derived: BTreeMap::new(), is_relative }
    }

    /// The WGSL for an argument: a literal if the jobs agree on it, and else a name. That takes a
    /// word only if the argument does not keep a fixed distance from an earlier one.
    pub fn spell(&mut self, argument: usize, jobs: &[&Job]) -> String {
        let values = || jobs.iter().map(|job| value(job, argument));
        if let Ok(value) = values().all_equal_value() {
            return format!("{value}u");
        }
        let path = jobs[0].key.argument_names.get(argument).map_or("when", String::as_str);
        let name = format!("job_{path}");
        let mut named = self.words.iter().map(|word| &word.name).chain(self.derived.keys());
        if named.contains(&name) {
            return name;
        }
        let derived = |earlier: &Word| {
            let distance = |job: &&Job| {
                i64::from(value(job, argument)) - i64::from(value(job, earlier.argument))
            };
            Some(match jobs.iter().map(distance).all_equal_value().ok()? {
                0 => earlier.name.clone(),
                distance @ 1.. => format!("{} + {distance}", earlier.name),
                distance => format!("{} - {}", earlier.name, -distance),
            })
        };
        if let Some(derived) = self.words.iter().find_map(derived) {
            self.derived.insert(name.clone(), derived);
        } else {
            let least = values().fold(u32::MAX, u32::min);
            let step = values().map(|value| (value - least) as usize).fold(0, gcd) as u32;
            self.words.push(Word { argument, name: name.clone(), least, step });
        }
        name
    }

    pub fn count(&self) -> usize {
        self.words.len()
    }

    /// The words that are left for jobs. A load's first word says which kernel it is for.
    pub fn room(&self) -> usize {
        MOST_ARGUMENTS - usize::from(self.is_relative)
    }

    /// The statements that open the kernel. Each job is one layer of workgroups.
    pub fn declarations(&self) -> String {
        let count = self.count();
        let declare = |(index, Word { name, least, step, .. }): (usize, &Word)| {
            let word = match self.is_relative {
                true => format!("summed_argument(job + {index}, {count})"),
                false => format!("argument(job + {index})"),
            };
            format!("let {name} = {word} * {step} + {least};")
        };
        let job = (count > 0).then(|| format!("let job = group.z * {count};"));
        let derived = self.derived.iter().map(|(name, value)| format!("let {name} = {value};"));
        job.into_iter().chain(self.words.iter().enumerate().map(declare)).chain(derived).join("\n")
    }

    /// Deals jobs out to as few dispatches as hold their words.
    pub fn deal<'j>(&self, jobs: &'j [Job]) -> Vec<(Vec<&'j Job>, Vec<u32>)> {
        let mut jobs = jobs.iter().collect_vec();
        if self.is_relative {
            jobs.sort_by_cached_key(|job| self.words_of(job));
        }
        let dispatch = |jobs: &[&'j Job]| {
            let mut words = jobs.iter().flat_map(|job| self.words_of(job)).collect_vec();
            for word in (self.count()..words.len()).rev().filter(|_| self.is_relative) {
                words[word] = words[word].wrapping_sub(words[word - self.count()]);
            }
            (jobs.to_vec(), words)
        };
        jobs.chunks(self.room() / self.count().max(1)).map(dispatch).collect()
    }

    fn words_of(&self, job: &Job) -> Vec<u32> {
        let word = |word: &Word| (value(job, word.argument) - word.least) / word.step;
        self.words.iter().map(word).collect()
    }
}

/// A job's `when` counts as the argument after its last.
fn value(job: &Job, argument: usize) -> u32 {
    match job.arguments.get(argument) {
        Some(Argument::Number(number)) => *number,
        Some(other) => unreachable!("a template names {other:?}, which is no number"),
        None => job.when,
    }
}

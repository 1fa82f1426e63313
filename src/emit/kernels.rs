//! One WGSL entry point for each shape of job.

use itertools::Itertools;
use oneplan_format::{Dispatch, Kernel};

use super::arguments::{Arguments, WORDS};
use super::compact::compact;
use super::validate::{Module, validate};
use super::wgsl::Templates;
use crate::error::{Error, Result};
use crate::schedule::{Job, KernelKey};

pub struct Kernels<'s> {
    templates: Templates,
    pages: usize,
    entries: Vec<Entry<'s>>,
}

struct Entry<'s> {
    name: String,
    shape: &'s KernelKey,
    is_load: bool,
    arguments: Arguments,
    code: String,
}

impl<'s> Kernels<'s> {
    pub fn new(dispatches: &[&'s [Job]], pages: usize) -> Result<Self> {
        let mut groups: Vec<Vec<&'s [Job]>> = Vec::new();
        for &jobs in dispatches {
            match groups.iter_mut().find(|group| group[0][0].shape == jobs[0].shape) {
                Some(group) => group.push(jobs),
                None => groups.push(vec![jobs]),
            }
        }
        let templates = Templates::new();
        let entry = |(index, group): (_, &Vec<_>)| Entry::new(index, group, &templates);
        let entries = groups.iter().enumerate().map(entry).try_collect()?;
        Ok(Self { templates, pages, entries })
    }

    pub fn module(&self) -> Result<Module> {
        let code = self.entries.iter().map(|entry| &entry.code).join("\n");
        validate(compact(&(self.templates.declarations(self.pages) + &code)))
    }

    pub fn entries(&self, file: usize) -> Vec<Kernel> {
        let kernel = |entry: &Entry| {
            let reads = self.pages + usize::from(!entry.is_load);
            Kernel { file, entry: entry.name.clone(), reads }
        };
        self.entries.iter().map(kernel).collect()
    }

    /// Runs jobs of one shape in as few dispatches as their arguments allow.
    pub fn dispatches(&self, jobs: &[Job], buffers: Vec<usize>) -> Vec<Dispatch> {
        let found = self.entries.iter().find_position(|entry| *entry.shape == jobs[0].shape);
        let (kernel, Entry { arguments, .. }) = found.expect("every shape has an entry point");
        let dispatch = |(jobs, words): (Vec<&Job>, _)| {
            let when =
                jobs.iter().try_fold(0, |when, job| (job.when != 0).then_some(when | job.when));
            Dispatch(kernel, buffers.clone(), words, Job::workgroups(&jobs), when)
        };
        arguments.deal(jobs).into_iter().map(dispatch).collect()
    }
}

impl<'s> Entry<'s> {
    fn new(index: usize, dispatches: &[&'s [Job]], templates: &Templates) -> Result<Self> {
        let jobs = dispatches.iter().copied().flatten().collect_vec();
        let Job { shape, slots, target, .. } = jobs[0];
        let template = shape["template"].as_str().expect("a kernel names its template");
        let name = format!("{template}{index}");
        // A dispatch is skipped only as a whole, so where its jobs differ they check for themselves.
        let is_mixed = dispatches.iter().any(|jobs| !jobs.iter().map(|job| job.when).all_equal());
        let text =
            templates.kernel(template, shape, is_mixed.then(|| format!("${}", slots.len())))?;

        let mut arguments = Arguments::new(target.is_some());
        let mut pieces = text.split('$');
        let mut code = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
            match piece[..piece.len() - rest.len()].parse() {
                Ok(slot) => code += &arguments.spell(slot, &jobs),
                Err(_) => code.push('$'),
            }
            code += rest;
        }
        if arguments.count() > WORDS {
            return Err(Error::refused(
                format!(
                    "one kernel needs {} arguments, and a plan passes {WORDS}",
                    arguments.count()
                ),
                "simplify the model's masks, or store its weights without a decoding subgraph",
            ));
        }
        let code = code.replace("$name", &name).replace("$arguments", &arguments.declarations());
        Ok(Self { name, shape, is_load: target.is_some(), arguments, code })
    }
}

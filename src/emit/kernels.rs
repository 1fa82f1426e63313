//! One WGSL function for each key that the jobs have. Each is an entry point, except that all
//! loads share one.

use itertools::Itertools;
use oneplan_format::{Dispatch, HEADER_WORDS, Kernel};

use super::arguments::Passed;
use super::templates::{Templates, indented};
use crate::error::{Code, Error, Result};
use crate::schedule::{BINDING_BYTES, HALF_SCALE, Job, KernelKey, Schedule};

/// A kernel may bind 8 storage buffers, and three of them are not weights.
const MOST_PAGES: usize = 5;
/// Holds the place of a kernel's opening statements, until its text shows what it needs.
const DECLARATIONS: &str = "$declarations";
const LOAD_ENTRY: &str = "load";

pub struct Kernels<'s> {
    /// The pages that every kernel binds, so that they can all share one module's declarations.
    pub pages: usize,
    /// The module, as a person would write it.
    pub code: String,
    /// The loads come first.
    functions: Vec<Function<'s>>,
}

struct Function<'s> {
    name: String,
    key: &'s KernelKey,
    is_load: bool,
    passed: Passed,
    code: String,
}

impl<'s> Kernels<'s> {
    pub fn new(schedule: &'s Schedule) -> Result<Self> {
        let calls = schedule.variants.iter().flat_map(|variant| &variant.dispatches);
        let mut alike: Vec<Vec<&'s [Job]>> = Vec::new();
        for jobs in schedule.weights.loads.iter().chain(calls) {
            match alike.iter_mut().find(|dispatches| dispatches[0][0].key == jobs[0].key) {
                Some(dispatches) => dispatches.push(jobs),
                None => alike.push(vec![jobs]),
            }
        }
        let pages = alike.iter().flatten().map(|jobs| jobs[0].pages.len()).fold(1, usize::max);
        if pages > MOST_PAGES {
            return Err(Error::refused(
                Code::TooLarge,
                format!(
                    "one layer's weights need {pages} bindings of 128 MiB, and a kernel has {MOST_PAGES}"
                ),
                "shrink them with `oneplan quantize`",
            ));
        }

        let templates = Templates::new();
        let function =
            |(index, dispatches): (_, &Vec<_>)| Function::new(index, dispatches, &templates);
        let functions: Vec<_> = alike.iter().enumerate().map(function).try_collect()?;
        let parameters = [
            ("pages".into(), pages.into()),
            ("page_units".into(), (BINDING_BYTES / 16).into()),
            ("header_words".into(), HEADER_WORDS.into()),
            ("half_scale".into(), HALF_SCALE.into()),
        ];
        let common = templates.fill("module", &parameters.into_iter().collect(), &[])?;
        let (loads, calls): (Vec<_>, Vec<_>) = functions.iter().partition(|it| it.is_load);
        let cases = [("cases".into(), loads.iter().map(|load| &*load.name).collect())];
        let entry =
            templates.fill("loads", &cases.into_iter().collect(), &[("name", LOAD_ENTRY)])?;
        let [loads, calls] = [loads, calls].map(|all| all.iter().map(|it| &it.code).join("\n\n"));
        let code = indented(&[common, loads, entry, calls].join("\n\n"));
        Ok(Self { pages, code, functions })
    }

    pub fn entries(&self, file: usize) -> Vec<Kernel> {
        let load = Kernel { file, entry: LOAD_ENTRY.into(), reads: self.pages };
        let call = |it: &Function| Kernel { file, entry: it.name.clone(), reads: self.pages + 1 };
        [load].into_iter().chain(self.functions.iter().filter(|it| !it.is_load).map(call)).collect()
    }

    /// Runs jobs of one key in as few dispatches as their arguments allow.
    pub fn dispatches(&self, jobs: &[Job], buffers: Vec<usize>) -> Vec<Dispatch> {
        let found = self.functions.iter().find_position(|function| *function.key == jobs[0].key);
        let (index, Function { passed, is_load, .. }) = found.expect("every key has a function");
        let kernel = self.functions[..=index].iter().filter(|function| !function.is_load).count();
        let dispatch = |(jobs, words): (Vec<&Job>, Vec<u32>)| Dispatch {
            kernel,
            buffers: buffers.clone(),
            arguments: is_load.then_some(index as u32).into_iter().chain(words).collect(),
            workgroups: Job::workgroups(&jobs),
            when: jobs.iter().try_fold(0, |when, job| (job.when != 0).then_some(when | job.when)),
        };
        passed.deal(jobs).into_iter().map(dispatch).collect()
    }
}

impl<'s> Function<'s> {
    fn new(index: usize, dispatches: &[&'s [Job]], templates: &Templates) -> Result<Self> {
        let jobs = dispatches.iter().copied().flatten().collect_vec();
        let Job { key, arguments, target, .. } = jobs[0];
        let name = format!("{}{index}", key.template);
        let mut opening = DECLARATIONS.to_owned();
        // A dispatch is skipped only as a whole, so where its jobs differ they check for themselves.
        if dispatches.iter().any(|jobs| !jobs.iter().map(|job| job.when).all_equal()) {
            let when = format!("${}", arguments.len());
            opening += &format!("\nif {when} > 0 && (header[3].w & {when}) == 0 {{ return; }}");
        }
        let common = [("name", &*name), ("arguments", &opening)];
        let text = templates.fill(&key.template, &key.parameters, &common)?;

        let mut passed = Passed::new(target.is_some());
        let code = with_arguments(&text, |argument| passed.spell(argument, &jobs));
        if passed.count() > passed.room() {
            return Err(Error::refused(
                Code::TooLarge,
                format!(
                    "one kernel needs {} arguments, and a plan passes {}",
                    passed.count(),
                    passed.room()
                ),
                "simplify the model's masks, or store its weights without a decoding subgraph",
            ));
        }
        let code = code.replace(DECLARATIONS, &passed.declarations());
        Ok(Self { name, key, is_load: target.is_some(), passed, code })
    }
}

/// Replaces each `$3` with the spelling of argument 3.
fn with_arguments(text: &str, mut spell: impl FnMut(usize) -> String) -> String {
    let mut pieces = text.split('$');
    let mut code = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        match piece[..piece.len() - rest.len()].parse() {
            Ok(argument) => code += &spell(argument),
            Err(_) => code.push('$'),
        }
        code += rest;
    }
    code
}

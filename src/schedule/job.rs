//! A kernel's description, split into the key that decides its code and the arguments that do not.
//!
//! Jobs of one key share a WGSL entry point, whatever layers they come from, and share a dispatch
//! if they are independent.

use oneplan_format::{Count, Operator};
use oneplan_layers::size::Size;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::capacity::{Capacity, count, formula};
use super::kernel::{Argument, Kernel};

#[derive(Clone, Debug, PartialEq)]
pub struct KernelKey {
    pub template: String,
    /// The kernel's fields, in which `$3` stands for argument 3 and `page0` for the first page.
    pub parameters: Map<String, Value>,
    /// The path of fields that leads to each argument.
    pub argument_names: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub key: KernelKey,
    pub arguments: Vec<Argument>,
    /// The fused group that it computes, unless it runs at load.
    pub group: Option<usize>,
    /// The buffers of weights that it reads.
    pub pages: Vec<usize>,
    /// The buffer of weights that it fills, if it runs at load.
    pub target: Option<usize>,
    pub grid: Grid,
    /// A bit for each input whose change calls for it. Without any it runs on every call.
    pub when: u32,
}

impl Job {
    pub fn new(kernel: &Kernel, grid: Grid) -> Self {
        #[derive(Deserialize)]
        struct Tagged {
            template: String,
            #[serde(flatten)]
            parameters: Map<String, Value>,
        }
        let tagged = serde_json::to_value(kernel).and_then(serde_json::from_value);
        let Tagged { template, mut parameters } = tagged.expect("a kernel has only named fields");
        let key = KernelKey { template, parameters: Map::new(), argument_names: Vec::new() };
        let (arguments, pages) = Default::default();
        let mut job = Self { key, arguments, group: None, pages, target: None, grid, when: 0 };
        parameters.iter_mut().for_each(|(name, value)| job.take_arguments(value, name));
        job.key.parameters = parameters;
        job
    }

    fn take_arguments(&mut self, value: &mut Value, path: &str) {
        match value {
            Value::Object(fields) if fields.contains_key("argument") => {
                let argument =
                    Argument::deserialize(&*value).expect("only an argument has this key");
                *value = self.take(argument, path);
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.take_arguments(field, &format!("{path}_{name}"));
                }
            }
            Value::Array(items) => {
                for (number, item) in (1..).zip(items) {
                    self.take_arguments(item, &format!("{path}_{number}"));
                }
            }
            _ => {}
        }
    }

    fn take(&mut self, argument: Argument, name: &str) -> Value {
        let Argument::Page(page) = argument else {
            self.key.argument_names.push(name.to_owned());
            self.arguments.push(argument);
            return format!("${}", self.arguments.len() - 1).into();
        };
        if !self.pages.contains(&page) {
            self.pages.push(page);
        }
        format!("page{}", self.pages.iter().take_while(|&&bound| bound != page).count()).into()
    }

    pub fn can_join(&self, other: &Self) -> bool {
        (&self.pages, self.target, &self.key) == (&other.pages, other.target, &other.key)
    }

    /// The scratch tensors that it reads.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Read { tensor, .. } => Some(*tensor),
            _ => None,
        })
    }

    /// The scratch tensors that it writes.
    pub fn writes(&self) -> impl Iterator<Item = usize> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Write(tensor) => Some(*tensor),
            _ => None,
        })
    }

    /// The workgroups of a dispatch: enough for its largest job, and a layer for each job.
    pub fn workgroups(jobs: &[&Self]) -> Vec<Count> {
        let grid = jobs.iter().map(|job| job.grid.clone()).reduce(Grid::covering);
        let grid = grid.expect("a dispatch has a job");
        let mut counts = vec![Count::Fixed(grid.across as u32), grid.down()];
        counts.extend((jobs.len() > 1).then_some(Count::Fixed(jobs.len() as u32)));
        counts
    }
}

/// The workgroups of a job: `across` by `runs * ceil(length / tile)`.
#[derive(Clone, Debug)]
pub struct Grid {
    across: usize,
    runs: Size,
    length: Size,
    tile: usize,
}

impl Grid {
    /// Covers each of `runs` runs of `length` rows with tiles of `tile` rows.
    pub fn new(across: usize, runs: Size, length: Size, tile: usize) -> Self {
        match length.fixed() {
            Some(length) => {
                let runs = &runs * &length.div_ceil(tile).into();
                Self { across, runs, length: Size::ONE, tile: 1 }
            }
            None => Self { across, runs, length, tile },
        }
    }

    pub fn over_rows(across: usize, rows: &Size, tile: usize) -> Self {
        Self::new(across, Size::ONE, rows.clone(), tile)
    }

    pub fn longest_axis(&self, capacity: &Capacity) -> usize {
        let rows = capacity.most(&(&self.runs * &self.length));
        let partial_tiles = capacity.most(&self.runs).saturating_mul(self.tile - 1);
        self.across.max(rows.saturating_add(partial_tiles) / self.tile)
    }

    /// The grids of jobs with one kernel differ only in their constant factors.
    fn covering(self, other: Self) -> Self {
        Self {
            across: self.across.max(other.across),
            runs: self.runs.max(other.runs),
            length: self.length.max(other.length),
            tile: self.tile,
        }
    }

    fn down(&self) -> Count {
        if self.tile == 1 {
            return count(&(&self.runs * &self.length));
        }
        let tile = Count::Fixed(self.tile as u32);
        let tiles = formula(count(&self.length), Operator::DivideRoundingUp, tile);
        match self.runs.fixed() {
            Some(1) => tiles,
            _ => formula(count(&self.runs), Operator::Multiply, tiles),
        }
    }
}

//! A kernel's description, split into the shape that decides its code and the numbers that do not.
//!
//! Jobs of one shape share a WGSL entry point, whatever layers they come from, and share a
//! dispatch if they are independent.

use oneplan_format::{Count, Operator};
use oneplan_layers::size::Size;
use serde::Deserialize;
use serde_json::Value;

use super::capacity::{Capacity, count, formula};
use super::kernel::{Kernel, Slot};

/// A serialised [`Kernel`] in which `$3` stands for slot 3 and `page0` for the first page.
pub type KernelKey = Value;

#[derive(Clone, Debug)]
pub struct Job {
    pub shape: KernelKey,
    pub slots: Vec<Slot>,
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
        let mut shape = serde_json::to_value(kernel).expect("a kernel has only named fields");
        let (slots, pages) = (Vec::new(), Vec::new());
        let mut job = Self { shape: Value::Null, slots, pages, target: None, grid, when: 0 };
        job.take_slots(&mut shape);
        Self { shape, ..job }
    }

    fn take_slots(&mut self, shape: &mut Value) {
        match shape {
            Value::Object(fields) if fields.contains_key("slot") => {
                *shape = self.take(Slot::deserialize(&*shape).expect("only a slot has this key"));
            }
            Value::Object(fields) => fields.values_mut().for_each(|field| self.take_slots(field)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.take_slots(item)),
            _ => {}
        }
    }

    fn take(&mut self, slot: Slot) -> Value {
        let Slot::Page(page) = slot else {
            self.slots.push(slot);
            return format!("${}", self.slots.len() - 1).into();
        };
        if !self.pages.contains(&page) {
            self.pages.push(page);
        }
        format!("page{}", self.pages.iter().take_while(|&&bound| bound != page).count()).into()
    }

    pub fn can_join(&self, other: &Self) -> bool {
        (&self.pages, self.target, &self.shape) == (&other.pages, other.target, &other.shape)
    }

    /// The scratch tensors that it reads.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Read { tensor, .. } => Some(*tensor),
            _ => None,
        })
    }

    /// The scratch tensors that it writes.
    pub fn writes(&self) -> impl Iterator<Item = usize> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Write(tensor) => Some(*tensor),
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

    /// The grids of jobs with one shape differ only in their constant factors.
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

//! Places each weight once, however many variants and layers ask for it.

use std::collections::HashMap;

use itertools::Itertools;
use oneplan_layers::weight::{Identity, Quantized, ViewAxis, Weight};
use oneplan_layers::{LayerId, Model};

use super::half;
use super::memory::{Aside, Pages, Staging, Upload};
use super::storage::{Storage, TALL_BLOCK};
use crate::schedule::job::Job;
use crate::schedule::kernel::{Argument, BlockRows, Codes, Factor, Format, Matrix, Packing};
use crate::schedule::options::Precision;

/// What a plan does at load.
#[derive(Debug)]
pub struct Packed {
    /// The sizes in bytes of the buffers that hold the weights, and of those that stage them.
    pub pages: Vec<usize>,
    pub staging: Vec<usize>,
    pub uploads: Vec<Upload>,
    /// The weights that no byte range of the model's files holds.
    pub side_file: Vec<u8>,
    pub aside: Vec<Aside>,
    /// Jobs that can share a dispatch are together.
    pub loads: Vec<Vec<Job>>,
}

/// A layer, and the place of a weight among its own.
type Name = (LayerId, usize);

pub struct Packer<'s> {
    precision: Precision,
    storage: &'s Storage,
    pub(super) pages: Pages,
    pub(super) staging: Staging,
    pub(super) loads: Vec<Vec<Job>>,
    named: HashMap<Name, Matrix>,
    tables: HashMap<Identity, Matrix>,
}

impl<'s> Packer<'s> {
    pub fn new(model: &Model, storage: &'s Storage, precision: Precision) -> Self {
        let (pages, loads, named, tables) = Default::default();
        Self { precision, storage, pages, staging: Staging::new(model), loads, named, tables }
    }

    pub fn finish(self) -> Packed {
        let Staging { pages, uploads, side_file, aside, .. } = self.staging;
        Packed {
            pages: self.pages.sizes,
            staging: pages.sizes,
            uploads,
            side_file,
            aside,
            loads: self.loads,
        }
    }

    /// Vectors of the given widths end to end. A missing one is zeros, as a new buffer is.
    pub fn vector(&mut self, name: Name, parts: &[(Option<&Weight>, usize)]) -> Matrix {
        self.once(name, |packer| {
            let row = |&(part, width): &(Option<&Weight>, _)| {
                (part.map(|part| part.reshaped(vec![1, width])), width)
            };
            packer.place(1, parts.iter().map(row).collect(), Packing::Float, Format::Float)
        })
    }

    /// Matrices side by side, for which [`Storage::can_join`] holds.
    pub fn matrix(&mut self, name: Name, parts: &[&Weight]) -> Matrix {
        self.once(name, |packer| packer.joined(parts))
    }

    pub fn table(&mut self, table: &Weight) -> Matrix {
        if !self.tables.contains_key(&table.identity()) {
            let matrix = self.joined(&[table]);
            self.tables.insert(table.identity(), matrix);
        }
        self.tables[&table.identity()].clone()
    }

    fn once(&mut self, name: Name, place: impl FnOnce(&mut Self) -> Matrix) -> Matrix {
        if !self.named.contains_key(&name) {
            let matrix = place(self);
            self.named.insert(name, matrix);
        }
        self.named[&name].clone()
    }

    fn joined(&mut self, parts: &[&Weight]) -> Matrix {
        let rows = parts[0].shape[0];
        if let Some(parts) = parts
            .iter()
            .map(|part| self.storage.quantized(part).cloned())
            .collect::<Option<Vec<_>>>()
        {
            return self.codes(&parts);
        }
        let (packing, format) = match parts.iter().all(|part| half::fits(part, self.precision)) {
            true => (Packing::Half, Format::Half),
            false => (Packing::Float, Format::Float),
        };
        let parts = parts.iter().map(|&part| (Some(part.clone()), part.shape[1])).collect();
        self.place(rows.next_multiple_of(4), parts, packing, format)
    }

    fn codes(&mut self, parts: &[Quantized]) -> Matrix {
        let Quantized { codes, range: [least, _], block: [height, width], .. } = &parts[0];
        let (rows, bits) = (codes.shape[0], parts[0].bits());
        let is_whole_quads = width.is_multiple_of(4) || *width >= codes.shape[1];
        let is_grouped = *height < TALL_BLOCK && is_whole_quads;
        let block_quads = if is_grouped { width.div_ceil(4) } else { 1 };
        let scale = self.factor(parts, is_grouped, |part| Some(&part.scale));
        let zero = self.factor(parts, is_grouped, |part| part.zero.as_ref());
        let least = Argument::Number(*least as u32);
        let block_rows = match height {
            _ if *height >= rows => BlockRows::All,
            _ if height.is_multiple_of(4) => BlockRows::Fours((height / 4).into()),
            _ => BlockRows::Ones((*height).into()),
        };
        let format =
            Format::Codes(Codes { bits, least, scale, zero, block_rows, block_quads }.into());
        let parts = parts.iter().map(|part| (Some(part.codes.clone()), part.codes.shape[1]));
        self.place(rows, parts.collect(), Packing::Codes { bits, least }, format)
    }

    /// The scales or zeros of a matrix: one number if they are all the same, and else a table with
    /// a quad for each block if `is_grouped`, or a float for each of its columns.
    fn factor(
        &mut self,
        parts: &[Quantized],
        is_grouped: bool,
        of: fn(&Quantized) -> Option<&Weight>,
    ) -> Factor {
        let values = parts.iter().flat_map(|part| of(part).map_or(vec![0.0], Weight::floats));
        if let Ok(bits) = values.map(f32::to_bits).all_equal_value() {
            return Factor::Same { bits: Argument::Number(bits) };
        }
        let expand = |part: &Quantized| {
            let &[rows, blocks] = &part.scale.shape[..] else {
                unreachable!("scales are a matrix")
            };
            let repeats = if is_grouped { 4 } else { part.block[1] };
            let axes = [
                ViewAxis { size: rows * blocks, stride: 1 },
                ViewAxis { size: repeats, stride: 0 },
            ];
            let expanded =
                of(part).map(|x| x.view(0, &axes).reshaped(vec![rows, blocks * repeats]));
            (expanded, if is_grouped { 4 * blocks } else { part.codes.shape[1] })
        };
        // The rows that pad the matrix to whole quads must find a finite factor too.
        let rows = parts[0].codes.shape[0].next_multiple_of(4).div_ceil(parts[0].block[0]);
        let table =
            self.place(rows, parts.iter().map(expand).collect(), Packing::Float, Format::Float);
        Factor::Table { table }
    }
}

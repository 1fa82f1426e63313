//! Lays the weights out for the kernels, and makes the jobs that put them there at load.

mod half;
mod load;
mod memory;
mod recipe;

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use oneplan_layers::weight::{Quantized, Recipe, ViewAxis, Weight};
use oneplan_layers::{LayerId, Model};

pub use self::half::{HALF_SCALE, rounded};
pub use self::load::Load;
use self::load::Packing;
use self::memory::{Pages, Staging};
pub use self::memory::{Upload, UploadSource};
use super::Precision;
use super::job::Job;
use super::kernel::{BlockRows, Codes, Factor, Format, Matrix, Slot};

/// A table with a scale for each column costs too much if its blocks have fewer rows than this.
const TALL_BLOCK: usize = 8;

/// What a plan does at load.
#[derive(Debug)]
pub struct Packed {
    /// The sizes in bytes of the buffers that hold the weights, and of those that stage them.
    pub pages: Vec<usize>,
    pub staging: Vec<usize>,
    pub uploads: Vec<Upload>,
    /// The weights that no byte range of the model's files holds.
    pub side_file: Vec<u8>,
    /// Jobs that can share a dispatch are together.
    pub loads: Vec<Vec<Job>>,
}

/// A layer, and which of its weights is meant.
type Name = (LayerId, &'static str);
/// A recipe's address and a shape, which tell a weight from others for as long as the model lives.
type Identity = (*const Recipe, Vec<usize>);

/// Places each weight once, however many variants and layers ask for it.
pub struct Packer {
    precision: Precision,
    pages: Pages,
    staging: Staging,
    loads: Vec<Vec<Job>>,
    named: HashMap<Name, Matrix>,
    tables: HashMap<Identity, Matrix>,
    quantized: HashMap<Identity, Option<Quantized>>,
}

impl Packer {
    pub fn new(model: &Model, precision: Precision) -> Self {
        let (pages, staging, loads) = (Pages::default(), Staging::new(model), Vec::new());
        let (named, tables, quantized) = Default::default();
        Self { precision, pages, staging, loads, named, tables, quantized }
    }

    pub fn finish(self) -> Packed {
        let Staging { pages, uploads, side_file, .. } = self.staging;
        Packed {
            pages: self.pages.sizes,
            staging: pages.sizes,
            uploads,
            side_file,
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

    /// Matrices side by side, for which [`Self::can_join`] holds.
    pub fn matrix(&mut self, name: Name, parts: &[&Weight]) -> Matrix {
        self.once(name, |packer| packer.joined(parts))
    }

    pub fn table(&mut self, table: &Weight) -> Matrix {
        if !self.tables.contains_key(&identity(table)) {
            let matrix = self.joined(&[table]);
            self.tables.insert(identity(table), matrix);
        }
        self.tables[&identity(table)].clone()
    }

    /// Whether matrices of one height can be laid out as one.
    pub fn can_join(&mut self, parts: &[&Weight]) -> bool {
        let formats = parts
            .iter()
            .map(|part| self.quantized(part).map(|q| (code_bits(&q), q.range[0], q.block[0])));
        let has_tall_blocks =
            |format: Option<(_, _, usize)>| format.is_none_or(|f| f.2 >= TALL_BLOCK);
        formats.collect_vec().into_iter().all_equal_value().is_ok_and(has_tall_blocks)
            && parts.iter().all(|part| part.shape[1].is_multiple_of(8))
    }

    fn once(&mut self, name: Name, place: impl FnOnce(&mut Self) -> Matrix) -> Matrix {
        if !self.named.contains_key(&name) {
            let matrix = place(self);
            self.named.insert(name, matrix);
        }
        self.named[&name].clone()
    }

    fn quantized(&mut self, weight: &Weight) -> Option<Quantized> {
        self.quantized.entry(identity(weight)).or_insert_with(|| weight.quantized()).clone()
    }

    fn joined(&mut self, parts: &[&Weight]) -> Matrix {
        let rows = parts[0].shape[0];
        if let Some(parts) =
            parts.iter().map(|part| self.quantized(part)).collect::<Option<Vec<_>>>()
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
        let (rows, bits) = (codes.shape[0], code_bits(&parts[0]));
        let is_whole_quads = width.is_multiple_of(4) || *width >= codes.shape[1];
        let is_grouped = *height < TALL_BLOCK && is_whole_quads;
        let block_quads = if is_grouped { width.div_ceil(4) } else { 1 };
        let scale = self.factor(parts, is_grouped, |part| Some(&part.scale));
        let zero = self.factor(parts, is_grouped, |part| part.zero.as_ref());
        let least = Slot::Number(*least as u32);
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
            return Factor::Same { bits: Slot::Number(bits) };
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

fn identity(weight: &Weight) -> Identity {
    (Arc::as_ptr(&weight.recipe), weight.shape.clone())
}

fn code_bits(quantized: &Quantized) -> usize {
    if quantized.range[1] - quantized.range[0] < 16 { 4 } else { 8 }
}

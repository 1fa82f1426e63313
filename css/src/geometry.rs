//! The elements, rules and fonts of a bank.
//!
//! Each head is one or more *strips*: elements that latch their rows as axis settings. Inside a
//! strip, the font of each tile sets some boxes. Strips are wide because starting a transition
//! costs Chromium time and memory for every typed property of the page. Tiles are small because
//! a font costs it time for every pair of an axis and a setting.

use std::ops::Range;

use itertools::Itertools;

use crate::font::{Library, letter};
use crate::latch::latches;
use crate::relay::{anchored, chain, relayed};
use crate::tile::{Tile, cell_tag};
use crate::{Expr, Result};

/// The cells in a tile, where a row or a channel is short enough.
const CELLS: usize = 192;
/// The channels in a strip of values.
const STRIP: usize = 32;

/// How a bank is read. A number is that of its heads, which are equal runs of channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BankUse {
    /// As the keys of an attention.
    Keys(usize),
    /// As its values, or for a mean.
    Values(usize),
    /// One row at a time.
    Rows,
}

impl BankUse {
    pub(crate) fn heads(self) -> usize {
        match self {
            Self::Keys(heads) | Self::Values(heads) => heads,
            Self::Rows => 1,
        }
    }
}

/// What some banks have in common.
#[derive(Clone)]
pub struct Geometry {
    class: String,
    pub usage: BankUse,
    pub rows: usize,
    /// The channels of a head.
    pub size: usize,
    /// The channels of a strip.
    strip: usize,
    /// The rows that a font sees at once.
    tile_rows: usize,
    /// The channels of a strip that each font sees, and its declarations.
    fonts: Vec<(Range<usize>, String)>,
    /// What a sum of 1 stands for.
    pub unit: f32,
}

fn runs(all: Range<usize>, run: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(run).map(move |start| start..all.end.min(start + run))
}

impl Geometry {
    pub fn new(
        class: String,
        usage: BankUse,
        rows: usize,
        size: usize,
        fonts: &mut Library,
    ) -> Result<Self> {
        let (strip, tile_rows, tile_channels) = match usage {
            BankUse::Keys(_) => (size, (CELLS / size).clamp(1, rows), size),
            BankUse::Values(_) => (size.min(STRIP), rows, (CELLS / rows).max(1)),
            BankUse::Rows => (size, 1, size),
        };
        let mut geometry =
            Self { class, usage, rows, size, strip, tile_rows, fonts: Vec::new(), unit: 0.0 };
        for channels in runs(0..strip, tile_channels) {
            let tile = Tile { rows: tile_rows, channels: channels.clone() };
            let (layout, sums, unit) =
                if matches!(usage, BankUse::Keys(_)) { tile.dots() } else { tile.mixes() }?;
            geometry.fonts.push((channels, fonts.add(layout, &[sums])?.declarations()));
            geometry.unit = unit;
        }
        Ok(geometry)
    }

    pub fn css(&self) -> String {
        let class = &self.class;
        let tags = |row: usize| {
            let tag = |at| format!("--tag{at}:\"{}\"", cell_tag(row % self.tile_rows, at));
            (0..self.strip).map(tag).join(";")
        };
        let mut css = latches(class, self.rows, tags);
        for (at, (_, font)) in self.fonts.iter().enumerate() {
            css += &format!(".{class}f{at}{{{font}}}\n");
        }
        for rows in runs(0..self.rows, self.tile_rows) {
            let first = rows.start;
            let cells = rows.map(|row| format!("var(--{class}-{row},\"none\" 0)")).join(",");
            let settings = format!("{{font-variation-settings:var(--inputs),{cells}}}");
            css += &match self.usage {
                BankUse::Rows => {
                    format!("@container style(--recalled:{first}){{.{class}r0{settings}}}\n")
                }
                _ => format!(".{class}r{first}{settings}\n"),
            };
        }
        css
    }

    fn strips(&self, head: usize) -> impl Iterator<Item = Range<usize>> {
        runs(head * self.size..(head + 1) * self.size, self.strip)
    }

    /// The rules that give each strip of a bank its part of a row.
    pub fn puts(&self, bank: usize, cells: &[Expr]) -> String {
        let put = |strip: Range<usize>| {
            let (first, own) = (strip.start, cells[strip].iter().enumerate());
            let settings = own.map(|(at, cell)| format!("var(--tag{at}) {cell}")).join(",");
            format!("#m{bank}s{first}{{--put:{settings}}}\n")
        };
        (0..self.usage.heads()).flat_map(|head| self.strips(head)).map(put).collect()
    }

    pub fn html(&self, bank: usize) -> String {
        let strip = |head: usize, strip: Range<usize>| {
            let (class, first) = (&self.class, strip.start);
            let tiles = match self.usage {
                BankUse::Keys(_) => self.dots(head),
                BankUse::Values(_) => {
                    let keys = (0..self.rows).map(|row| key(head, row));
                    chain(keys, "class=weights", &self.mixes(strip))
                }
                BankUse::Rows => self.mixes(strip),
            };
            format!(
                "<div class=\"latch {class}\" id=m{bank}s{first}><div class=strip>{tiles}</div></div>"
            )
        };
        let head = |head: usize| {
            let strips = self.strips(head).map(|own| strip(head, own)).join("");
            format!("<div id=m{bank}-{head}>{strips}</div>\n")
        };
        (0..self.usage.heads()).map(head).collect()
    }

    /// A run of boxes in one of the fonts, with further classes.
    fn run(&self, font: usize, classes: &str, anchors: impl Iterator<Item = String>) -> String {
        let boxes = anchors.enumerate().map(|(at, name)| anchored(&name, letter(at))).join("");
        format!("<div class=\"run {}f{font} {classes}\">{boxes}</div>", self.class)
    }

    fn dots(&self, head: usize) -> String {
        let tile = |rows: Range<usize>| {
            let (first, keys) = (rows.start, rows.map(|row| key(head, row)));
            let run = self.run(0, &format!("{}r{first}", self.class), keys);
            format!("<div class=keys style=--first:{first}>{run}</div>")
        };
        runs(0..self.rows, self.tile_rows).map(tile).collect()
    }

    fn mixes(&self, strip: Range<usize>) -> String {
        let tile = |(font, (channels, _)): (usize, &(Range<usize>, String))| {
            let channels = channels.clone().map(|at| strip.start + at);
            self.run(font, "", channels.filter(|channel| strip.contains(channel)).map(relayed))
        };
        let tiles = self.fonts.iter().enumerate().map(tile).join("");
        format!("<div class={}r0>{tiles}</div>", self.class)
    }
}

/// The anchor of a query's dot product with a key.
fn key(head: usize, row: usize) -> String {
    format!("k{head}-{row}")
}

//! Sums of products, as sets of fonts.
//!
//! The *bus* is a list of boxes, each with one letter for each *segment*. A unit has a font for
//! each segment that it uses, so a box is as wide as the sum of the segments' partial sums.
//!
//! No width can overflow. An axis clamps its strength to 0..1, each glyph's constant covers all
//! that its deltas can take away, and a unit's em is chosen so that the most that they can add
//! stays within [`FULL`].

use std::ops::Range;

use itertools::Itertools;

use crate::font::{self, Axis, Glyph, Variable, ramp};
use crate::{Result, at_most};

/// The widest that a box gets, in pixels. Chromium clamps an advance at 32,768 device pixels.
pub const FULL: usize = 4096;
/// The most boxes on the bus, and so the widest result of one step.
pub const MOST_OUTPUTS: usize = 4000;
const MOST_SEGMENTS: usize = 32;
/// The most font units that [`FULL`] can be, at the largest em that OpenType allows.
const MOST_UNITS: usize = FULL / font::SIZE * 16384;
/// The inputs of one font. Its list of regions grows with the square of this.
const AXES: usize = 256;
/// A letter of the blank font that is [`FULL`] wide.
pub const GAUGE: char = '\u{E001}';

/// The weights behind one output: each code times the scale.
#[derive(Clone, Debug)]
pub struct Column {
    pub codes: Vec<i16>,
    pub scale: f32,
}

impl Column {
    /// Rounds finite weights to 12 bits, or to fewer where their sum would not fit a box.
    pub fn rounded(weights: &[f32]) -> Self {
        let largest = weights.iter().fold(f32::MIN_POSITIVE, |most, x| most.max(x.abs()));
        let total: f32 = weights.iter().map(|x| x.abs()).sum();
        let scale = (largest / 2047.0).max(total / (MOST_UNITS / 2) as f32);
        Self { codes: weights.iter().map(|x| (x / scale).round() as i16).collect(), scale }
    }

    /// Keeps weights that are already small multiples of a scale.
    pub fn exact(weights: &[f32], scale: f32) -> Option<Self> {
        let code = |weight: &f32| {
            let (ratio, code) = (weight / scale, (weight / scale).round());
            (code.abs() < 256.0 && (ratio - code).abs() < 1e-3).then_some(code as i16)
        };
        Some(Self { codes: weights.iter().map(code).collect::<Option<_>>()?, scale })
    }

    /// Rounds finite entries, of which a box only ever holds one, to 16 bits.
    pub fn entries(entries: &[f32]) -> Self {
        let scale = entries.iter().fold(1e-30, |most: f32, x| most.max(x.abs())) / 32767.0;
        Self { codes: entries.iter().map(|x| (x / scale).round() as i16).collect(), scale }
    }
}

/// How to read a result: it is `(the box's width in pixels - zero) * scale`.
#[derive(Clone, Copy)]
pub struct Reading {
    pub zero: f32,
    pub scale: f32,
}

pub struct Unit {
    pub fonts: Vec<Vec<u8>>,
    /// Font units to the pixel.
    density: f32,
}

impl Unit {
    /// `widest` bounds the sum over the fonts of any box's advances, in font units.
    fn new(widest: usize, fonts: impl ExactSizeIterator<Item = Variable>) -> Result<Self> {
        at_most(MOST_SEGMENTS, fonts.len(), "fonts for one sum")?;
        at_most(MOST_UNITS, widest, "font units for one sum")?;
        let em = (widest * font::SIZE).div_ceil(FULL).max(16);
        let fonts = fonts.map(|font| font.bytes(em)).try_collect()?;
        Ok(Self { fonts, density: em as f32 / font::SIZE as f32 })
    }

    /// Takes a reading in font units.
    fn reading(&self, zero: f32, scale: f32) -> Reading {
        Reading { zero: zero / self.density, scale: scale * self.density }
    }
}

/// A box's letter for a segment, from the two private planes.
pub fn letter(segment: usize, output: usize) -> char {
    char::from_u32((0xF0000 + segment * 4096 + output) as u32).expect("the limits keep it in range")
}

/// The axis that takes an element of a step's vector.
pub fn input_tag(index: usize) -> String {
    format!("{}{:03X}", char::from(b'X' + (index >> 12) as u8), index & 0xFFF)
}

/// The axis that takes an element of a bank's row.
pub fn cell_tag(row: usize, channel: usize) -> String {
    format!("{row:02X}{channel:02X}")
}

fn signed(tag: String) -> Axis {
    Axis { tag, range: [-1, 1] }
}

fn runs(length: usize, run: usize) -> impl ExactSizeIterator<Item = (usize, Range<usize>)> + Clone {
    (0..length).step_by(run).map(move |start| start..length.min(start + run)).enumerate()
}

fn magnitudes(codes: &[i16]) -> impl Iterator<Item = usize> {
    codes.iter().map(|code| code.unsigned_abs().into())
}

/// The last font of every list: it has the gauge, and gives all other letters no width.
pub fn blank(segments: usize, outputs: usize) -> Result<Vec<u8>> {
    let letters = (0..segments).cartesian_product(0..outputs).map(|(s, output)| letter(s, output));
    let glyph = |letters, constant| Glyph { letters, constant, deltas: Vec::new() };
    let glyphs = vec![glyph(letters.chain([font::PROBE]).collect(), 0), glyph(vec![GAUGE], FULL)];
    Variable { axes: Vec::new(), regions: Vec::new(), glyphs }.bytes(font::SIZE)
}

/// A fixed matrix times inputs from -1 to 1.
pub fn product(columns: &[Column]) -> Result<(Unit, Vec<Reading>)> {
    let font = |(segment, inputs): (usize, Range<usize>)| {
        let glyph = |(output, column): (usize, &Column)| {
            let deltas = column.codes[inputs.clone()].to_vec();
            let constant =
                deltas.iter().map(|&delta| usize::from(delta.min(0).unsigned_abs())).sum();
            Glyph { letters: vec![letter(segment, output)], constant, deltas }
        };
        Variable {
            axes: inputs.clone().map(input_tag).map(signed).collect(),
            regions: (0..inputs.len()).map(|axis| vec![ramp(axis)]).collect(),
            glyphs: columns.iter().enumerate().map(glyph).collect(),
        }
    };
    let span = |column: &Column| magnitudes(&column.codes).sum::<usize>();
    let widest = columns.iter().map(span).fold(0, usize::max);
    let unit = Unit::new(widest, runs(columns[0].codes.len(), AXES).map(font))?;
    // An input of x has the strength (x + 1) / 2.
    let reading = |column| unit.reading(span(column) as f32 / 2.0, column.scale * 2.0);
    let readings = columns.iter().map(reading).collect();
    Ok((unit, readings))
}

/// The base in which a table's entry is named: inputs 0 and 1 are its digits, each plus 1.
pub const DIGITS: usize = 256;

/// One entry of each column. Each entry has a region that is off for all other digits.
pub fn table(columns: &[Column]) -> Result<(Unit, Vec<Reading>)> {
    const RANGE: usize = 2 * DIGITS;
    let entries = columns[0].codes.len();
    at_most(DIGITS * DIGITS, entries, "entries in a table")?;
    let largest = |codes: &[i16]| magnitudes(codes).fold(0, usize::max);
    let tent = |axis, digit: usize| (axis, [0, 1, 2].map(|at| (digit + at) as f32 / RANGE as f32));
    let segments = runs(entries, 16384);
    let font = |(segment, entries): (usize, Range<usize>)| {
        let glyph = |(output, column): (usize, &Column)| Glyph {
            letters: vec![letter(segment, output)],
            constant: largest(&column.codes),
            deltas: column.codes[entries.clone()].to_vec(),
        };
        let region = |entry| vec![tent(0, entry / DIGITS), tent(1, entry % DIGITS)];
        Variable {
            axes: [0, 1].map(|axis| Axis { tag: input_tag(axis), range: [0, RANGE as i32] }).into(),
            regions: entries.clone().map(region).collect(),
            glyphs: columns.iter().enumerate().map(glyph).collect(),
        }
    };
    let count = segments.len();
    let widest = columns.iter().map(|column| largest(&column.codes)).fold(0, usize::max);
    let unit = Unit::new(widest * (count + 1), segments.map(font))?;
    let reading =
        |column: &Column| unit.reading((largest(&column.codes) * count) as f32, column.scale);
    let readings = columns.iter().map(reading).collect();
    Ok((unit, readings))
}

/// How banks lie on the bus: each *group* of boxes works on `chunk` channels of all `rows`.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub rows: usize,
    pub chunk: usize,
}

impl Geometry {
    /// What a product of two axes, both at full strength, adds to an advance.
    const PRODUCT: i16 = 4096;

    /// The boxes of a group.
    pub fn group(self) -> usize {
        self.rows.max(self.chunk)
    }

    fn tiles(self) -> impl ExactSizeIterator<Item = (usize, Range<usize>)> + Clone {
        runs(self.rows, AXES / self.chunk)
    }

    /// A font over some rows, whose axes are their cells and then `inputs`. Its regions are each
    /// cell times its `partner` input, each input, and each cell if `lone_cells`.
    fn tile(
        self,
        rows: &Range<usize>,
        inputs: Vec<Axis>,
        partner: impl Fn(usize) -> usize,
        lone_cells: bool,
    ) -> Variable {
        let cells = rows.clone().cartesian_product(0..self.chunk);
        let mut axes: Vec<_> = cells.map(|(row, channel)| signed(cell_tag(row, channel))).collect();
        let cells = axes.len();
        axes.extend(inputs);
        let pairs = (0..cells).map(|cell| vec![ramp(cell), ramp(cells + partner(cell))]);
        let lone = (cells..axes.len()).chain(0..if lone_cells { cells } else { 0 });
        let regions = pairs.chain(lone.map(|axis| vec![ramp(axis)])).collect();
        Variable { axes, regions, glyphs: Vec::new() }
    }

    fn letters(self, segment: usize, place: usize, groups: usize) -> Vec<char> {
        (0..groups).map(|group| letter(segment, group * self.group() + place)).collect()
    }

    /// For each row, the dot product of its cells with inputs from -1 to 1.
    pub fn dots(self, groups: usize) -> Result<Unit> {
        let (chunk, a) = (self.chunk, Self::PRODUCT);
        let font = |(segment, rows): (usize, Range<usize>)| {
            let inputs = (0..chunk).map(input_tag).map(signed).collect();
            // With strengths u and v, the product of the two settings is 4uv - 2u - 2v + 1.
            let glyph = |(nth, row)| {
                let own = |delta| {
                    (0..rows.len() * chunk).map(move |cell| delta * i16::from(cell / chunk == nth))
                };
                let deltas = own(4 * a).chain(vec![-2 * a; chunk]).chain(own(-2 * a)).collect();
                Glyph {
                    letters: self.letters(segment, row, groups),
                    constant: self.dot_span(),
                    deltas,
                }
            };
            let glyphs = rows.clone().enumerate().map(glyph).collect();
            Variable { glyphs, ..self.tile(&rows, inputs, |cell| cell % chunk, true) }
        };
        Unit::new(self.dot_span(), self.tiles().map(font))
    }

    fn dot_span(self) -> usize {
        2 * Self::PRODUCT as usize * self.chunk
    }

    pub fn dot_reading(self) -> Reading {
        Reading { zero: FULL as f32 / 2.0, scale: (2 * self.chunk) as f32 / FULL as f32 }
    }

    /// For each channel, the sum of its cells under weights that add up to 1 at most.
    pub fn mixes(self, groups: usize) -> Result<Unit> {
        let (chunk, a) = (self.chunk, Self::PRODUCT);
        let font = |(segment, rows): (usize, Range<usize>)| {
            let weight = |row| Axis { tag: input_tag(row), range: [0, 1] };
            // A weight w times a setting of strength v is 2wv - w.
            let glyph = |channel| {
                let own =
                    (0..rows.len() * chunk).map(|cell| 2 * a * i16::from(cell % chunk == channel));
                let deltas = own.chain(vec![-a; rows.len()]).collect();
                Glyph {
                    letters: self.letters(segment, channel, groups),
                    constant: 2 * a as usize,
                    deltas,
                }
            };
            let glyphs = (0..chunk).map(glyph).collect();
            let inputs = rows.clone().map(weight).collect();
            Variable { glyphs, ..self.tile(&rows, inputs, |cell| cell / chunk, false) }
        };
        Unit::new(2 * a as usize * (self.tiles().len() + 1), self.tiles().map(font))
    }

    pub fn mix_reading(self) -> Reading {
        let tiles = self.tiles().len() as f32;
        let constant = FULL as f32 / (tiles + 1.0);
        Reading { zero: constant * tiles, scale: 2.0 / constant }
    }
}

//! Variable fonts whose glyphs are as wide as sums of products.
//!
//! Advances vary through GPOS, where the shaper neither rounds them to font units, as it does for
//! HVAR, nor works the regions out again for each glyph. The list of regions grows with the square
//! of the axes, so sums of one layout share a font, as *pages* that each have a feature.

use std::iter::repeat_n;

use itertools::Itertools;
use rayon::prelude::*;
use write_fonts::tables::{
    fvar::{AxisInstanceArrays, Fvar, VariationAxisRecord},
    gdef::Gdef,
    gpos::{Gpos, ValueRecord},
    layout::{LookupList, VariationIndex},
    variations::{
        ItemVariationData, ItemVariationStore, RegionAxisCoordinates, VariationRegion,
        VariationRegionList,
    },
};
use write_fonts::types::{F2Dot14, Fixed, NameId};

use super::{PROBE, PROBE_EMS, adjustments, features, start, tag};
use crate::{Expr, Result, at_most};

/// A sum of `x`, from -1 to 1, is `1 + x` times this many ems wide. An em is at most 128 device
/// pixels, and Chromium clamps an advance at 32,768.
pub const UNIT: usize = 125;
/// The letter of a sum that is always 0.
pub const GAUGE: char = '\u{E001}';
/// The axis that carries constants, at a strength of one half.
const HALF: &str = "HALF";
/// The glyph of the first sum. The missing glyph, the probe and the gauge come before it.
const FIRST: usize = 3;
/// The private letters of the basic plane that are left for sums. Every font has them all.
const BASIC_LETTERS: usize = 6398;
/// Chromium rejects a font that unpacks to more than 128 MiB.
const MOST_BYTES: usize = 120 << 20;
const MOST_PAGES: usize = 256;

/// The letter of a page's sum.
pub fn letter(sum: usize) -> char {
    let code = sum.checked_sub(BASIC_LETTERS).map_or(0xE002 + sum, |rest| 0xF0000 + rest);
    char::from_u32(code as u32).expect("glyphs run out before private letters do")
}

/// The tag of the axis that takes an element of a vector.
pub fn input(index: usize) -> String {
    format!("{}{:03X}", char::from(b'X' + (index >> 12) as u8), index & 0xFFF)
}

/// The value of `font-variation-settings` that gives a vector to the input axes.
pub fn settings(inputs: impl IntoIterator<Item = Expr>) -> String {
    let inputs = inputs.into_iter().enumerate();
    let axes = inputs.map(|(at, x)| format!("\"{}\" {}", input(at), x.calc()));
    axes.chain([format!("\"{HALF}\" 0")]).join(",")
}

/// A setting that CSS makes. Its strength rises from 0 to 1 over the range, and is 0 if unset.
#[derive(PartialEq)]
pub struct Axis {
    pub tag: String,
    pub range: [i32; 2],
}

impl Axis {
    /// A setting of `x` has the strength `(x + 1) / 2`.
    pub fn signed(tag: String) -> Self {
        Self { tag, range: [-1, 1] }
    }
}

/// An axis, and the strengths at which its factor of a region starts, peaks and ends.
type Tent = (usize, [f32; 3]);

/// A factor that is the axis's strength itself.
pub fn ramp(axis: usize) -> Tent {
    (axis, [0.0, 1.0, 1.0])
}

/// Each delta times its region's strength, plus a constant, in font units.
pub struct Sum {
    pub deltas: Vec<i16>,
    /// Twice the constant.
    pub halves: i64,
}

/// What the pages of a font have in common.
#[derive(PartialEq)]
pub struct DesignSpace {
    axes: Vec<Axis>,
    /// A region's strength is the product of its factors.
    regions: Vec<Vec<Tent>>,
    em: usize,
}

impl DesignSpace {
    /// No width can overflow if `reach` bounds the size of every sum.
    pub fn new(mut axes: Vec<Axis>, mut regions: Vec<Vec<Tent>>, reach: f32) -> Result<Self> {
        /// Covers the rounding of settings to 14 bits.
        const MARGIN: f32 = 1.01;
        let em = ((reach * MARGIN / UNIT as f32).ceil() as usize).next_power_of_two().max(16);
        at_most(16384, em, "font units to the em")?;
        regions.push(vec![ramp(axes.len())]);
        axes.push(Axis::signed(HALF.into()));
        Ok(Self { axes, regions, em })
    }

    /// The sum that reads as 1.
    pub fn unit(&self) -> f32 {
        (UNIT * self.em) as f32
    }

    /// Only the columns that need two bytes get them. A large constant takes several.
    fn page(&self, sums: &[Sum]) -> ItemVariationData {
        const WORD: i64 = i16::MAX as i64;
        let halves = |sum: &Sum| sum.halves + (2 * UNIT * self.em) as i64;
        let parts = sums.iter().map(|sum| halves(sum).abs() / WORD + 1).fold(1, i64::max);
        let mut is_wide = vec![false; sums.first().map_or(0, |sum| sum.deltas.len())];
        for sum in sums {
            let columns = is_wide.iter_mut().zip(&sum.deltas);
            columns.for_each(|(is_wide, &delta)| *is_wide |= i8::try_from(delta).is_err());
        }
        let (wide, narrow): (Vec<_>, Vec<_>) = (0..is_wide.len()).partition(|&at| is_wide[at]);
        let mut bytes = Vec::new();
        for sum in sums {
            let constant = (0..parts).map(|part| (halves(sum) + part).div_euclid(parts) as i16);
            let words = constant.chain(wide.iter().map(|&at| sum.deltas[at]));
            bytes.extend(words.flat_map(i16::to_be_bytes));
            bytes.extend(narrow.iter().map(|&at| sum.deltas[at] as u8));
        }
        let words = repeat_n(self.regions.len() - 1, parts as usize).chain(wide).collect_vec();
        let regions = words.iter().chain(&narrow).map(|&region| region as u16).collect();
        ItemVariationData::new(sums.len() as u16, words.len() as u16, regions, bytes)
    }

    fn region_list(&self) -> VariationRegionList {
        let region = |tents: &Vec<Tent>| {
            let mut axes = vec![RegionAxisCoordinates::default(); self.axes.len()];
            for &(axis, tent) in tents {
                let [start, peak, end] = tent.map(F2Dot14::from_f32);
                axes[axis] = RegionAxisCoordinates::new(start, peak, end);
            }
            VariationRegion::new(axes)
        };
        VariationRegionList::new(self.axes.len() as u16, self.regions.iter().map(region).collect())
    }

    fn bytes_with<'a>(&self, pages: impl Iterator<Item = &'a ItemVariationData>) -> usize {
        6 * self.axes.len() * self.regions.len()
            + pages.map(|page| page.delta_sets.len()).sum::<usize>()
    }
}

struct Font {
    space: DesignSpace,
    pages: Vec<ItemVariationData>,
}

impl Font {
    fn bytes(self) -> Result<Vec<u8>> {
        let Self { space, mut pages } = self;
        let sums = pages.iter().map(|page| page.item_count.into()).fold(BASIC_LETTERS, usize::max);
        let letters = [PROBE, GAUGE].into_iter().chain((0..sums).map(letter)).zip(1..=u16::MAX);
        let mut tables = start(space.em as u16, &vec![0; FIRST + sums], letters.collect())?;
        let axes = space.axes.iter().map(|axis| {
            let [least, most] = axis.range.map(Fixed::from_i32);
            VariationAxisRecord::new(tag(&axis.tag), least, least, most, 0, NameId::new(256))
        });
        tables.add_table(&Fvar::new(AxisInstanceArrays::new(axes.collect(), Vec::new())))?;

        // The probe and the gauge are a last page, under a feature that is always on.
        let mut offered = (0..pages.len()).map(|page| (feature(page), FIRST)).collect_vec();
        let probe = -2 * ((UNIT - PROBE_EMS) * space.em) as i64;
        pages.push(space.page(&[probe, 0].map(|halves| Sum { deltas: Vec::new(), halves })));
        offered.push(("dist".into(), 1));
        let lookup = |(page, (_, first)): (usize, &(String, usize))| {
            let index = |sum| VariationIndex::new(page as u16, sum);
            let varied = |sum| ValueRecord::new().with_x_advance_device(index(sum));
            adjustments(*first as u16, (0..pages[page].item_count).map(varied))
        };
        let lookups = LookupList::new(offered.iter().enumerate().map(lookup).collect());
        let offered = offered.into_iter().zip(0..).map(|((name, _), page)| (name, vec![page]));
        let (scripts, features) = features(offered.collect());
        tables.add_table(&Gpos::new(scripts, features, lookups))?;

        let pages = pages.into_iter().map(Some).collect();
        let store = ItemVariationStore::new(space.region_list(), pages);
        tables.add_table(&Gdef { item_var_store: store.into(), ..Gdef::default() })?;
        Ok(tables.build())
    }
}

fn feature(page: usize) -> String {
    format!("P{page:03}")
}

fn family(font: usize) -> String {
    format!("u{font}")
}

/// Some pages of a font.
#[derive(Clone)]
pub struct Face {
    font: usize,
    pages: std::ops::Range<usize>,
}

impl Face {
    /// The declarations that set text in one of the pages.
    pub fn page(&self, page: &Expr) -> String {
        let switch =
            |(nth, own)| format!("\"{}\" {}", feature(own), page.clone().equals(nth).calc());
        let features = self.pages.clone().enumerate().map(switch).join(",");
        format!("font-family:{};font-feature-settings:{features}", family(self.font))
    }

    /// The declarations that set text in the only page.
    pub fn declarations(&self) -> String {
        self.page(&0.into())
    }
}

/// A machine's fonts. The first has no pages, and sets whatever no step is using.
pub struct Library(Vec<Font>);

impl Library {
    pub fn new() -> Result<Self> {
        let space = DesignSpace::new(Vec::new(), Vec::new(), 0.0)?;
        Ok(Self(vec![Font { space, pages: Vec::new() }]))
    }

    pub fn add(&mut self, space: DesignSpace, pages: &[Vec<Sum>]) -> Result<Face> {
        let sums = pages.iter().map(Vec::len).fold(0, usize::max);
        at_most(usize::from(u16::MAX) - FIRST, sums, "glyphs")?;
        at_most(MOST_PAGES, pages.len(), "pages in one font")?;
        let pages = pages.iter().map(|sums| space.page(sums)).collect_vec();
        at_most(MOST_BYTES, space.bytes_with(pages.iter()), "bytes in one font")?;
        let has_room = |font: &Font| {
            font.space == space
                && font.pages.len() + pages.len() <= MOST_PAGES
                && space.bytes_with(font.pages.iter().chain(&pages)) <= MOST_BYTES
        };
        let font = self.0.iter().position(has_room).unwrap_or_else(|| {
            self.0.push(Font { space, pages: Vec::new() });
            self.0.len() - 1
        });
        let all = &mut self.0[font].pages;
        let first = all.len();
        all.extend(pages);
        Ok(Face { font, pages: first..all.len() })
    }

    /// Each font's family and bytes.
    pub fn build(self) -> Result<Vec<(String, Vec<u8>)>> {
        self.0
            .into_par_iter()
            .enumerate()
            .map(|(at, font)| Ok((family(at), font.bytes()?)))
            .collect()
    }
}

//! Writes fonts with no outlines, whose glyphs are only as wide as some number.

use std::iter::repeat_n;

use write_fonts::tables::{
    cmap::Cmap,
    fvar::{AxisInstanceArrays, Fvar, VariationAxisRecord},
    gdef::Gdef,
    gpos::{Gpos, PositionLookup, SinglePos, ValueRecord},
    head::Head,
    hhea::Hhea,
    hmtx::{Hmtx, LongMetric},
    layout::{
        Feature, FeatureList, FeatureRecord, LangSys, Lookup, LookupFlag, LookupList, Script,
        ScriptList, ScriptRecord, VariationIndex,
    },
    maxp::Maxp,
    name::{Name, NameRecord},
    os2::Os2,
    post::Post,
    variations::{
        ItemVariationData, ItemVariationStore, RegionAxisCoordinates, VariationRegion,
        VariationRegionList,
    },
};
use write_fonts::types::{F2Dot14, Fixed, GlyphId, GlyphId16, NameId, Tag};
use write_fonts::{BuilderError, FontBuilder};

use crate::{Error, Result};

/// The font size of all arithmetic, in pixels.
pub const SIZE: usize = 32;
/// Every font draws this letter [`PROBE_EMS`] wide, which shows that it has loaded and works.
pub const PROBE: char = '\u{E000}';
pub const PROBE_EMS: usize = 8;
/// An axis that is always at 1, and so carries constants.
pub const ONE: &str = "ONE0";

/// Starts a font with an advance for each glyph, and a glyph for each letter.
pub fn start(em: u16, advances: &[u16], letters: Vec<(char, u16)>) -> Result<FontBuilder<'static>> {
    let count = advances.len() as u16;
    let letters = letters.into_iter().map(|(letter, glyph)| (letter, GlyphId::from(glyph)));
    let metrics = advances.iter().map(|&advance| LongMetric::new(advance, 0));
    let name = |id| NameRecord::new(3, 1, 0x409, NameId::new(id), "oneplan".to_owned().into());
    let mut tables = FontBuilder::new();
    tables.add_table(&Head { units_per_em: em, ..Head::default() })?;
    tables.add_table(&Hhea { number_of_h_metrics: count, ..Hhea::default() })?;
    tables.add_table(&Hmtx::new(metrics.collect(), Vec::new()))?;
    tables.add_table(&Maxp::new(count))?;
    tables.add_table(
        &Cmap::from_mappings(letters).map_err(|error| Error::Font(error.to_string()))?,
    )?;
    tables.add_table(&Name::new([1, 2, 4, 6, 256].map(name).into()))?;
    tables.add_table(&Os2::default())?;
    tables.add_table(&Post::new_v2(repeat_n(".notdef", advances.len())))?;
    tables.add_raw(Tag::new(b"loca"), vec![0; 2 * (advances.len() + 1)]);
    // Browsers reject a table of no bytes.
    tables.add_raw(Tag::new(b"glyf"), vec![0; 4]);
    Ok(tables)
}

impl From<BuilderError> for Error {
    fn from(error: BuilderError) -> Self {
        Self::Font(error.to_string())
    }
}

fn tag(text: &str) -> Tag {
    text.parse().expect("tags are four letters")
}

/// Offers features, each a tag and its lookups, to every script.
pub fn features(mut features: Vec<(String, Vec<u16>)>) -> (ScriptList, FeatureList) {
    features.sort();
    let script = Script::new(Some(LangSys::new((0..features.len() as u16).collect())), Vec::new());
    let record =
        |(name, lookups): (String, _)| FeatureRecord::new(tag(&name), Feature::new(None, lookups));
    let features = FeatureList::new(features.into_iter().map(record).collect());
    (ScriptList::new(vec![ScriptRecord::new(tag("DFLT"), script)]), features)
}

/// Adjusts each glyph from `first` on by its record.
pub fn adjustments(first: u16, records: impl Iterator<Item = ValueRecord>) -> PositionLookup {
    /// Keeps a subtable within reach of its 16-bit offsets.
    const RUN: usize = 4096;
    let records: Vec<_> = (first..=u16::MAX).map(GlyphId16::new).zip(records).collect();
    let subtable = |run: &[(GlyphId16, ValueRecord)]| {
        let (glyphs, records): (Vec<_>, _) = run.iter().cloned().unzip();
        SinglePos::format_2(glyphs.into(), records)
    };
    PositionLookup::Single(Lookup::new(
        LookupFlag::empty(),
        records.chunks(RUN).map(subtable).collect(),
    ))
}

/// A setting that CSS makes. Its strength rises from 0 to 1 over the range.
pub struct Axis {
    pub tag: String,
    pub range: [i32; 2],
}

/// The strengths at which one axis's factor of a region starts, peaks and ends.
pub type Tent = (usize, [f32; 3]);

/// A factor that is the axis's strength itself.
pub fn ramp(axis: usize) -> Tent {
    (axis, [0.0, 1.0, 1.0])
}

/// Its advance is `constant` plus each delta times its region's strength.
pub struct Glyph {
    pub letters: Vec<char>,
    pub constant: usize,
    pub deltas: Vec<i16>,
}

/// A variable font. Advances vary through GPOS, where the shaper neither rounds them to font units,
/// as it does for HVAR, nor works the regions out again for each glyph.
pub struct Variable {
    pub axes: Vec<Axis>,
    /// A region's strength is the product of its factors.
    pub regions: Vec<Vec<Tent>>,
    pub glyphs: Vec<Glyph>,
}

impl Variable {
    /// Writes the font, with `em` units to the em.
    pub fn bytes(mut self, em: usize) -> Result<Vec<u8>> {
        if !self.glyphs.iter().any(|glyph| glyph.letters.contains(&PROBE)) {
            let deltas = vec![0; self.regions.len()];
            self.glyphs.push(Glyph { letters: vec![PROBE], constant: PROBE_EMS * em, deltas });
        }
        self.regions.push(vec![ramp(self.axes.len())]);
        self.axes.push(Axis { tag: ONE.into(), range: [0, 1] });

        let letters = (self.glyphs.iter().zip(1..))
            .flat_map(|(glyph, id)| glyph.letters.iter().map(move |&letter| (letter, id)));
        let mut tables = start(em as u16, &vec![0; self.glyphs.len() + 1], letters.collect())?;
        let axes = self.axes.iter().map(|axis| {
            let [least, most] = axis.range.map(Fixed::from_i32);
            VariationAxisRecord::new(tag(&axis.tag), least, least, most, 0, NameId::new(256))
        });
        tables.add_table(&Fvar::new(AxisInstanceArrays::new(axes.collect(), Vec::new())))?;
        let store = ItemVariationStore::new(self.region_list(), vec![Some(self.deltas())]);
        tables.add_table(&Gdef { item_var_store: store.into(), ..Gdef::default() })?;
        let varied = |row| ValueRecord::new().with_x_advance_device(VariationIndex::new(0, row));
        let lookup = adjustments(1, (0..self.glyphs.len() as u16).map(varied));
        let (scripts, features) = features(vec![("dist".into(), vec![0])]);
        tables.add_table(&Gpos::new(scripts, features, LookupList::new(vec![lookup])))?;
        Ok(tables.build())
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

    /// A delta has 16 bits at most, so a constant is spread over several, all on the last region.
    fn deltas(&self) -> ItemVariationData {
        const WORD: usize = i16::MAX as usize;
        let parts =
            self.glyphs.iter().map(|glyph| glyph.constant.div_ceil(WORD)).fold(1, usize::max);
        let narrow = (self.glyphs.iter().flat_map(|glyph| &glyph.deltas))
            .all(|&delta| i8::try_from(delta).is_ok());
        let mut bytes = Vec::new();
        for glyph in &self.glyphs {
            let part = |part: usize| glyph.constant.saturating_sub(part * WORD).min(WORD) as i16;
            bytes.extend((0..parts).map(part).flat_map(i16::to_be_bytes));
            if narrow {
                bytes.extend(glyph.deltas.iter().map(|&delta| delta as u8));
            } else {
                bytes.extend(glyph.deltas.iter().flat_map(|delta| delta.to_be_bytes()));
            }
        }
        let last = self.regions.len() as u16 - 1;
        let regions: Vec<_> = repeat_n(last, parts).chain(0..last).collect();
        let words = if narrow { parts } else { regions.len() };
        ItemVariationData::new(self.glyphs.len() as u16, words as u16, regions, bytes)
    }
}

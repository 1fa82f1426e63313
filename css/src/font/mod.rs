//! Writes fonts with no outlines, whose glyphs are only as wide as some number.

mod sums;
mod woff;

use write_fonts::tables::{
    cmap::Cmap,
    gpos::{ExtensionPosFormat1, ExtensionSubtable, PositionLookup, SinglePos, ValueRecord},
    head::Head,
    hhea::Hhea,
    hmtx::{Hmtx, LongMetric},
    layout::{
        Feature, FeatureList, FeatureRecord, LangSys, Lookup, LookupFlag, Script, ScriptList,
        ScriptRecord,
    },
    maxp::Maxp,
    name::{Name, NameRecord},
    os2::Os2,
    post::Post,
};
use write_fonts::types::{GlyphId, GlyphId16, NameId, Tag, Version16Dot16};
use write_fonts::{BuilderError, FontBuilder};

pub use self::sums::{
    Axis, DesignSpace, Face, GAUGE, Library, Sum, UNIT, input, letter, ramp, settings,
};
pub use self::woff::compressed;
use crate::{Error, Result};

/// Every font draws this letter [`PROBE_EMS`] wide, which shows that it has loaded and works.
pub const PROBE: char = '\u{E000}';
pub const PROBE_EMS: usize = 4;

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
    tables.add_table(&Post { version: Version16Dot16::VERSION_3_0, ..Post::default() })?;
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
        let single = SinglePos::format_2(glyphs.into(), records);
        ExtensionSubtable::Single(ExtensionPosFormat1::new(1, single))
    };
    let subtables = records.chunks(RUN).map(subtable).collect();
    PositionLookup::Extension(Lookup::new(LookupFlag::empty(), subtables))
}

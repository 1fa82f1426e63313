//! A font that tokenizes: its ligatures are the merges of a byte-pair encoding, so each token is
//! one glyph. Features then make the text as wide as the number of tokens, or as a digit of one.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use write_fonts::tables::gpos::{Gpos, PositionLookup, ValueRecord};
use write_fonts::tables::gsub::{
    Gsub, Ligature, LigatureSet, LigatureSubstFormat1, SubstitutionLookup,
};
use write_fonts::tables::layout::{
    ChainedSequenceContext, CoverageTable, Lookup, LookupFlag, LookupList, RangeRecord,
    SequenceLookupRecord,
};
use write_fonts::types::GlyphId16;

use crate::font::{self, PROBE, PROBE_EMS, adjustments, features};
use crate::{Result, at_most, text};

/// The base of the two digits in which a token is measured.
pub const DIGITS: usize = 256;
/// The font units that stand for 1.
pub const UNIT: usize = 16;
pub const EM: u16 = 64;
/// The glyph of token 0. The missing glyph and the probe come before it.
const FIRST: u16 = 2;
const CONTRACTIONS: [&str; 7] = ["'s", "'t", "'m", "'d", "'re", "'ve", "'ll"];

/// A byte-pair encoding that splits text into words as GPT-2's does.
pub struct Vocabulary {
    /// The bytes of each token.
    pub tokens: Vec<Vec<u8>>,
    /// In the order that they apply: the left token, the right one, and the one that they make.
    pub merges: Vec<[usize; 3]>,
    /// Texts that become a token by some other rule. A prompt may not hold them.
    pub reserved: Vec<String>,
}

/// The feature that measures a digit of the token in some place: 0 is the high digit.
pub fn digit_feature(digit: usize, place: usize) -> String {
    format!("{}{place:03}", ["H", "L"][digit])
}

pub const COUNT_FEATURE: &str = "NUMB";

impl Vocabulary {
    /// The pattern of the prompts that the font splits exactly. It does not mark the ends of words,
    /// but leaves out the merges that would cross one. That is the same thing except in runs of
    /// spaces, and where an apostrophe only looks like the start of a contraction.
    pub(crate) fn pattern(&self) -> String {
        let missing = (b' '..=b'~').filter(|&byte| !self.tokens.contains(&vec![byte]));
        let missing = missing.map(|byte| char::from(byte).to_string());
        let banned = missing.chain(self.reserved.iter().cloned()).chain(["  ".into()]);
        let banned = banned.map(|text| text::regex(&text)).join("|");
        let contraction = format!(
            "(?<=[A-Za-z0-9])(?={})(?='(?:.|re|ve|ll)(?![A-Za-z]))",
            CONTRACTIONS.join("|")
        );
        format!("(?:(?!{banned})(?:(?!'[stmdrvl])|{contraction})[ -~])+")
    }

    /// The font, for prompts of up to `places` tokens.
    pub(crate) fn font(&self, places: usize) -> Result<Vec<u8>> {
        at_most(usize::from(u16::MAX - FIRST), self.tokens.len(), "tokens")?;
        let letters =
            self.tokens.iter().zip(FIRST..).filter_map(|(token, glyph)| match token[..] {
                [byte @ b' '..=b'~'] => Some((char::from(byte), glyph)),
                _ => None,
            });
        let letters = letters.unique_by(|letter| letter.0).chain([(PROBE, 1)]);
        let mut advances = vec![0; usize::from(FIRST) + self.tokens.len()];
        advances[1] = EM * PROBE_EMS as u16;
        let mut tables = font::start(EM, &advances, letters.collect())?;
        tables.add_table(&self.substitutions())?;
        tables.add_table(&self.measures(places))?;
        Ok(tables.build())
    }

    /// A lookup runs once from left to right, so a merge goes in the first one where it follows
    /// all that must come first: what makes its parts, and what competes for them.
    fn substitutions(&self) -> Gsub {
        let mut rounds: Vec<BTreeMap<usize, Vec<Ligature>>> = Vec::new();
        let [mut made, mut as_left, mut as_right]: [HashMap<usize, usize>; 3] = Default::default();
        for &[left, right, whole] in
            self.merges.iter().filter(|merge| is_one_word(&self.tokens[merge[2]]))
        {
            let limits =
                [made.get(&left), made.get(&right), as_left.get(&right), as_right.get(&left)];
            let round = limits.into_iter().flatten().copied().fold(0, usize::max);
            for (earliest, token) in
                [(&mut made, whole), (&mut as_left, left), (&mut as_right, right)]
            {
                let earliest = earliest.entry(token).or_default();
                *earliest = (round + 1).max(*earliest);
            }
            rounds.resize_with(rounds.len().max(round + 1), BTreeMap::new);
            rounds[round]
                .entry(left)
                .or_default()
                .push(Ligature::new(glyph(whole), vec![glyph(right)]));
        }
        let lookup = |round: BTreeMap<usize, Vec<Ligature>>| {
            let firsts = round.keys().copied().map(glyph).collect();
            let table = LigatureSubstFormat1::new(
                firsts,
                round.into_values().map(LigatureSet::new).collect(),
            );
            SubstitutionLookup::Ligature(Lookup::new(LookupFlag::empty(), vec![table.into()]))
        };
        let (scripts, features) =
            features(vec![("rlig".into(), (0..rounds.len() as u16).collect())]);
        Gsub::new(scripts, features, LookupList::new(rounds.into_iter().map(lookup).collect()))
    }

    fn measures(&self, places: usize) -> Gpos {
        let count = self.tokens.len();
        let widths = |width: fn(usize) -> usize| {
            let record = |token| ValueRecord::new().with_x_advance((width(token) * UNIT) as i16);
            adjustments(FIRST, (0..count).map(record))
        };
        let mut lookups =
            vec![widths(|token| token / DIGITS), widths(|token| token % DIGITS), widths(|_| 1)];
        let mut offered = vec![(COUNT_FEATURE.into(), vec![2])];
        let any = CoverageTable::format_2(vec![RangeRecord::new(glyph(0), glyph(count - 1), 0)]);
        let after = |tokens, actions| {
            ChainedSequenceContext::format_3(
                vec![any.clone(); tokens],
                vec![any.clone()],
                Vec::new(),
                actions,
            )
        };
        for (place, digit) in (0..places).cartesian_product(0..2) {
            offered.push((digit_feature(digit, place), vec![lookups.len() as u16]));
            // The first rule that fits wins, so later tokens are left alone.
            let rules = vec![
                after(place + 1, Vec::new()),
                after(place, vec![SequenceLookupRecord::new(0, digit as u16)]),
            ];
            lookups.push(PositionLookup::ChainContextual(
                Lookup::new(LookupFlag::empty(), rules).into_concrete(),
            ));
        }
        let (scripts, features) = features(offered);
        Gpos::new(scripts, features, LookupList::new(lookups))
    }
}

fn glyph(token: usize) -> GlyphId16 {
    GlyphId16::new(FIRST + token as u16)
}

/// Whether the token is printable ASCII that can lie within one word.
fn is_one_word(token: &[u8]) -> bool {
    let rest = token.strip_prefix(b" ").unwrap_or(token);
    let classes = [u8::is_ascii_alphabetic, u8::is_ascii_digit, u8::is_ascii_punctuation];
    classes.iter().any(|class| rest.iter().all(class))
        || CONTRACTIONS.iter().any(|contraction| contraction.as_bytes().starts_with(token))
}

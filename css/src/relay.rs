//! Reads widths back within one layout.
//!
//! A *chain* is a nest of size containers. Each link takes its width and height from two anchors,
//! and the next link reads them in container units.

use itertools::Itertools;

use crate::font::{UNIT, letter};
use crate::step::{Bound, LATE};
use crate::{Expr, Machine, Result, at_most};

/// The HTML parser nests 512 elements. The relay needs one for every two numbers.
pub const MOST_RELAYED: usize = 900;

/// The chain between the halves of a step.
pub struct Relay {
    /// The most sums of a plain font that are worth relaying.
    narrow: usize,
    /// The numbers that it carries.
    length: usize,
    /// The parts of the machine that give it anchors.
    sources: String,
}

/// The anchor from which the relay takes one of its numbers.
pub fn relayed(number: usize) -> String {
    format!("a{number}")
}

/// A box that is an anchor.
pub fn anchored(name: &str, letter: char) -> String {
    format!("<a style=anchor-name:--{name}>{letter}</a>")
}

/// A chain that brings the widths of some anchors, and then of the gauge, to an innermost element.
pub fn chain(anchors: impl Iterator<Item = String>, innermost: &str, inside: &str) -> String {
    let numbered = anchors.enumerate().map(|(at, anchor)| (at.to_string(), anchor));
    let numbers = numbered.chain([("gauge".into(), "gauge".into())]).collect_vec();
    let (mut html, mut readings) = (String::new(), String::new());
    for pair in numbers.chunks(2) {
        html += &format!("<div class=link style=\"{}", std::mem::take(&mut readings));
        for ((name, anchor), (side, unit)) in pair.iter().zip([("width", "cqw"), ("height", "cqh")])
        {
            // An idle link must not have the size that it has before anchors are known. If it
            // does, Chromium restyles the whole rest of the chain for each link.
            html +=
                &format!("{side}:anchor-size(--{anchor} width,anchor-size(--gauge width,0px));");
            readings += &format!("--r{name}:calc(100{unit}/1rem - {UNIT});");
        }
        html += "\">";
    }
    let close = "</div>".repeat(numbers.chunks(2).len());
    format!("{html}<div {innermost} style=\"{readings}\">{inside}</div>{close}\n")
}

impl Relay {
    pub fn new(narrow: usize) -> Self {
        Self { narrow: narrow.min(MOST_RELAYED), length: 0, sources: String::new() }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// Adds a part that sleeps unless a step wakes it.
    pub fn add_source(&mut self, id: &str, inside: &str, is_first: bool) {
        let at = if is_first { 0 } else { self.sources.len() };
        self.sources.insert_str(at, &format!("<div class=asleep id={id}>{inside}</div>\n"));
    }

    /// All sources, and then the chain with the late half inside it.
    pub fn html(mut self, late: &str) -> String {
        let sums = (0..self.narrow).map(|at| anchored(&relayed(at), letter(at))).join("");
        self.add_source("near", &format!("<div class=run>{sums}</div>"), false);
        self.sources + &chain((0..self.length).map(relayed), "id=late", late)
    }
}

impl Machine {
    /// The first sums that a chain brings to the current scope, times a size.
    pub(crate) fn chained(&mut self, count: usize, size: Expr) -> Vec<Expr> {
        let factor = self.pin(size / (Expr::var("rgauge") + UNIT));
        let sum = |at| (Expr::var(format_args!("r{at}")) - Expr::var("rgauge")) * factor.clone();
        (0..count).map(sum).collect()
    }

    /// Ends the early half. Returns the first sums of the source that is awake, times a size.
    pub(crate) fn relayed(&mut self, count: usize, size: Expr) -> Result<Vec<Expr>> {
        at_most(MOST_RELAYED, count, "numbers in its relay")?;
        assert!(!self.is_late(), "a step has one relay");
        self.relay.length = self.relay.length.max(count);
        self.step().scope = LATE.into();
        Ok(self.chained(count, size))
    }

    /// The first sums of some font, times the bound, by the relay if it is free and else by the bus.
    pub(crate) fn sums(
        &mut self,
        font: [String; 2],
        count: usize,
        bound: &Bound,
    ) -> Result<Vec<Expr>> {
        if self.is_late() || count > self.relay.narrow {
            return Ok(self.over_bus(font, count, bound));
        }
        font.iter().for_each(|declarations| self.step().declare("#near", declarations));
        self.step().wake("#near");
        self.relayed(count, bound.size.clone())
    }
}

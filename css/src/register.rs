//! Boxes whose widths a later step reads through view timelines.
//!
//! The browser skips a register in the steps that do not write it, so its boxes keep their widths.
//! Each has a header: a box of known width, which cancels the zoom; the exponent of its contents;
//! and a stamp, which proves that they come from the expected step.

use std::fmt::Display;

use itertools::Itertools;

use crate::font::{GAUGE, UNIT, letter};
use crate::step::{Bound, Fault};
use crate::{Expr, Machine};

/// The whole numbers to a rem. Each is at least a device pixel.
pub const WHOLES: usize = 64;
/// A slot is this many times as wide as a sum, for precision.
const SLOT_UNITS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Numbers from `calc()`.
    Slots,
    /// Sums from fonts, from this one on.
    Bus(usize),
    /// Something else.
    Custom,
}

struct Register {
    kind: Kind,
    size: usize,
    /// Its boxes, the one of known width included.
    html: String,
    writes: usize,
    /// The last step that reads it.
    busy_until: usize,
}

pub struct Registers {
    all: Vec<Register>,
    /// The sums in one register of the bus.
    block: usize,
}

/// The width of a box, in the units of another.
fn ratio(name: impl Display, unit: impl Display) -> Expr {
    Expr::var(format_args!("p{name}")) / Expr::var(format_args!("p{unit}"))
}

/// The width of a box as a whole number, given a box that is one [`UNIT`] wide.
pub fn whole(name: impl Display, unit: impl Display) -> Expr {
    (ratio(name, unit) * (UNIT * WHOLES)).through("round")
}

/// A box that is some number of rems wide.
pub fn slot(name: impl Display, rems: Expr) -> String {
    format!("<i style=\"view-timeline-name:--t{name};width:{}\"></i>", rems.length("rem"))
}

impl Registers {
    pub fn new(block: usize) -> Self {
        Self { all: Vec::new(), block }
    }

    fn add(&mut self, kind: Kind, size: usize, html: impl FnOnce(usize) -> String) -> usize {
        let id = self.all.len();
        self.all.push(Register { kind, size, html: html(id), writes: 0, busy_until: 0 });
        id
    }

    /// A register with one box, which `html` makes from its name.
    pub fn custom(&mut self, html: impl FnOnce(String) -> String) -> usize {
        let unit = |id| slot(format_args!("{id}-unit"), UNIT.into());
        self.add(Kind::Custom, 1, |id| unit(id) + &html(format!("{id}-0")))
    }

    fn slots(&mut self, size: usize, free_from: usize) -> usize {
        let is_free = |register: &Register| {
            (register.kind, register.size) == (Kind::Slots, size)
                && register.busy_until <= free_from
        };
        self.all.iter().position(is_free).unwrap_or_else(|| {
            self.add(Kind::Slots, size, |id| {
                let rems = |at| (Expr::var(format_args!("s{at}")) + 1) * (SLOT_UNITS * UNIT);
                let slots = (0..size).map(|at| slot(format_args!("{id}-{at}"), rems(at)));
                slots.chain([slot(format_args!("{id}-unit"), UNIT.into())]).collect()
            })
        })
    }

    fn block(&mut self, first: usize) -> usize {
        let size = self.block;
        self.all.iter().position(|register| register.kind == Kind::Bus(first)).unwrap_or_else(
            || {
                self.add(Kind::Bus(first), size, |id| {
                    let sums = (0..size).map(|at| (at.to_string(), letter(first + at)));
                    let boxes = sums.chain([("unit".into(), GAUGE)]).map(|(name, letter)| {
                        format!("<a style=view-timeline-name:--t{id}-{name}>{letter}</a>")
                    });
                    format!("<div class=run>{}</div>", boxes.collect::<String>())
                })
            },
        )
    }

    /// The names of all boxes. Those that change least come first.
    pub fn boxes(&self) -> Vec<String> {
        let registers = self.all.iter().enumerate().sorted_by_key(|(_, register)| register.writes);
        let names = |(id, register): (usize, &Register)| {
            let header = ["unit", "stamp", "exponent"].map(String::from);
            let names = (0..register.size).map(|at| at.to_string()).chain(header);
            names.map(move |name| format!("{id}-{name}"))
        };
        registers.flat_map(names).collect()
    }

    pub fn html(&self) -> String {
        let register = |(id, register): (usize, &Register)| {
            let header = ["stamp", "exponent"]
                .map(|name| slot(format_args!("{id}-{name}"), Expr::var(name) / WHOLES));
            let (header, boxes) = (header.concat(), &register.html);
            format!("<div class=\"bench asleep\" id=g{id}>{header}{boxes}</div>\n")
        };
        self.all.iter().enumerate().map(register).collect()
    }
}

impl Machine {
    /// Has an earlier step write a register and the current one read it. Returns the bound's size.
    pub(crate) fn hand_over(&mut self, id: usize, from: usize, bound: &Bound) -> Expr {
        // Small enough to survive the rounding of a font's size.
        let stamp = (Expr::row() + from * 7).modulo(997) + 1;
        let (writer, selector) = (&mut self.steps[from], format!("#g{id}"));
        writer.wake(&selector);
        writer.set(&selector, "stamp", stamp.calc());
        writer.set(&selector, "exponent", bound.exponent.calc());

        let now = self.now();
        let register = &mut self.registers.all[id];
        (register.writes, register.busy_until) = (register.writes + 1, now);
        let header = |name| whole(format_args!("{id}-{name}"), format_args!("{id}-unit"));
        self.step().raise(Fault::LostRegister, header("stamp").equals(stamp).negated());
        Bound::of_exponent(header("exponent"), self.step()).size
    }

    /// Brings numbers from an earlier step to the current one.
    pub(crate) fn carry(&mut self, from: usize, elements: Vec<Expr>, bound: &Bound) -> Vec<Expr> {
        let (id, count) = (self.registers.slots(elements.len(), from), elements.len());
        for (at, x) in elements.into_iter().enumerate() {
            let share = x / bound.size.clone();
            self.steps[from].set(format_args!("#g{id}"), format_args!("s{at}"), share.calc());
        }
        let size = self.hand_over(id, from, bound);
        (0..count).map(|at| (content(id, at) / SLOT_UNITS - 1) * size.clone()).collect()
    }

    /// Ends the step with the bus set in some font. Returns its first sums, times the bound.
    pub(crate) fn over_bus(&mut self, font: [String; 2], count: usize, bound: &Bound) -> Vec<Expr> {
        let (from, mut sums) = (self.now(), Vec::new());
        font.iter().for_each(|declarations| self.step().declare("#bus", declarations));
        self.tick();
        for first in (0..count).step_by(self.registers.block) {
            let id = self.registers.block(first);
            let size = self.hand_over(id, from, bound);
            sums.extend((0..self.registers.block).map(|at| (content(id, at) - 1) * size.clone()));
        }
        sums.truncate(count);
        sums
    }
}

fn content(id: usize, at: usize) -> Expr {
    ratio(format_args!("{id}-{at}"), format_args!("{id}-unit"))
}

//! A clocked machine, built one step at a time.
//!
//! A step is one layout of the page, and has two halves. The early half may give sums to fonts
//! and have the *relay* bring them to the late half. That half sets the boxes of *registers*,
//! either to numbers or to more sums. View timelines then read all those boxes at once, the step's
//! own number among them, and that begins the next step.

use crate::bank::Contents;
use crate::font::Library;
use crate::register::Registers;
use crate::relay::Relay;
use crate::step::{Bound, LATE, Step, magnitudes};
use crate::{Expr, Result, at_most};

pub const MOST_ROWS: usize = 128;

/// A vector that belongs to one row of one pass.
#[derive(Clone, Copy, Debug)]
pub struct Value(usize);

/// A vector, as one step can spell it.
struct Held {
    step: usize,
    elements: Vec<Expr>,
}

pub struct Machine {
    /// Step 0 waits for the start, and the last step holds the answer.
    pub(crate) steps: Vec<Step>,
    pub(crate) fonts: Library,
    pub(crate) relay: Relay,
    pub(crate) registers: Registers,
    pub(crate) banks: Vec<Contents>,
    /// Rules that hold in every step.
    pub(crate) css: String,
    pub(crate) pass_start: usize,
    values: Vec<Held>,
}

impl Machine {
    /// A machine whose passes have `rows` rows at most. It is fastest on vectors of the usual `width`.
    pub fn new(rows: usize, width: usize) -> Result<Self> {
        at_most(MOST_ROWS, rows, "rows")?;
        Ok(Self {
            steps: vec![Step::new(), Step::new()],
            fonts: Library::new()?,
            relay: Relay::new(width),
            registers: Registers::new(width),
            banks: Vec::new(),
            css: String::new(),
            pass_start: 1,
            values: Vec::new(),
        })
    }

    /// Ends a pass: all that was added since the last one runs once for each of `rows` rows.
    /// Only what was stored in banks outlives a row.
    pub fn end_pass(&mut self, rows: usize) {
        self.step().end_row_if(1.into());
        self.tick();
        let (first, after) = (self.pass_start, self.now());
        for (number, step) in self.steps.iter_mut().enumerate().skip(first) {
            let Some(ends) = step.ends_row.take() else { continue };
            let (ends, more) = (step.pin(ends), step.pin(Expr::row().below(rows - 1)));
            let next = ends.clone().select(more.clone().select(first, after), number + 1);
            step.set(LATE, "next-step", next.calc());
            step.set(LATE, "next-row", ends.select(more * (Expr::row() + 1), Expr::row()).calc());
        }
        self.pass_start = after;
    }

    pub(crate) fn now(&self) -> usize {
        self.steps.len() - 1
    }

    pub(crate) fn step(&mut self) -> &mut Step {
        self.steps.last_mut().expect("there is always a step")
    }

    /// Ends the step. Whatever is added to it later goes in its late half.
    pub(crate) fn tick(&mut self) {
        self.step().scope = LATE.into();
        self.steps.push(Step::new());
    }

    pub(crate) fn is_late(&mut self) -> bool {
        self.step().scope == LATE
    }

    /// Moves on to the early half of a step, unless it is in one.
    pub(crate) fn early(&mut self) {
        if self.is_late() {
            self.tick();
        }
    }

    /// Names an expression of the current step, so that repeating it is cheap.
    pub fn pin(&mut self, expr: Expr) -> Expr {
        self.step().pin(expr)
    }

    /// Makes a vector from expressions of the current step.
    pub fn value(&mut self, elements: impl IntoIterator<Item = Expr>) -> Value {
        self.values.push(Held { step: self.now(), elements: elements.into_iter().collect() });
        Value(self.values.len() - 1)
    }

    /// Spells a vector for the current step, as names that are cheap to repeat.
    pub fn elements(&mut self, value: Value) -> Vec<Expr> {
        let pinned: Vec<_> = self.spelling(value).into_iter().map(|x| self.pin(x)).collect();
        self.values[value.0].elements.clone_from(&pinned);
        pinned
    }

    /// Spells a vector for a single use in the current step. If an earlier step made it, that one
    /// leaves it in a register.
    pub fn spelling(&mut self, value: Value) -> Vec<Expr> {
        let (now, made) = (self.now(), self.values[value.0].step);
        assert!(made >= self.pass_start, "a value belongs to its own pass");
        if made < now {
            let step = &mut self.steps[made];
            let elements = self.values[value.0].elements.drain(..);
            let elements: Vec<_> = elements.map(|x| step.pin(x)).collect();
            let bound = Bound::above(magnitudes(&elements), step);
            self.values[value.0] = Held { step: now, elements: self.carry(made, elements, &bound) };
        }
        self.values[value.0].elements.clone()
    }
}

//! A clocked machine, built one step at a time.
//!
//! In a step, one element works out `calc()` expressions, which set the widths of boxes. View
//! timelines read all those widths at once, and that begins the next step. So the bus brings a
//! font's results to the next step, and *slots* bring whatever else is still needed.

use std::fmt::Display;

use itertools::Itertools;

use crate::bank::Contents;
use crate::units::{Geometry, MOST_OUTPUTS, Reading, Unit};
use crate::{Expr, Result, at_most, font};

/// A slot holds a number from 0 to this, and gives it back to within a quarter.
pub const SLOT: usize = 65536;
/// The width that stands for 1 in a slot.
pub const SLOT_PIXELS: usize = 4;
/// The whole numbers that are always kept, in the first slots.
pub const REGISTERS: [&str; 4] = ["step", "row", "token", "fault"];

/// Why a run stops early.
#[derive(Clone, Copy)]
pub enum Fault {
    OutOfRange = 1,
    LongPrompt = 2,
}

/// A vector that belongs to one row of one pass.
#[derive(Clone, Copy, Debug)]
pub struct Value(usize);

/// A vector, as one step can spell it.
struct Held {
    step: usize,
    elements: Vec<Expr>,
}

#[derive(Default)]
pub struct Step {
    /// Declarations for the element that computes.
    pub declarations: String,
    /// Rules for other elements.
    pub rules: String,
    pub temporaries: usize,
    /// The slots that it fills, after the registers.
    pub slots: usize,
    pub faults: Vec<Expr>,
    /// Whether the row's work ends here.
    ends_row: Option<Expr>,
}

impl Step {
    pub fn set(&mut self, property: impl Display, value: impl Display) {
        self.declarations += &format!("--{property}:{value};");
    }

    /// Works an expression out once, however often it is then used.
    pub fn pin(&mut self, expr: Expr) -> Expr {
        if expr.is_plain() {
            return expr;
        }
        let name = format!("v{}", self.temporaries);
        self.temporaries += 1;
        self.set(&name, expr.through("calc"));
        Expr::var(name)
    }

    pub fn raise(&mut self, fault: Fault, when: Expr) {
        self.faults.push(when * fault as usize);
    }

    /// Fills a slot, and spells it for the next step.
    fn send(&mut self, amount: Expr) -> Expr {
        let slot = REGISTERS.len() + self.slots;
        self.slots += 1;
        self.set(format_args!("s{slot}"), amount.through("calc"));
        measured(format_args!("s{slot}"), "ruler")
    }

    /// A power of two that no element exceeds, for this step and for the next.
    pub fn bound(&mut self, elements: &[Expr]) -> (Expr, Expr) {
        const BIAS: usize = 64;
        let sizes = elements.iter().map(|x| x.clone().through("abs"));
        let largest = Expr::greatest(sizes.chain([1e-18.into()]));
        let exponent = self.pin((Expr::call("log", [largest, 2.into()]) + BIAS + 1).quotient(1));
        let power = |exponent: Expr| Expr::call("pow", [2.into(), exponent - BIAS]);
        (self.pin(power(exponent.clone())), power(self.send(exponent).through("round")))
    }
}

/// The width of a box as the last layout left it, in the units of a box of known width.
pub fn measured(name: impl Display, unit: &str) -> Expr {
    let (progress, padding) = (Expr::var(format_args!("p{name}")), 1.0 / SLOT as f32);
    (Expr::from(1) / progress - (1.0 + padding)) * Expr::var(unit)
}

/// The result in a box of the bus.
pub fn result(output: usize, reading: Reading) -> Expr {
    (measured(format_args!("b{output}"), "gauge") - reading.zero) * reading.scale
}

/// A value for `font-variation-settings`.
pub fn settings(axes: impl IntoIterator<Item = (String, Expr)>) -> String {
    let axes = axes.into_iter().map(|(tag, x)| format!("\"{tag}\" calc({x})"));
    axes.chain([format!("\"{}\" 1", font::ONE)]).join(",")
}

pub struct Machine {
    pub(crate) geometry: Geometry,
    /// Step 0 waits for the start, and the last step holds the answer.
    pub(crate) steps: Vec<Step>,
    pub(crate) banks: Vec<Contents>,
    /// The fonts of each unit, by its name.
    pub(crate) units: Vec<(String, Unit)>,
    /// The boxes of the bus.
    pub(crate) outputs: usize,
    values: Vec<Held>,
    pass_start: usize,
}

impl Machine {
    /// A machine whose passes have `rows` rows at most, and whose narrowest head has `head` channels.
    pub fn new(rows: usize, head: usize) -> Result<Self> {
        at_most(128, rows, "rows")?;
        Ok(Self {
            geometry: Geometry { rows, chunk: head.min(64) },
            steps: vec![Step::default(), Step::default()],
            banks: Vec::new(),
            units: Vec::new(),
            outputs: 0,
            values: Vec::new(),
            pass_start: 1,
        })
    }

    /// Ends a pass: all that was added since the last one runs once for each of `rows` rows.
    /// Only what was stored in banks outlives a row.
    pub fn end_pass(&mut self, rows: usize) {
        let (first, after) = (self.pass_start, self.steps.len());
        self.end_row_if(1.into());
        for (number, step) in self.steps.iter_mut().enumerate().skip(first) {
            let Some(ends) = step.ends_row.take() else { continue };
            let (ends, more) = (step.pin(ends), step.pin(Expr::row().below(rows - 1)));
            let next = ends.clone().select(more.clone().select(first, after), number + 1);
            step.set("next-step", next.through("calc"));
            step.set(
                "next-row",
                ends.select(more * (Expr::row() + 1), Expr::row()).through("calc"),
            );
        }
        self.steps.push(Step::default());
        self.pass_start = after;
    }

    pub(crate) fn end_row_if(&mut self, ends: Expr) {
        let step = self.step();
        step.ends_row = Some(Expr::greatest(step.ends_row.take().into_iter().chain([ends])));
    }

    pub(crate) fn now(&self) -> usize {
        self.steps.len() - 1
    }

    pub(crate) fn step(&mut self) -> &mut Step {
        self.steps.last_mut().expect("there is always a step")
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

    /// Spells a vector for a single use in the current step. The steps since it was made hand it
    /// on through slots.
    pub fn spelling(&mut self, value: Value) -> Vec<Expr> {
        let now = self.now();
        let held = &mut self.values[value.0];
        assert!(held.step >= self.pass_start, "a value belongs to its own pass");
        while held.step < now {
            let step = &mut self.steps[held.step];
            held.elements = held.elements.drain(..).map(|x| step.pin(x)).collect();
            let (bound, later) = step.bound(&held.elements);
            let sent =
                held.elements.drain(..).map(|x| step.send((x / bound.clone() + 1) * (SLOT / 2)));
            let sent: Vec<_> = sent.collect();
            held.step += 1;
            let later = self.steps[held.step].pin(later);
            held.elements =
                sent.into_iter().map(|x| (x / (SLOT / 2) - 1) * later.clone()).collect();
        }
        held.elements.clone()
    }

    /// Ends the step with the bus set in a unit's fonts, of which `outputs` boxes matter.
    pub(crate) fn tick(&mut self, unit: &str, outputs: usize) -> Result<()> {
        at_most(MOST_OUTPUTS, outputs, "results from one step")?;
        self.outputs = self.outputs.max(outputs);
        self.step().rules += &format!("#bus{{font-family:var(--{unit})}}");
        self.steps.push(Step::default());
        Ok(())
    }
}

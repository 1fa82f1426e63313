//! What the stylesheet declares during one step.

use std::fmt::Display;

use crate::Expr;

/// The element that computes before the relay.
pub const EARLY: &str = "#early";
/// The element that computes after it, and inherits all that the early one knows.
pub const LATE: &str = "#late";

/// Why a run stops early. `page.css` has a message for each.
#[derive(Clone, Copy)]
pub enum Fault {
    OutOfRange = 1,
    LongPrompt = 2,
    LostRegister = 3,
}

pub struct Step {
    /// Each a selector, and declarations that no other entry for it overrides.
    pub rules: Vec<(String, String)>,
    /// The element that is computing.
    pub scope: String,
    pub temporaries: usize,
    pub faults: Vec<Expr>,
    /// Whether the row's work ends here.
    pub ends_row: Option<Expr>,
}

/// A power of two, in quarter steps, that some numbers do not exceed.
pub struct Bound {
    /// A whole number below 1,000.
    pub exponent: Expr,
    pub size: Expr,
}

impl Bound {
    const STEPS: usize = 4;
    /// The exponent of 1.
    const BIAS: usize = 256;

    pub fn one() -> Self {
        Self { exponent: Self::BIAS.into(), size: 1.into() }
    }

    pub fn of_exponent(exponent: Expr, step: &mut Step) -> Self {
        let exponent = step.pin(exponent);
        let octaves = (exponent.clone() - Self::BIAS) / Self::STEPS;
        Self { exponent, size: step.pin(Expr::call("pow", [2.into(), octaves])) }
    }

    pub fn above(sizes: impl IntoIterator<Item = Expr>, step: &mut Step) -> Self {
        let largest = Expr::greatest(sizes.into_iter().chain([1e-18.into()]));
        let octaves = Expr::call("log", [largest, 2.into()]);
        Self::of_exponent((octaves * Self::STEPS + (Self::BIAS + 1)).quotient(1), step)
    }
}

pub fn magnitudes(elements: &[Expr]) -> impl Iterator<Item = Expr> {
    elements.iter().map(|x| x.clone().through("abs"))
}

impl Step {
    pub fn new() -> Self {
        let (rules, faults) = Default::default();
        Self { rules, scope: EARLY.into(), temporaries: 0, faults, ends_row: None }
    }

    pub fn declare(&mut self, selector: impl Display, declarations: impl Display) {
        self.rules.push((selector.to_string(), declarations.to_string()));
    }

    /// Sets a custom property.
    pub fn set(&mut self, selector: impl Display, property: impl Display, value: impl Display) {
        self.declare(selector, format_args!("--{property}:{value}"));
    }

    /// Has the browser style and lay out a part of the machine that it otherwise skips.
    pub fn wake(&mut self, selector: impl Display) {
        self.declare(selector, "content-visibility:visible");
    }

    /// Works an expression out once, however often it is then used.
    pub fn pin(&mut self, expr: Expr) -> Expr {
        if expr.is_plain() {
            return expr;
        }
        let name = format!("v{}", self.temporaries);
        self.temporaries += 1;
        self.set(self.scope.clone(), &name, expr.calc());
        Expr::var(name)
    }

    pub fn end_row_if(&mut self, ends: Expr) {
        self.ends_row = Some(Expr::greatest(self.ends_row.take().into_iter().chain([ends])));
    }

    pub fn raise(&mut self, fault: Fault, when: Expr) {
        self.faults.push(when * fault as usize);
    }
}

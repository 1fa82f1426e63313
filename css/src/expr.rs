//! Arithmetic, as the text that goes inside `calc()`.

use std::fmt::{self, Display};
use std::ops::{Add, Div, Mul, Sub};

use itertools::Itertools;

/// A number that the browser works out. Truth is 1 or 0.
///
/// Within an expression the arithmetic is `f64`. A property keeps six digits of the result.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr(String);

impl Expr {
    pub(crate) fn var(name: impl Display) -> Self {
        Self(format!("var(--{name})"))
    }

    /// The row that the current pass is on.
    pub fn row() -> Self {
        Self::var("row")
    }

    /// Whether repeating it costs no arithmetic.
    pub(crate) fn is_plain(&self) -> bool {
        self.0.starts_with("var(") || !self.0.contains('(')
    }

    fn number(&self) -> Option<f64> {
        self.0.parse().ok()
    }

    /// As the whole value of a property.
    pub(crate) fn calc(&self) -> String {
        format!("{}{self}", if self.0.starts_with('(') { "calc" } else { "" })
    }

    /// As a length, with this many of some unit.
    pub(crate) fn length(&self, unit: &str) -> String {
        format!("calc({self}*1{unit})")
    }

    pub fn sum(terms: impl IntoIterator<Item = Self>) -> Self {
        Self(format!("({})", terms.into_iter().join(" + ")))
    }

    pub fn greatest(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::call("max", terms)
    }

    pub fn least(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::call("min", terms)
    }

    /// The length of a vector. Chromium drops a `hypot()` of more than 100 terms.
    pub(crate) fn hypot(terms: &[Self]) -> Self {
        let runs = terms.chunks(64).map(|run| Self::call("hypot", run.to_vec())).collect_vec();
        runs.into_iter().exactly_one().unwrap_or_else(|runs| Self::hypot(&runs.collect_vec()))
    }

    pub(crate) fn call(function: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self(format!("{function}({})", arguments.into_iter().join(",")))
    }

    pub(crate) fn through(self, function: &str) -> Self {
        Self::call(function, [self])
    }

    pub fn max(self, other: impl Into<Self>) -> Self {
        Self::greatest([self, other.into()])
    }

    pub fn modulo(self, divisor: impl Into<Self>) -> Self {
        Self::call("mod", [self, divisor.into()])
    }

    /// The whole part of the quotient.
    pub fn quotient(self, divisor: usize) -> Self {
        Self(format!("round(down,{})", self / divisor))
    }

    pub fn below(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match self.number().zip(other.number()) {
            Some((a, b)) => usize::from(a < b).into(),
            None => (other - self).through("sign").max(0),
        }
    }

    pub fn equals(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match self.number().zip(other.number()) {
            Some((a, b)) => usize::from(a == b).into(),
            None => (self - other).through("sign").through("abs").negated(),
        }
    }

    /// The opposite truth.
    pub fn negated(self) -> Self {
        self.number().map_or_else(|| Self::from(1) - self, |truth| usize::from(truth == 0.0).into())
    }

    /// One of two finite numbers, by this truth.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        self.clone() * then + self.negated() * otherwise
    }

    pub fn exp(self) -> Self {
        self.through("exp")
    }

    pub fn sqrt(self) -> Self {
        self.through("sqrt")
    }

    pub fn sigmoid(self) -> Self {
        Self::from(1) / ((self * -1.0).exp() + 1)
    }

    pub fn tanh(self) -> Self {
        (self * 2).sigmoid() * 2 - 1
    }

    pub fn softplus(self) -> Self {
        self.clone().max(0) + ((self.through("abs") * -1.0).exp() + 1).through("log")
    }

    /// Within 3e-5, by formula 7.1.25 of Abramowitz and Stegun.
    pub fn erf(self) -> Self {
        let t = Self::from(1) / (self.clone().through("abs") * 0.47047 + 1);
        let series = ((t.clone() * 0.747_855_6 - 0.095_879_8) * t.clone() + 0.348_024_2) * t;
        let tail = series * (self.clone() * self.clone() * -1.0).exp();
        self.through("sign") * (Self::from(1) - tail)
    }
}

impl From<f32> for Expr {
    fn from(number: f32) -> Self {
        // An infinity would turn into NaN under a false truth.
        Self(format!("{:?}", number.clamp(f32::MIN, f32::MAX)))
    }
}

impl From<usize> for Expr {
    fn from(number: usize) -> Self {
        Self(number.to_string())
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An operator, and the constant operands for which its result is just one of them.
macro_rules! operator {
    ($trait:ident, $method:ident, $sign:literal, $($constants:pat => $kept:literal),+) => {
        impl<T: Into<Expr>> $trait<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                let operands = [self, other.into()];
                match operands.each_ref().map(Expr::number) {
                    $($constants => operands[$kept].clone(),)+
                    _ => Expr(format!("({}{}{})", operands[0], $sign, operands[1])),
                }
            }
        }
    };
}

operator!(Add, add, " + ", [_, Some(0.0)] => 0, [Some(0.0), _] => 1);
operator!(Sub, sub, " - ", [_, Some(0.0)] => 0);
operator!(Mul, mul, "*", [_, Some(1.0)] | [Some(0.0), _] => 0, [Some(1.0), _] | [_, Some(0.0)] => 1);
operator!(Div, div, "/", [_, Some(1.0)] => 0);

//! Products, whose factors may come in any bracketing and whose numbers may stand anywhere.

use oneplan_layers::scalar::Unary;
use oneplan_layers::size::Size;

use super::pattern::{Expr, Slot};
use crate::tidy::{Algebra, Operation, TermId, View};

/// How many multiplications deep one product may reach.
const MOST_DEPTH: usize = 6;
/// Moving a larger number through a product could change where it overflows.
pub const MOST_NUMBER: f64 = 1e9;
/// Models hold numbers such as 1/3 in `f32`, so they equal a pattern's only to within a few bits.
const ROUNDING: f64 = 4.0 * f32::EPSILON as f64;

/// One reading of a term as `number / divisor` times some factors.
#[derive(Clone, Debug)]
pub struct Factoring {
    pub factors: Vec<View>,
    /// The multiplications that it takes apart.
    pub covered: Vec<TermId>,
    number: f64,
    divisor: Size,
}

/// Every reading of a term as a product of `count` factors, the most natural first.
pub fn factorings(algebra: &Algebra, view: &View, count: usize) -> Vec<Factoring> {
    let mut all = readings(algebra, view, count, 0);
    all.retain(|factoring| factoring.factors.len() == count);
    all
}

fn readings(algebra: &Algebra, view: &View, most: usize, depth: usize) -> Vec<Factoring> {
    let one = Factoring { factors: vec![], covered: vec![], number: 1.0, divisor: Size::ONE };
    if let Some(number) = algebra.as_number(view.term).filter(|number| number.abs() <= MOST_NUMBER)
    {
        return vec![Factoring { number, ..one }];
    }
    let whole = Factoring { factors: vec![view.clone()], ..one.clone() };
    let operation = |view: &View| &algebra[view.term].operation;
    match (operation(view), &algebra.operands(view)[..]) {
        (Operation::Apply(Unary::Reciprocal), [operand]) => match operation(operand) {
            Operation::Extent(size) => vec![Factoring { divisor: size.clone(), ..one }],
            _ => vec![whole],
        },
        (Operation::Mul, [a, b]) if depth < MOST_DEPTH => {
            let pairs = itertools::iproduct!(
                readings(algebra, a, most, depth + 1),
                readings(algebra, b, most, depth + 1)
            );
            let mut all = Vec::from_iter(pairs.filter_map(|(a, b)| {
                (a.factors.len() + b.factors.len() <= most).then(|| Factoring {
                    factors: [a.factors, b.factors].concat(),
                    covered: [vec![view.term], a.covered, b.covered].concat(),
                    number: a.number * b.number,
                    divisor: &a.divisor * &b.divisor,
                })
            }));
            // A number that closes a product, as a half closes GELU, belongs with that product.
            let closes_product =
                depth > 0 && [a, b].into_iter().any(|v| *operation(v) == Operation::Mul);
            all.insert(if closes_product { 0 } else { all.len() }, whole);
            all
        }
        _ => vec![whole],
    }
}

/// The ratio of the numbers that a model's product has to those that a pattern's has.
#[derive(Clone, Debug)]
pub struct Coefficient<'p> {
    ratio: f64,
    /// The dynamic parts of the divisors in the model and in the pattern.
    found_divisor: Size,
    expected_divisor: Size,
    /// The slot that takes up the ratio, if the product has one, and whether it is a divisor.
    free: Option<(&'p Slot, bool)>,
}

impl Default for Coefficient<'_> {
    fn default() -> Self {
        Self { ratio: 1.0, found_divisor: Size::ONE, expected_divisor: Size::ONE, free: None }
    }
}

impl<'p> Coefficient<'p> {
    /// Takes in a factor of the pattern if it is a number, and says whether it was.
    pub fn expect(&mut self, factor: &'p Expr) -> bool {
        if let Expr::Literal(number) = factor {
            self.ratio /= number;
        }
        self.free = factor.as_number_slot().or(self.free);
        factor.is_number()
    }

    pub fn expect_divisor(&mut self, size: &Size) {
        self.ratio *= size.factor() as f64;
        self.expected_divisor = &self.expected_divisor * size;
    }

    pub fn find(&mut self, factoring: &Factoring) {
        self.ratio *= factoring.number / factoring.divisor.factor() as f64;
        self.found_divisor = &self.found_divisor * &factoring.divisor;
    }

    /// The value of the free slot, if any, or the difference between the model and the pattern.
    pub fn settle(self) -> Result<Option<(&'p Slot, f32)>, String> {
        let ratio = self.ratio as f32;
        match self.free {
            _ if self.found_divisor.dims() != self.expected_divisor.dims() => {
                Err("the model and the pattern divide by different sizes".into())
            }
            Some((slot, false)) if ratio.is_finite() => Ok(Some((slot, ratio))),
            Some((slot, true)) if ratio.is_normal() => Ok(Some((slot, self.ratio.recip() as f32))),
            None if (self.ratio - 1.0).abs() <= ROUNDING => Ok(None),
            _ => Err(format!("the model's product is {ratio} times the pattern's")),
        }
    }
}

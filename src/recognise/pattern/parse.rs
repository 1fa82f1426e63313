//! The syntax of one line of a pattern file.

use oneplan_layers::Function;
use winnow::Parser;
use winnow::ascii::{digit1, space0};
use winnow::combinator::{alt, delimited, eof, opt, preceded, repeat, separated, terminated};
use winnow::error::EmptyError;
use winnow::token::{one_of, take_while};

use super::expr::{Expr, FUNCTIONS, RUNNERS, Runner, Slot};

/// This also bounds how deeply an expression can nest.
const MOST_CHARACTERS: usize = 200;

pub enum Line {
    /// A keyword and the names that it declares.
    Declaration(String, Vec<String>),
    Definition(Slot, Expr),
    /// The name of a feature, in plain words.
    Missing(String),
}

type Parsed<T> = Result<T, EmptyError>;

pub fn line(text: &str) -> Result<Line, String> {
    if text.len() > MOST_CHARACTERS {
        return Err(format!(
            "a line has at most {MOST_CHARACTERS} characters; define a part first"
        ));
    }
    if let Some(feature) = text.strip_prefix("missing ") {
        return Ok(Line::Missing(feature.trim().to_owned()));
    }
    let parsed = match text.contains('=') {
        true => (terminated(slot, sign('=')), sum)
            .map(|(slot, body)| Line::Definition(slot, body))
            .parse(text),
        false => terminated((name, repeat(1.., name)), eof)
            .map(|(keyword, names)| Line::Declaration(keyword, names))
            .parse(text),
    };
    parsed.map_err(|error| format!("cannot read it from {:?}", &text[error.offset()..]))
}

fn sum(input: &mut &str) -> Parsed<Expr> {
    let mut left = product(input)?;
    while let Some(operator) = opt(alt((sign('+'), sign('-')))).parse_next(input)? {
        let mut right = product(input)?;
        if operator == '-' {
            right = Expr::Apply(Function::Mul, vec![Expr::Literal(-1.0), right]);
        }
        left = Expr::Apply(Function::Add, vec![left, right]);
    }
    Ok(left)
}

fn product(input: &mut &str) -> Parsed<Expr> {
    let mut left = factor(input)?;
    while let Some(operator) = opt(alt((sign('*'), sign('/')))).parse_next(input)? {
        let mut right = factor(input)?;
        if operator == '/' {
            right = match right {
                Expr::Literal(0.0) => return Err(EmptyError),
                Expr::Literal(divisor) => Expr::Literal(divisor.recip()),
                divisor => Expr::Apply(Function::Reciprocal, vec![divisor]),
            };
        }
        left = Expr::Apply(Function::Mul, vec![left, right]);
    }
    Ok(left)
}

fn factor(input: &mut &str) -> Parsed<Expr> {
    if let Some(number) = opt(literal).parse_next(input)? {
        return Ok(Expr::Literal(number));
    } else if input.starts_with('(') {
        return delimited(sign('('), sum, sign(')')).parse_next(input);
    }
    let slot = slot(input)?;
    if let Some((_, runner)) = RUNNERS.iter().find(|(name, _)| *name == slot.name) {
        // Like the sign of a sum in mathematics, it reaches to the end of its product.
        let head = (name, opt(preceded(sign('='), sum)));
        let (axis, index) = delimited(sign('('), head, sign(')')).parse_next(input)?;
        let operands = Vec::from_iter([product(input)?].into_iter().chain(index));
        let fits = operands.len() == 1 + usize::from(*runner == Runner::Pick);
        return fits.then_some(Expr::Along(*runner, axis, operands)).ok_or(EmptyError);
    }
    if let Some((_, function, count)) = FUNCTIONS.iter().find(|(name, ..)| *name == slot.name) {
        let operands = separated(*count, sum, sign(','));
        return Ok(Expr::Apply(
            *function,
            delimited(sign('('), operands, sign(')')).parse_next(input)?,
        ));
    }
    Ok(Expr::Slot(slot))
}

fn slot(input: &mut &str) -> Parsed<Slot> {
    let axes = delimited(sign('['), separated(1.., name, sign(',')), sign(']'));
    let (name, axes) = (name, opt(axes)).parse_next(input)?;
    Ok(Slot { name, axes: axes.unwrap_or_default(), class: None })
}

fn literal(input: &mut &str) -> Parsed<f64> {
    terminated((digit1, opt(('.', digit1))).take().parse_to(), space0).parse_next(input)
}

fn name(input: &mut &str) -> Parsed<String> {
    // A hyphen joins words, as in `add-positions`; a minus sign stands between spaces.
    let word = (one_of('a'..='z'), take_while(0.., ('a'..='z', '-'))).take();
    terminated(word, space0).map(str::to_owned).parse_next(input)
}

fn sign<'a>(sign: char) -> impl Parser<&'a str, char, EmptyError> {
    terminated(sign, space0)
}

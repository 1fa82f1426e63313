//! Einsum's notation.

use itertools::Itertools;

use crate::error::Quoted;

/// An Einsum equation.
#[derive(Clone, Debug, PartialEq)]
pub struct Equation(pub String);

/// Labels below the first letter stand for the axes of an ellipsis.
const FIRST_LETTER: u8 = b'A';

impl Equation {
    /// A label for each axis of each operand, and of the result. Letters are their own labels.
    /// The axes of an ellipsis count down to 0, so that they line up as in broadcasting.
    pub fn labels(&self, ranks: &[usize]) -> Result<(Vec<Vec<u8>>, Vec<u8>), String> {
        self.resolve(ranks).ok_or_else(|| {
            format!("the equation {} does not fit operands of ranks {ranks:?}", Quoted(&self.0))
        })
    }

    fn resolve(&self, ranks: &[usize]) -> Option<(Vec<Vec<u8>>, Vec<u8>)> {
        let text = self.0.replace(' ', "");
        let (left, right) = text.split_once("->").map_or((&*text, None), |(l, r)| (l, Some(r)));
        let terms: Vec<_> = left.split(',').collect();
        if terms.len() != ranks.len() {
            return None;
        }
        let operand = |(term, &rank): (&&str, &usize)| {
            let letters = term.bytes().filter(u8::is_ascii_alphabetic).count();
            spelled(term, rank.checked_sub(letters)?).filter(|labels| labels.len() == rank)
        };
        let operands: Vec<_> = terms.iter().zip(ranks).map(operand).collect::<Option<_>>()?;

        let all = operands.concat();
        let ellipsis = all.iter().filter(|&&label| label < FIRST_LETTER).unique().count();
        let result = match right {
            Some(term) => spelled(term, ellipsis)?,
            None => {
                let letters = all.iter().filter(|&&label| label >= FIRST_LETTER).sorted();
                let single = letters.dedup_with_count().filter(|&(count, _)| count == 1);
                spelled("...", ellipsis)?.into_iter().chain(single.map(|(_, &l)| l)).collect()
            }
        };
        let valid = result.iter().all_unique() && result.iter().all(|label| all.contains(label));
        valid.then_some((operands, result))
    }
}

/// The labels of one term, whose ellipsis, if it has one, covers `ellipsis` axes.
fn spelled(term: &str, ellipsis: usize) -> Option<Vec<u8>> {
    let (before, after, ellipsis) = match term.split_once("...") {
        Some((before, after)) => (before, after, u8::try_from(ellipsis).ok()?),
        None => (term, "", 0),
    };
    let lettered = before.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_alphabetic());
    (lettered && ellipsis <= FIRST_LETTER)
        .then(|| before.bytes().chain((0..ellipsis).rev()).chain(after.bytes()).collect())
}

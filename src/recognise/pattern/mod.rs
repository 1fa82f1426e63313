//! Patterns: the mathematics of each layer over named axes, loaded from `patterns/`.

mod check;
mod expr;
mod overlap;
mod parse;

pub use self::check::{Outcome, Pattern};
pub use self::expr::{Class, Expr, Runner, Slot, operation_of};
pub use self::overlap::first_tie;

/// Why a pattern file does not load.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{pattern}.pattern, line {line}: {fault}")]
pub struct PatternError {
    pub pattern: String,
    pub line: usize,
    pub fault: String,
}

impl Pattern {
    /// Parses and checks the text of a pattern file.
    pub fn load(name: &str, text: &str) -> Result<Self, PatternError> {
        let error = |line, fault| PatternError { pattern: name.to_owned(), line, fault };
        let mut checker = check::Checker::default();
        let mut last = 1;
        for (number, line) in (1..).zip(text.lines()) {
            let code = line.split('#').next().unwrap_or_default().trim();
            if !code.is_empty() {
                last = number;
                let added = parse::line(code).and_then(|line| checker.add(line));
                added.map_err(|fault| error(number, fault))?;
            }
        }
        checker.finish(name, last).map_err(|fault| error(last, fault))
    }

    /// A fault of the pattern as a whole.
    pub fn error(&self, fault: String) -> PatternError {
        PatternError { pattern: self.name.clone(), line: self.last_line, fault }
    }
}

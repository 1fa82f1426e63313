//! A page that continues a typed prompt, one token to a row.

use itertools::Itertools;

use crate::circuit::Circuit;
use crate::page::{File, STATUS, select, when_chosen};
use crate::prompt::{COUNT_FEATURE, DIGITS, EM, UNIT, digit_feature};
use crate::register::{WHOLES, whole};
use crate::step::{Fault, LATE};
use crate::{Expr, Machine, Matrix, Result, Sampling, Value, Vocabulary, text};

pub struct Writer {
    vocabulary: Vocabulary,
    /// The tokens of the whole text, prompt included.
    rows: usize,
}

impl Writer {
    /// Starts the only pass. Returns the row's token, from the prompt or from the row before.
    pub fn new(machine: &mut Machine, vocabulary: Vocabulary, rows: usize) -> (Self, Value) {
        machine.step().raise(Fault::LongPrompt, Expr::from(rows - 1).below(prompt_width()));
        let is_typed = machine.value([Expr::row().below(prompt_width())]);
        let [high, low] = [0, 1].map(|digit| {
            machine.step().set("#prompt", "measure", format_args!("var(--digit{digit})"));
            machine.tick();
            machine.value([prompt_width()])
        });
        let [is_typed, high, low] =
            [is_typed, high, low].map(|value| machine.elements(value).remove(0).through("round"));
        let token = machine.value([is_typed.select(high * DIGITS + low, Expr::var("token"))]);
        machine.show(token, rows);
        machine.step().end_row_if(Expr::row().equals(rows - 1));
        (Self { vocabulary, rows }, token)
    }

    /// Ends the pass with the product that gives the next token's logits, and builds the page.
    pub fn page(
        self,
        mut machine: Machine,
        title: &str,
        x: Value,
        head: &Matrix,
        bias: &[f32],
    ) -> Result<Vec<File>> {
        // A row whose successor is typed has only to leave its keys and values.
        let stored = machine.banks.last().map_or(machine.now(), |bank| bank.step);
        machine.steps[stored].end_row_if((Expr::row() + 1).below(prompt_width()));
        let token = machine.pick(x, head, bias);
        machine.step().set(LATE, "next-token", token.calc());
        machine.end_pass(self.rows);
        let fonts = vec![("prompt".into(), self.vocabulary.font(self.rows)?)];
        machine.page(title, "", Circuit { html: self.html(), css: self.style(), fonts })
    }

    fn html(&self) -> String {
        let (rows, pattern) = (self.rows, text::html(&self.vocabulary.pattern()));
        let temperatures = Sampling::TEMPERATURES.iter().map(f32::to_string);
        let temperature = select("temperature", "Temperature", temperatures);
        let seed = select("seed", "Seed", (0..Sampling::SEEDS).map(|seed| seed.to_string()));
        let tokens =
            (0..rows).map(|row| format!("<span style=--token:var(--out-{row})></span>")).join("");
        format!(
            "<fieldset><label for=prompt>Prompt. The text stops at {rows} tokens, these included.</label>\n\
             <div id=tray><div id=typed><input id=prompt required spellcheck=false autocomplete=off \
             pattern=\"{pattern}\"></div></div>\n\
             <p id=unfit>Type a prompt in plain ASCII, with single spaces and no special tokens. \
             An apostrophe before d, l, m, r, s, t or v must end a word as a contraction.</p>\n\
             <p>{temperature} {seed}</p></fieldset>\n{STATUS}\n\
             <div id=shown><p id=text class=\"latch out\">{tokens}</p></div>"
        )
    }

    fn style(&self) -> String {
        let texts =
            self.vocabulary.tokens.iter().map(|token| String::from_utf8_lossy(token).into());
        let mut css = include_str!("writer.css").to_owned();
        css += &text::counter_style("tokens", -1, [String::new()].into_iter().chain(texts));
        for row in 0..self.rows {
            let features =
                [0, 1].map(|digit| format!("--digit{digit}:\"{}\"", digit_feature(digit, row)));
            css += &format!("@container style(--row:{row}){{#typed{{{}}}}}\n", features.join(";"));
        }
        css += &format!("#page{{--measure:\"{COUNT_FEATURE}\"}}\n");
        for (at, temperature) in Sampling::TEMPERATURES.iter().enumerate() {
            css += &when_chosen("temperature", at, &format!("--temperature:{temperature}"));
        }
        css.extend(
            (0..Sampling::SEEDS).map(|seed| when_chosen("seed", seed, &format!("--seed:{seed}"))),
        );
        css
    }
}

/// What the last step measured of the prompt. That is its number of tokens, unless it chose a digit.
fn prompt_width() -> Expr {
    (whole("prompt", "ruler") / (WHOLES * UNIT / usize::from(EM))).through("round")
}

//! A page that continues a typed prompt, one token to a row.

use itertools::Itertools;

use crate::circuit::{Circuit, on_row};
use crate::machine::{Fault, SLOT_PIXELS, Step, measured};
use crate::page::{File, STATUS, select, when_chosen};
use crate::prompt::{COUNT_FEATURE, UNIT, digit_feature};
use crate::units::{Column, DIGITS};
use crate::{Expr, Machine, Result, Value, Vocabulary, text};

/// Sampling adds Gumbel noise to each logit and takes the greatest, which picks each token as often
/// as the softmax says. The noise is a hash of the seed, the row and the token.
pub struct Sampling;

impl Sampling {
    pub const TEMPERATURES: [f32; 6] = [0.0, 0.5, 0.7, 0.8, 1.0, 1.5];
    pub const SEEDS: usize = 64;
    /// Small enough for six digits, and for exact products in `f64`.
    const PRIME: usize = 999_983;

    /// The noise of a token as the successor of a row, at a temperature of 1.
    pub fn noise(seed: usize, row: usize, token: usize) -> f32 {
        let [slope, offset] = Self::line(token);
        let mixed = (slope * (seed * DIGITS + row) + offset) % Self::PRIME;
        let uniform = ((mixed.pow(3) % Self::PRIME) as f64 + 0.5) / Self::PRIME as f64;
        -(-uniform.ln()).ln() as f32
    }

    fn spelled_noise(draw: Expr, token: usize) -> Expr {
        let [slope, offset] = Self::line(token);
        let mixed = (draw * slope + offset).modulo(Self::PRIME);
        let cube =
            ((mixed.clone() * mixed.clone()).modulo(Self::PRIME) * mixed).modulo(Self::PRIME);
        (((cube + 0.5) / Self::PRIME).through("log") * -1.0).through("log") * -1.0
    }

    /// Two numbers that look random. Cubing then permutes the residues, as 3 does not divide
    /// `PRIME - 1`.
    fn line(token: usize) -> [usize; 2] {
        let scramble = |x: u64| (x ^ x >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        [1, 2].map(|part| {
            (scramble(scramble(scramble(2 * token as u64 + part))) >> 32) as usize % Self::PRIME
        })
    }
}

pub struct Writer {
    vocabulary: Vocabulary,
    /// The tokens of the whole text, prompt included.
    rows: usize,
    css: String,
}

impl Writer {
    /// Starts the only pass. Returns the row's token, from the prompt or from the row before.
    pub fn new(machine: &mut Machine, vocabulary: Vocabulary, rows: usize) -> (Self, Expr) {
        machine.step().raise(Fault::LongPrompt, Expr::from(rows - 1).below(prompt_width()));
        let is_typed = machine.value([Expr::row().below(prompt_width())]);
        let [high, low] = [0, 1].map(|digit| {
            let feature = |row| on_row(row, &measuring(&digit_feature(digit, row)));
            machine.step().rules.extend((0..rows).map(feature));
            machine.steps.push(Step::default());
            machine.value([prompt_width()])
        });
        let [is_typed, high, low] =
            [is_typed, high, low].map(|value| machine.elements(value).remove(0).through("round"));
        let token = machine.pin(is_typed.select(high * DIGITS + low, Expr::var("token")));
        let css = machine.show(token.clone(), rows);
        machine.end_row_if(Expr::row().equals(rows - 1));
        (Self { vocabulary, rows, css }, token)
    }

    /// Ends the pass with the logits of the next token, and builds the page.
    pub fn page(
        self,
        mut machine: Machine,
        title: &str,
        x: Value,
        columns: &[Column],
        bias: &[f32],
    ) -> Result<Vec<File>> {
        machine.end_row_if((Expr::row() + 1).below(prompt_width()));
        choose(&mut machine, x, columns, bias)?;
        machine.end_pass(self.rows);
        let fonts = vec![("prompt".into(), self.vocabulary.font(self.rows)?)];
        machine.page(title, Circuit { html: self.html(), css: self.style(), fonts })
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
             <p id=text class=\"latch out\">{tokens}</p>"
        )
    }

    fn style(&self) -> String {
        let symbol = |token: &Vec<u8>| text::css_string(&String::from_utf8_lossy(token));
        let symbols = self.vocabulary.tokens.iter().map(symbol).join(" ");
        let mut css = [include_str!("writer.css"), &self.css].concat();
        css += &format!(
            "@counter-style tokens{{system:fixed -1;negative:\"\";symbols:\"\" {symbols}}}\n"
        );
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
    (measured("prompt", "ruler") * SLOT_PIXELS / UNIT).through("round")
}

fn measuring(feature: &str) -> String {
    format!("#prompt{{--measure:\"{feature}\"}}")
}

/// Puts the winner in the token register. The logits come over the bus a run at a time.
fn choose(machine: &mut Machine, x: Value, columns: &[Column], bias: &[f32]) -> Result<()> {
    let run = machine.outputs.max(256);
    let mut best = None;
    for (first, (columns, bias)) in
        (0..).step_by(run).zip(columns.chunks(run).zip(bias.chunks(run)))
    {
        let logits = machine.product(x, columns, bias)?;
        let draw = machine.pin(Expr::var("seed") * DIGITS + Expr::row());
        let noise = |token| Sampling::spelled_noise(draw.clone(), token) * Expr::var("temperature");
        let noisy =
            machine.spelling(logits).into_iter().zip(first..).map(|(x, token)| x + noise(token));
        let (top, place) = machine.argmax(noisy.collect());
        let before = best.map_or(f32::MIN.into(), |best| machine.elements(best).remove(0));
        let token = before.clone().below(top.clone()).select(place + first, Expr::var("token"));
        machine.step().set("next-token", token.through("calc"));
        best = Some(machine.value([top.max(before)]));
    }
    Ok(())
}

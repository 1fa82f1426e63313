//! Sampling adds Gumbel noise to each logit and takes the greatest, which picks each token as often
//! as the softmax says. The noise is a hash of the seed, the row and the token.

use crate::Expr;
use crate::machine::MOST_ROWS;

pub struct Sampling;

impl Sampling {
    pub const TEMPERATURES: [f32; 6] = [0.0, 0.5, 0.7, 0.8, 1.0, 1.5];
    pub const SEEDS: usize = 64;
    /// Cubing permutes its residues, as 3 does not divide `PRIME - 1`. It also fits a font size.
    const PRIME: usize = 9941;
    const OFFSET: usize = 1000;
    const DENOMINATOR: usize = 100_000_000;

    /// The noise of a token as the successor of a row, at a temperature of 1.
    pub fn noise(seed: usize, row: usize, token: usize) -> f32 {
        let draw = (seed * MOST_ROWS + row + Self::OFFSET).pow(3) % Self::PRIME;
        let uniform = (draw * Self::slope(token) % Self::DENOMINATOR) as f64;
        -(-(uniform / Self::DENOMINATOR as f64).ln()).ln() as f32
    }

    /// A whole number that differs for each seed and row.
    pub(crate) fn draw() -> Expr {
        let count = Expr::var("seed") * MOST_ROWS + Expr::row() + Self::OFFSET;
        (count.clone() * count.clone() * count).modulo(Self::PRIME)
    }

    /// The opposite of a token's noise, given the spelling of the draw.
    pub(crate) fn spelled(draw: &str, token: usize) -> String {
        format!("log(-1*log(mod({draw}*.{:08},1)))", Self::slope(token))
    }

    /// Looks random, and shares no factor with the denominator, so that the noise is finite.
    fn slope(token: usize) -> usize {
        let scramble = |x: u64| (x ^ x >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let random = (scramble(scramble(scramble(token as u64 + 1))) >> 32) as usize;
        random % (Self::DENOMINATOR / 10) * 10 + 1
    }
}

//! Finds the greatest result of a product without reading any result back.
//!
//! One `max()` runs over the anchors of all the sums. Each term is rounded to a multiple of
//! [`PLACES`] and has its own place added, so the remainder names the winner. Chromium substitutes
//! no variable into so long a value, so what varies comes in through units: `cqw` is the gauge,
//! `lh` is a logit, `cqh` is a logit times the temperature, and `em` is the draw.

use itertools::{Itertools, izip};

use crate::font::{GAUGE, UNIT, letter};
use crate::matrix::largest;
use crate::register::{WHOLES, whole};
use crate::relay::anchored;
use crate::step::Bound;
use crate::{Expr, Machine, Matrix, Sampling, Value};

const PLACES: usize = 1 << 16;
/// Makes the least step of a width larger than the rounding.
const GAIN: f64 = (PLACES * 128) as f64;
/// Gives the lengths that stand for a logit more digits.
const STRETCH: usize = 16;

impl Machine {
    /// The first place of the greatest element of `x` times a matrix, plus a bias. If the page sets
    /// `--temperature` and `--seed`, it is sampled. It ends the step.
    pub fn pick(&mut self, x: Value, matrix: &Matrix, bias: &[f32]) -> Expr {
        let widest = largest(&matrix.scales);
        let (axes, bound) = self.inputs(x, matrix, 1.0 / widest);
        let id = self.registers.custom(|name| {
            let gauge = anchored("zero", GAUGE);
            let sums = (0..bias.len()).map(|at| anchored(&at.to_string(), letter(at))).join("");
            format!(
                "<div class=run>{sums}{gauge}</div>\
                 <div class=dial><i style=view-timeline-name:--t{name}></i></div>"
            )
        });
        let width = |is_noisy: bool| {
            let term = |(at, &scale, &bias): (usize, &f32, &f32)| {
                let gain = GAIN * f64::from(scale / widest);
                let mut term = format!("(anchor-size(--{at}) - 1cqw)*{gain:.0}");
                let logit = GAIN / STRETCH as f64;
                if bias != 0.0 {
                    term += &format!(" + {:.0}lh", f64::from(bias) * logit);
                }
                if is_noisy {
                    let noise = Sampling::spelled("round(1em/1px)", at);
                    term += &format!(" - {noise}*{}cqh", logit * 100.0);
                }
                format!("round({term},{PLACES}px) + {}px", PLACES - 1 - at)
            };
            let terms = izip!(0.., &matrix.scales, bias).map(term).join(",");
            format!("#g{id} .dial i{{width:calc(mod(max({terms}),{PLACES}px)/{WHOLES}px*1rem)}}\n")
        };
        self.css +=
            &format!("{}@container not style(--temperature:0){{{}}}\n", width(false), width(true));

        let logit = Expr::from(UNIT * STRETCH) / (bound.size * widest);
        let heated = logit.clone() * Expr::var("temperature");
        let step = self.step();
        step.declare(
            format_args!("#g{id} .run"),
            format_args!("{};{axes}", matrix.face.declarations()),
        );
        step.declare(format_args!("#g{id} .dial"), format_args!("height:{}", heated.length("rem")));
        let (draw, logit) = (Sampling::draw().length("px"), logit.length("rem"));
        step.declare(
            format_args!("#g{id} .dial i"),
            format_args!("font-size:{draw};line-height:{logit}"),
        );
        self.tick();
        self.hand_over(id, self.now() - 1, &Bound::one());
        Expr::from(PLACES - 1) - whole(format_args!("{id}-0"), format_args!("{id}-unit"))
    }
}

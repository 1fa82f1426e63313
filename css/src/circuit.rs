//! Spells a machine as elements and rules. `machine.css` has the rules that never vary.

use itertools::Itertools;

use crate::font::PROBE;
use crate::machine::{Machine, REGISTERS, SLOT_PIXELS, measured};
use crate::units::{self, GAUGE, cell_tag, letter};
use crate::{Expr, Result};

/// The timelines that one element reads. Its cost grows with the square of their number.
const READS: usize = 64;

/// Markup and style, and the fonts that they name.
#[derive(Default)]
pub struct Circuit {
    pub html: String,
    pub css: String,
    /// Each font, by its family.
    pub fonts: Vec<(String, Vec<u8>)>,
}

pub fn register(name: &str, syntax: &str, inherits: bool, initial: &str) -> String {
    format!(
        "@property --{name}{{syntax:\"{syntax}\";inherits:{inherits};initial-value:{initial}}}\n"
    )
}

/// Rules that apply in one step.
pub fn in_step(step: usize, rules: &str) -> String {
    format!("@container style(--step:{step}){{{rules}}}\n")
}

/// Rules that apply on one row.
pub fn on_row(row: usize, rules: &str) -> String {
    format!("@container style(--row:{row}){{{rules}}}\n")
}

/// Makes the elements of a class hold a property for each row. In `step` the current row's is let
/// go, and takes the value that `write` gives it.
pub fn latches(class: &str, rows: usize, step: usize, write: impl Fn(usize) -> String) -> String {
    let holding = |open: Option<usize>| {
        let held = (0..rows).filter(|&row| Some(row) != open).map(|row| format!("--{class}-{row}"));
        format!(".{class}{{transition-property:{}}}", held.chain(["--spare".into()]).join(","))
    };
    let writes = (0..rows).map(|row| on_row(row, &(holding(Some(row)) + &write(row)))).join("");
    format!("@container not style(--step:0){{{}}}\n{}", holding(None), in_step(step, &writes))
}

impl Machine {
    /// Builds the machine around `inside`, which may use its registers and the timeline `--tprompt`.
    pub(crate) fn circuit(mut self, inside: Circuit) -> Result<Circuit> {
        let units = self.bank_units()?;
        self.units.extend(units);
        self.outputs = self.outputs.max(self.groups() * self.geometry.group());
        let segments = self.units.iter().map(|(_, unit)| unit.fonts.len()).fold(1, usize::max);
        let slots = REGISTERS.len() + self.steps.iter().map(|step| step.slots).fold(0, usize::max);
        let boxes = (["ruler", "gauge", "roll", "prompt"].map(String::from).into_iter())
            .chain((0..slots).map(|slot| format!("s{slot}")))
            .chain((0..self.outputs).map(|output| format!("b{output}")));
        let boxes: Vec<_> = boxes.collect();

        let mut css =
            [include_str!("machine.css"), &readers(&boxes), &self.program(), &self.memory()]
                .concat();
        let bus = self.bus(segments);
        let mut fonts = inside.fonts;
        for (name, unit) in self.units {
            let families = (0..unit.fonts.len()).map(|segment| format!("{name}-{segment}"));
            css += &format!("#page{{--{name}:{},blank}}\n", families.clone().join(","));
            fonts.extend(families.zip(unit.fonts));
        }
        let roll = fonts
            .iter()
            .map(|(name, _)| format!("<b style=\"font-family:{name},blank\">{PROBE}</b>"));
        let roll = roll.collect::<String>();
        css += &format!("#page{{--fonts:{}}}\n{}", fonts.len(), inside.css);
        fonts.push(("blank".into(), units::blank(segments, self.outputs)?));

        let slot = |slot| {
            format!(
                "<i style=\"view-timeline-name:--ts{slot};width:calc(var(--s{slot})*{SLOT_PIXELS}px)\"></i>"
            )
        };
        let readers = boxes.chunks(READS).len();
        let html = format!(
            "<div id=page>{open}<div id=state><div id=work>\n\
             <div class=hidden aria-hidden=true><div class=bench>{slots}</div></div>\n\
             <div class=hidden aria-hidden=true><div class=bench><div id=bus>{bus}</div></div></div>\n\
             {inside}</div></div>{close}\n\
             <div class=hidden aria-hidden=true><div class=bench><i id=ruler></i>\
             <i id=gauge>{GAUGE}</i><i id=roll>{roll}</i></div></div></div>",
            open = (0..readers).map(|reader| format!("<div class=reader id=r{reader}>")).join(""),
            slots = (0..slots).map(slot).join(""),
            inside = inside.html,
            close = "</div>".repeat(readers),
        );
        Ok(Circuit { html, css, fonts })
    }

    /// The boxes. Each group of them lies inside the elements that hold its part of each bank.
    fn bus(&self, segments: usize) -> String {
        let boxes = |outputs: std::ops::Range<usize>| {
            let text =
                |output| (0..segments).map(|segment| letter(segment, output)).collect::<String>();
            outputs
                .map(|at| format!("<i style=view-timeline-name:--tb{at}>{}</i>", text(at)))
                .join("")
        };
        let size = self.geometry.group();
        let group = |group: usize| {
            let banks = self.banks.iter().positions(|bank| group < bank.groups.len());
            let open: Vec<_> = banks
                .map(|bank| format!("<div class=\"latch m{bank}\" id=m{bank}-{group}>"))
                .collect();
            let (boxes, close) =
                (boxes(group * size..(group + 1) * size), "</div>".repeat(open.len()));
            format!("{}<div id=g{group}>{boxes}</div>{close}\n", open.concat())
        };
        (0..self.groups()).map(group).join("") + &boxes(self.groups() * size..self.outputs)
    }

    fn program(&self) -> String {
        let temporaries = self.steps.iter().map(|step| step.temporaries).fold(0, usize::max);
        let mut css =
            (0..temporaries).map(|at| register(&format!("v{at}"), "<number>", false, "0")).join("");
        for (slot, name) in REGISTERS.iter().enumerate() {
            css += &register(name, "<integer>", true, "0");
            css += &format!(
                "#state{{--{name}:calc({})}}\n",
                measured(format_args!("s{slot}"), "ruler")
            );
        }
        css += &format!("#page{{--last:{}}}\n", self.now());
        for (number, step) in self.steps.iter().enumerate() {
            let raised = Expr::greatest(step.faults.iter().cloned().chain([0.into()]));
            css += &in_step(
                number,
                &format!("#work{{{}--raised:{raised}}}{}", step.declarations, step.rules),
            );
        }
        css
    }

    fn memory(&self) -> String {
        let mut css = String::new();
        for row in 0..self.geometry.rows {
            let tag = |at| format!("--tag{at}:\"{}\"", cell_tag(row, at));
            css +=
                &on_row(row, &format!("#work{{{}}}", (0..self.geometry.chunk).map(tag).join(";")));
        }
        for (bank, contents) in self.banks.iter().enumerate() {
            css.extend(
                (0..contents.rows)
                    .map(|row| register(&format!("m{bank}-{row}"), "*", true, "\"none\" 0")),
            );
            css += &latches(&format!("m{bank}"), contents.rows, contents.step, |row| {
                let write =
                    |group| format!("#m{bank}-{group}{{--m{bank}-{row}:var(--put{bank}-{group})}}");
                (0..contents.groups.len()).map(write).join("")
            });
        }
        css
    }
}

/// For each box, an animation that sets a property to its timeline's progress.
fn readers(boxes: &[String]) -> String {
    let list = |boxes: &[String], prefix: &str| {
        boxes.iter().map(|name| format!("{prefix}{name}")).join(",")
    };
    let mut css = format!("#page{{timeline-scope:{}}}\n", list(boxes, "--t"));
    for name in boxes {
        css += &register(&format!("p{name}"), "<number>", true, "1");
        css += &format!("@keyframes k{name}{{from{{--p{name}:0}}to{{--p{name}:1}}}}\n");
    }
    for (reader, boxes) in boxes.chunks(READS).enumerate() {
        let (names, timelines) = (list(boxes, "k"), list(boxes, "--t"));
        css += &format!("#r{reader}{{animation-name:{names};animation-timeline:{timelines}}}\n");
    }
    css
}

//! Spells a machine as elements and rules. `machine.css` has the rules that never vary.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::font::{GAUGE, PROBE, PROBE_EMS, UNIT};
use crate::machine::MOST_ROWS;
use crate::register::{WHOLES, slot, whole};
use crate::step::{LATE, Step};
use crate::{Expr, Machine, Result, at_most};

/// The timelines that one element reads, if there is depth to spare. Its cost grows with the
/// square of their number.
const READS: usize = 64;
/// The whole numbers that every step hands to the next.
const STATE: [&str; 5] = ["step", "row", "token", "fault", "echo"];
/// The HTML parser nests 512 elements, and a few of those are always there.
const MOST_DEPTH: usize = 496;
/// Their probes, side by side, must fit the range of a timeline.
const MOST_FONTS: usize = 500;

/// Markup and style, and the fonts that they name.
#[derive(Default)]
pub struct Circuit {
    pub html: String,
    pub css: String,
    /// Each font, by its family.
    pub fonts: Vec<(String, Vec<u8>)>,
}

/// Gives an inherited property a type, so that its value is worked out where it is declared.
pub fn typed(name: &str, syntax: &str, initial: i32) -> String {
    format!("@property --{name}{{syntax:\"<{syntax}>\";inherits:true;initial-value:{initial}}}\n")
}

impl Machine {
    /// Builds the machine around `inside`, which may use its state and the timeline `--tprompt`.
    pub(crate) fn circuit(self, inside: Circuit) -> Result<Circuit> {
        let mut fonts = self.fonts.build()?;
        fonts.extend(inside.fonts);
        at_most(MOST_FONTS, fonts.len(), "fonts")?;
        let mut boxes = self.registers.boxes();
        boxes.extend(STATE.iter().chain(&["ruler", "roll", "prompt"]).map(|name| name.to_string()));
        let relayed = self.relay.length();
        let reads = boxes.len().div_ceil(MOST_DEPTH - relayed / 2).max(READS);
        let nested = boxes.chunks(reads).len();

        let chained = 0..relayed.max(MOST_ROWS);
        let css = [
            include_str!("machine.css"),
            &chained.map(|at| typed(&format!("r{at}"), "number", 0)).join(""),
            &readers(&boxes, reads),
            &state(fonts.len()),
            &self.css,
            &inside.css,
            &program(self.steps),
        ];

        let probe =
            |(family, _): &(String, _)| format!("<a style=font-family:{family}>{PROBE}</a>");
        let next = |name| slot(name, Expr::var(format_args!("to-{name}")) / WHOLES);
        let late = format!(
            "<div id=bus>{registers}</div><div class=bench>{ruler}{state}</div>",
            registers = self.registers.html(),
            ruler = slot("ruler", UNIT.into()),
            state = STATE.map(next).concat(),
        );
        let html = format!(
            "{open}<div id=state><div id=early>\n{inside}\n\
             <div id=works aria-hidden=true>\n<div class=bench><i id=roll>{roll}</i></div>\
             <div class=run><a id=gauge>{GAUGE}</a></div>\n{relay}</div></div></div>{close}",
            open = (0..nested).map(|reader| format!("<div class=reader id=r{reader}>")).join(""),
            inside = inside.html,
            roll = fonts.iter().map(probe).join(""),
            relay = self.relay.html(&late),
            close = "</div>".repeat(nested),
        );
        Ok(Circuit { html, css: css.concat(), fonts })
    }
}

/// Reads the state. The machine is ready once the relay works and every font has drawn its probe.
fn state(fonts: usize) -> String {
    let read = |name| {
        typed(name, "integer", 0) + &format!("#state{{--{name}:{}}}\n", whole(name, "ruler"))
    };
    let probes = (whole("roll", "ruler") / (WHOLES * PROBE_EMS)).through("round");
    let ready = probes.equals(fonts) * Expr::var("echo").equals(1);
    STATE.map(read).concat() + &format!("#state{{--ready:{}}}\n", ready.calc())
}

/// The rules of all steps. Layers are much alike, so a declaration that several share stands once.
fn program(mut steps: Vec<Step>) -> String {
    for step in &mut steps {
        let raised = Expr::greatest(step.faults.drain(..).chain([0.into()]));
        step.set(LATE, "raised", raised);
    }
    let temporaries = steps.iter().map(|step| step.temporaries).fold(0, usize::max);
    let mut css = (0..temporaries).map(|at| typed(&format!("v{at}"), "number", 0)).join("");
    css += &format!("#page{{--last:{}}}\n", steps.len() - 1);

    let mut users: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (number, step) in steps.iter().enumerate() {
        step.rules.iter().for_each(|rule| users.entry(rule).or_default().push(number));
    }
    let mut blocks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for ((selector, declarations), numbers) in users {
        blocks.entry((numbers, selector)).or_default().push(declarations);
    }
    for ((numbers, selector), all) in blocks {
        let when = numbers.iter().dedup().map(|step| format!("style(--step:{step})")).join(" or ");
        css += &format!("@container {when}{{{selector}{{{}}}}}\n", all.iter().join(";"));
    }
    css
}

/// For each box, an animation that sets a property to a multiple of its width.
fn readers(boxes: &[String], reads: usize) -> String {
    const TOP: i32 = 1 << 30;
    let list = |boxes: &[String], prefix: &str| {
        boxes.iter().map(|name| format!("{prefix}{name}")).join(",")
    };
    let mut css = format!("#page{{timeline-scope:{}}}\n", list(boxes, "--t"));
    for name in boxes {
        css += &typed(&format!("p{name}"), "integer", 0);
        css += &format!("@keyframes k{name}{{from{{--p{name}:{TOP}}}to{{--p{name}:-{TOP}}}}}\n");
    }
    for (reader, boxes) in boxes.chunks(reads).enumerate() {
        let (names, timelines) = (list(boxes, "k"), list(boxes, "--t"));
        css += &format!("#r{reader}{{animation-name:{names};animation-timeline:{timelines}}}\n");
    }
    css
}

//! Wraps a machine in a document, and lists its files.

use itertools::Itertools;

use crate::circuit::{Circuit, latches, register};
use crate::{Expr, Machine, Result, text};

pub struct File {
    /// A path within the page's folder.
    pub path: String,
    pub bytes: Vec<u8>,
}

/// The control that starts a run, and the messages of which `page.css` shows one.
pub const STATUS: &str = "\
<label><input type=checkbox id=run autocomplete=off> Run</label>
<div id=status role=status>
<p id=waiting>Loading. If this message stays, the page cannot run here. It needs a recent desktop \
Chrome, Edge or Chromium, with web fonts and animations allowed, at a moderate zoom.</p>
<p id=idle>Ready.</p>
<p id=busy>Working. Keep this tab in view.</p>
<p id=done>Done. Untick Run to change the input.</p>
<p id=out-of-range>Stopped: this input takes the model beyond the range that the page was \
calibrated for.</p>
<p id=long-prompt>Stopped: the prompt is too long. Untick Run and shorten it.</p>
</div>";

impl Machine {
    /// Keeps a number for each row of this pass, as `--out-ROW` inside elements of the class `out`.
    /// It is -1 until its row has run. Returns the rules for that.
    pub(crate) fn show(&mut self, number: Expr, rows: usize) -> String {
        let number = self.pin(number);
        self.step().set("shown", number);
        let write = |row| format!(".out{{--out-{row}:var(--shown)}}");
        let registered =
            (0..rows).map(|row| register(&format!("out-{row}"), "<number>", true, "-1"));
        registered.chain([latches("out", rows, self.now(), write)]).collect()
    }

    /// The files of the page, with `index.html` last.
    pub(crate) fn page(self, title: &str, inside: Circuit) -> Result<Vec<File>> {
        let Circuit { html, css, fonts } = self.circuit(inside)?;
        let path = |family: &str| format!("fonts/{family}.ttf");
        let face = |(family, _): &(String, _)| {
            format!("@font-face{{font-family:{family};src:url({})}}\n", path(family))
        };
        let css = [include_str!("page.css"), &fonts.iter().map(face).join(""), &css].concat();
        let title = text::html(title);
        let html = format!(
            "<!doctype html>\n<html lang=en translate=no>\n<meta charset=utf-8>\n\
             <meta http-equiv=Content-Security-Policy content=\"script-src 'none'\">\n\
             <meta name=viewport content=\"width=device-width\">\n<meta name=generator content=oneplan>\n\
             <title>{title}</title>\n<link rel=stylesheet href=model.css>\n<h1>{title}</h1>\n{html}\n</html>\n"
        );
        let fonts = fonts.into_iter().map(|(family, bytes)| File { path: path(&family), bytes });
        let texts = [("model.css", css), ("index.html", html)];
        let texts = texts.map(|(path, text)| File { path: path.into(), bytes: text.into() });
        Ok(fonts.chain(texts).collect())
    }
}

/// A drop-down list, with its label.
pub fn select(id: &str, label: &str, choices: impl Iterator<Item = impl AsRef<str>>) -> String {
    let choices = choices.map(|choice| format!("<option>{}", text::html(choice.as_ref()))).join("");
    let label = text::html(label);
    format!(
        "<label><span>{label}</span> <select id={id} autocomplete=off>{choices}</select></label>"
    )
}

/// Makes declarations for the whole page while a list is on one of its choices.
pub fn when_chosen(id: &str, choice: usize, declarations: &str) -> String {
    format!("#page:has(#{id}>:nth-child({}):checked){{{declarations}}}\n", choice + 1)
}

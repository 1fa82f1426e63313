//! Wraps a machine in a document, and lists its files.

use itertools::Itertools;
use rayon::prelude::*;

use crate::circuit::{Circuit, typed};
use crate::latch::latches;
use crate::{Expr, Machine, Result, Value, font, text};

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
<p id=idle hidden>Ready.</p>
<p id=busy hidden>Working. Keep this tab in view.</p>
<p id=done hidden>Done. Untick Run to change the input.</p>
<p id=out-of-range hidden>Stopped: this input takes the model beyond the range that the page was \
calibrated for.</p>
<p id=long-prompt hidden>Stopped: the prompt is too long. Untick Run and shorten it.</p>
<p id=lost hidden>Stopped: this browser did not keep a number as the page needs it to.</p>
</div>";

impl Machine {
    /// Keeps a number for each row of this pass, as `--out-ROW` inside elements of the class `out`
    /// that are children of `#shown`. It is -1 until its row has run.
    pub(crate) fn show(&mut self, number: Value, rows: usize) {
        self.early();
        let number = self.elements(number).remove(0);
        self.step().set("#shown", "put", number);
        self.step().set("#shown", "open", Expr::row());
        self.css.extend((0..rows).map(|row| typed(&format!("out-{row}"), "number", -1)));
        self.css += &latches("out", rows, |_| String::new());
    }

    /// The files of the page, with `index.html` last. No step restyles the `controls`.
    pub(crate) fn page(self, title: &str, controls: &str, inside: Circuit) -> Result<Vec<File>> {
        let Circuit { html, css, fonts } = self.circuit(inside)?;
        let path = |family: &str| format!("fonts/{family}.woff");
        let face = |(family, _): &(String, _)| {
            format!("@font-face{{font-family:{family};src:url({})}}\n", path(family))
        };
        let css = [include_str!("page.css"), &fonts.iter().map(face).join(""), &css].concat();
        let title = text::html(title);
        let html = format!(
            "<!doctype html>\n<html lang=en translate=no>\n<meta charset=utf-8>\n\
             <meta http-equiv=Content-Security-Policy content=\"script-src 'none'\">\n\
             <meta name=viewport content=\"width=device-width\">\n<meta name=generator content=oneplan>\n\
             <title>{title}</title>\n<link rel=stylesheet href=model.css>\n<h1>{title}</h1>\n\
             <div id=page>{controls}\n{html}</div>\n</html>\n"
        );
        let file = |(family, bytes): &(String, Vec<u8>)| File {
            path: path(family),
            bytes: font::compressed(bytes),
        };
        let fonts: Vec<_> = fonts.par_iter().map(file).collect();
        let texts = [("model.css", css), ("index.html", html)];
        let texts = texts.map(|(path, text)| File { path: path.into(), bytes: text.into() });
        Ok(fonts.into_iter().chain(texts).collect())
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

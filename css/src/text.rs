//! Puts outside text into HTML and CSS, where it must stay text.

use itertools::Itertools;

/// For an element's content or a quoted attribute.
pub fn html(text: &str) -> String {
    escaped(text, |code| format!("&#{code};"))
}

/// A counter style that shows each number from `first` on as one of some texts.
pub fn counter_style(name: &str, first: i32, texts: impl Iterator<Item = String>) -> String {
    let string = |text: String| format!("\"{}\"", escaped(&text, |code| format!("\\{code:x} ")));
    let symbols = texts.map(string).join(" ");
    format!("@counter-style {name}{{system:fixed {first};negative:\"\";symbols:{symbols}}}\n")
}

/// A regular expression that matches just this text.
pub fn regex(text: &str) -> String {
    escaped(text, |code| format!("\\u{{{code:x}}}"))
}

fn escaped(text: &str, escape: impl Fn(u32) -> String) -> String {
    let spell = |letter: char| match letter {
        _ if letter.is_alphanumeric() || letter == ' ' => letter.to_string(),
        _ => escape(letter.into()),
    };
    text.chars().map(spell).collect()
}

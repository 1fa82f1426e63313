//! Puts outside text into HTML and CSS, where it must stay text.

/// For an element's content or a quoted attribute.
pub fn html(text: &str) -> String {
    escaped(text, |code| format!("&#{code};"))
}

/// A CSS string, with its quotes.
pub fn css_string(text: &str) -> String {
    format!("\"{}\"", escaped(text, |code| format!("\\{code:x} ")))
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

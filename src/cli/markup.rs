//! Puts text into Markdown and into GitHub's workflow commands, where it must stay text.

use std::path::Path;

/// A path for a terminal: as typed, but with control characters escaped.
pub fn shown(path: &Path) -> String {
    let escaped = |letter: char| {
        if letter.is_control() { letter.escape_default().to_string() } else { letter.into() }
    };
    let path: String = path.to_string_lossy().chars().map(escaped).collect();
    // A line that starts so is a workflow command.
    if path.trim_start().starts_with("::") { format!("./{path}") } else { path }
}

/// Disarms the older form of command, which CI runners obey anywhere in a line. In JSON, the
/// escape means what it replaces.
pub fn inert(text: &str) -> String {
    text.replace("##[", r"##\u005b").replace("##vso[", r"##vso\u005b")
}

/// Text for a cell of a Markdown table.
pub fn cell(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '\n' => "<br>".into(),
        _ if letter.is_ascii_punctuation() && !",;=/'\"?%-".contains(letter) => {
            format!("\\{letter}")
        }
        _ => letter.to_string(),
    };
    text.chars().map(escaped).collect()
}

/// A workflow command that marks a file with an error.
pub fn annotation(file: &Path, title: &str, message: &str) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let file = property(&shown(file));
    format!("::error file={file},title={}::{}", property(title), data(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_stays_text() {
        assert_eq!(cell("a|b\n<img> [x](y) `z`"), r"a\|b<br>\<img\> \[x\]\(y\) \`z\`");
    }

    #[test]
    fn an_annotation_stays_one_command() {
        assert_eq!(
            annotation(Path::new("a,b:\n.onnx"), "no", "100%\n::stop-commands::x"),
            r"::error file=a%2Cb%3A\n.onnx,title=no::100%25%0A::stop-commands::x"
        );
    }
}

//! Shrinks a WGSL module, which every visitor of a page downloads.
//!
//! It handles the WGSL of our own templates, in which no declared name is also that of a built-in
//! function that the module calls.

use std::collections::HashMap;

use itertools::Itertools;

/// Drops comments, spaces and unused declarations, and shortens every name but the entry points'.
pub fn minify(code: &str) -> String {
    let tokens = code.lines().flat_map(|line| tokens(line.split("//").next().unwrap_or(line)));
    let mut items = items(tokens);
    while let Some(unused) = (0..items.len()).find(|&item| !is_used(&items, item)) {
        items.remove(unused);
    }

    let declared = items.iter().flat_map(|item| declared(item).skip(is_entry(item).into()));
    let names: HashMap<_, _> = declared.unique().zip(short_names()).collect();
    let mut text = String::new();
    for item in &items {
        for (before, token) in [""].iter().chain(item).tuple_windows() {
            let renamed = names.get(token).filter(|_| ![".", "@"].contains(before));
            let token = renamed.map_or(*token, String::as_str);
            if text.chars().next_back().zip(token.chars().next()).is_some_and(would_fuse) {
                text.push(' ');
            }
            text += token;
        }
        text.push('\n');
    }
    text
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn would_fuse((left, right): (char, char)) -> bool {
    (is_word(left) && is_word(right)) || (left, right) == ('-', '-')
}

/// Words, and every other character alone.
fn tokens(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = line;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let word = rest.len() - rest.trim_start_matches(is_word).len();
        let token;
        (token, rest) = rest.split_at_checked(word.max(1))?;
        Some(token)
    })
}

/// The tokens of each declaration at module scope.
fn items<'a>(tokens: impl Iterator<Item = &'a str>) -> Vec<Vec<&'a str>> {
    let (mut items, mut item, mut depth) = (Vec::new(), Vec::new(), 0);
    for token in tokens {
        item.push(token);
        depth += i32::from(token == "{") - i32::from(token == "}");
        if depth == 0 && [";", "}"].contains(&token) {
            items.push(std::mem::take(&mut item));
        }
    }
    items
}

fn is_entry(item: &[&str]) -> bool {
    item.starts_with(&["@", "compute"])
}

fn is_used(items: &[Vec<&str>], item: usize) -> bool {
    let name = declared(&items[item]).next();
    let mut others = items.iter().enumerate().filter(|&(other, _)| other != item);
    is_entry(&items[item])
        || others.any(|(_, other)| name.is_some_and(|name| other.contains(&name)))
}

/// The names that an item declares, starting with its own.
fn declared<'a>(item: &[&'a str]) -> impl Iterator<Item = &'a str> {
    item.iter().tuple_windows().filter_map(|(&before, &name, &after)| {
        let is_declared = ["fn", "let", "var", "const"].contains(&before) || after == ":";
        (is_declared && name.starts_with(is_word)).then_some(name)
    })
}

/// Single letters, and then a capital with a number, which no type's name is.
fn short_names() -> impl Iterator<Item = String> {
    let letters = ('a'..='z').chain('A'..='Z');
    let pairs = (1..).flat_map(move |n| ('A'..='Z').map(move |letter| format!("{letter}{n}")));
    letters.map(String::from).chain(pairs)
}

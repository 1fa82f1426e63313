//! Pattern files are checked when they load.

use std::time::{Duration, Instant};

use oneplan::recognise::Library;
use oneplan::recognise::pattern::Pattern;

const HEAD: &str = "layer map\nrows r\nfeatures c\ntensors a b\n";

#[test]
fn a_faulty_pattern_is_named_with_its_line_and_fault() {
    let faults = [
        ("out[r,c] = a[r,c] + ", "line 5: cannot read it"),
        ("out[r,c] = a[r,c] + z[r,c]", "`z[r,c]` is neither declared nor defined"),
        ("out[r,c] = a[r,c] + b[r,k]", "`k` is not a declared axis"),
        ("out[r,c] = a[r,c] + b[r,c] * a[c,r]", "`a[c,r]` has other axes elsewhere"),
        ("out[r,c] = a[r,c] + b[r,r]", "has an axis twice"),
        ("out[r,c] = sum(c) a[r,c] * b[r,c]", "must have just the free axes [r]"),
        ("out[r,c] = a[r,c] + sum(c) b[r]", "nothing under `sum(c)` has that axis"),
        ("out[r,c] = a[r,c] + a[r,c]", "`b` is never used"),
        ("out[c,r] = a[r,c] + b[r,c]", "rows before its features"),
        ("out[r,c] = a[r,c] + b[r,c]\nout[r,c] = out[r,c] + b[r,c]", "is defined by itself"),
        ("numbers s t\nout[r,c] = s * t * a[r,c] + b[r,c]", "has two numbers"),
        ("layer norm", "a pattern is one layer"),
        ("out[r,c] = a[r,c] + b[r,c] / 0", "cannot read it"),
        ("weights a", "`a` is declared twice"),
    ];
    for (body, fault) in faults {
        let message = Pattern::load("test", &format!("{HEAD}{body}")).unwrap_err().to_string();
        assert!(message.starts_with("test.pattern, line") && message.contains(fault), "{message}");
    }
}

#[test]
fn line_ends_and_comments_do_not_matter() {
    let text = format!("{HEAD}out[r,c] = a[r,c] + b[r,c]");
    let saved = text.replace('\n', " # why\r\n\r\n");
    assert_eq!(Pattern::load("a", &text).unwrap().forms, Pattern::load("b", &saved).unwrap().forms);
}

/// `ONEPLAN_FUZZ_SECONDS` makes it a long run.
#[test]
fn damaged_patterns_load_or_fail_cleanly() {
    let mut texts = Vec::from_iter(Library::built_in_files().map(|(_, text)| text));
    texts.sort();
    let seconds = std::env::var("ONEPLAN_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let end = Instant::now() + Duration::from_secs(seconds);
    let (mut rng, mut tried, mut loaded) = (fastrand::Rng::with_seed(5), 0, 0);
    while tried < 3000 || Instant::now() < end {
        let pieces = |rng: &mut fastrand::Rng| {
            let text = &texts[rng.usize(..texts.len())];
            Vec::from_iter(text.split_inclusive(|c: char| !c.is_alphabetic()))
        };
        let (mut own, other) = (pieces(&mut rng), pieces(&mut rng));
        for _ in 0..rng.usize(1..4) {
            let (at, from) = (rng.usize(..own.len()), rng.usize(..other.len()));
            let odd = ["(", "é", "\0", "1e999", "\n", "sum(", "-"][rng.usize(..7)];
            match rng.u8(..4) {
                0 => own[at] = "",
                1 => own[at] = other[from],
                2 => drop(own.splice(at..at, other[from..].iter().copied().take(rng.usize(..40)))),
                _ => drop(own.splice(at..at, vec![odd; rng.usize(1..150)])),
            }
        }
        match Library::load([("fuzzed", &*own.concat())]) {
            Ok(library) => loaded += library.layers.len() + library.missing.len(),
            Err(error) => assert!(error.line > 0 && !error.fault.is_empty()),
        }
        tried += 1;
    }
    println!("{loaded} of {tried} damaged patterns loaded");
    assert!((1..tried).contains(&loaded));
}

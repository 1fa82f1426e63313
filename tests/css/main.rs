//! The CSS target, in Chromium with script disabled.

mod browser;
#[path = "../common/mod.rs"]
mod common;
mod primitives;
mod scorer;
#[allow(dead_code)]
#[path = "../cli/user.rs"]
mod user;
mod writer;

/// Asserts that numbers agree as closely as the widths of glyphs let them.
#[track_caller]
fn assert_near(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    let near = |(a, b): (&f32, &f32)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    assert!(found.iter().zip(expected).all(near), "found {found:?}\nexpected {expected:?}");
}

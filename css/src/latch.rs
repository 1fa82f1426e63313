//! Properties that a delayed transition holds at their old value.

use itertools::Itertools;

/// Makes the elements of a class hold `--CLASS-0` and so on. The one that their parent's `--open`
/// names is let go, and takes the value of `--put`, with that number's further declarations.
pub fn latches(class: &str, count: usize, further: impl Fn(usize) -> String) -> String {
    let holding = |open: Option<usize>| {
        let held = (0..count).filter(|&at| Some(at) != open).map(|at| format!("--{class}-{at}"));
        format!("transition-property:{}", held.chain(["--spare".into()]).join(","))
    };
    let write = |at| {
        let (holding, further) = (holding(Some(at)), further(at));
        format!(
            "@container style(--open:{at}){{.{class}{{{holding};--{class}-{at}:var(--put);{further}}}}}\n"
        )
    };
    format!(".{class}{{{}}}\n{}", holding(None), (0..count).map(write).join(""))
}

//! Progress bars, which show only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar over `length` steps, which clears itself when dropped.
pub fn bar(length: u64, label: &'static str) -> ProgressBar {
    styled(ProgressBar::new(length), "{prefix} {wide_bar} {percent}% {msg} ({eta} left)", label)
}

/// For work of unknown length.
pub fn spinner(label: &'static str) -> ProgressBar {
    styled(ProgressBar::new_spinner(), "{prefix} {spinner} {msg}", label)
}

fn styled(bar: ProgressBar, template: &str, label: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    bar.with_style(style).with_prefix(label).with_finish(ProgressFinish::AndClear)
}

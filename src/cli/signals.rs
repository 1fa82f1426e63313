//! Lets a write that is interrupted clear up after itself.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// Runs a command's last step, and only then lets a signal that came meanwhile end the process.
pub fn deferred<T>(write: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let interruption = oneplan::interruption();
    for signal in [SIGINT, SIGTERM] {
        flag::register_usize(signal, Arc::clone(interruption), signal as usize)?;
    }
    // With a handler, a file past the size that `ulimit` allows is an error like a full disk.
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    let outcome = write();
    match interruption.load(Ordering::Relaxed) {
        0 => {}
        signal => low_level::emulate_default_handler(signal as i32)?,
    }
    outcome
}

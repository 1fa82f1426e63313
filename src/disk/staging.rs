//! Writes a set of files: all of them whole, or none.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tempfile::TempPath;

use crate::{Error, Result};

const PREFIX: &str = ".oneplan-";
const SUFFIX: &str = ".tmp";
/// How much is written between two looks at [`interruption`].
const CHUNK_BYTES: usize = 1 << 20;

/// A signal handler may store any number but 0 here. Writing then stops, and leaves nothing.
pub fn interruption() -> &'static Arc<AtomicUsize> {
    static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
    &SIGNAL
}

/// Writes the files that `choose` names, by their paths in `folder`, and in that order. No other
/// oneplan writes there meanwhile, so what `choose` finds in the folder is what gets replaced.
pub fn write_files<B: AsRef<[u8]>>(
    folder: &Path,
    choose: impl FnOnce() -> Result<Vec<(PathBuf, B)>>,
) -> Result<()> {
    let here = Path::new(".").join(folder);
    let missing = Vec::from_iter(here.ancestors().take_while(|folder| !folder.exists()));
    let write = || {
        let _lock = locked(&here).map_err(|error| unwritable(folder, &error))?;
        let mut staged = Vec::new();
        for (name, bytes) in choose()? {
            let path = folder.join(name);
            let file = stage(&here, &path, bytes.as_ref());
            staged.push((file.map_err(|error| unwritable(&path, &error))?, path));
        }
        // All are staged before any is renamed, so that a full disk leaves the old files working.
        staged.into_iter().try_for_each(|(file, path)| {
            file.persist(&path).map_err(|failure| unwritable(&path, &failure.error))
        })
    };
    write().inspect_err(|_| missing.iter().for_each(|folder| _ = fs::remove_dir(folder)))
}

/// Waits for the folder, and clears out what a killed run left. Windows cannot lock a folder.
fn locked(folder: &Path) -> io::Result<Option<File>> {
    fs::create_dir_all(folder)?;
    let Ok(lock) = File::open(folder) else { return Ok(None) };
    while let Err(error) = lock.try_lock() {
        let TryLockError::WouldBlock = error else { return Ok(None) };
        stop_if_interrupted()?;
        std::thread::sleep(Duration::from_millis(10));
    }
    for entry in fs::read_dir(folder)?.flatten() {
        let is_staged = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
        if entry.file_name().to_str().is_some_and(is_staged) {
            _ = fs::remove_file(entry.path());
        }
    }
    Ok(Some(lock))
}

fn stage(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<TempPath> {
    if fs::metadata(path).is_ok_and(|present| !present.is_file()) {
        return Err(io::Error::other("it is a folder, a pipe or a device"));
    }
    // Created like any other file, so that a web server may read it as the umask allows.
    let create = |path: &Path| File::create_new(path);
    let mut file =
        tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(folder, create)?;
    for chunk in bytes.chunks(CHUNK_BYTES) {
        file.as_file_mut().write_all(chunk)?;
        stop_if_interrupted()?;
    }
    fs::create_dir_all(Path::new(".").join(path.with_file_name("")))?;
    Ok(file.into_temp_path())
}

fn stop_if_interrupted() -> io::Result<()> {
    match interruption().load(Ordering::Relaxed) {
        0 => Ok(()),
        _ => Err(io::Error::other("the command was interrupted")),
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::unreadable(format!("cannot write {path:?}: {error}"), "choose another place with -o")
}

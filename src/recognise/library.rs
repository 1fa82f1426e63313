//! The patterns as a set: each fits its builder, and no two tie.

use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use itertools::Itertools;

use super::build::builder;
use super::pattern::{Outcome, Pattern, PatternError, first_tie};
use crate::{Error, Result};

#[derive(Debug)]
pub struct Library {
    /// These alone decide whether a model compiles.
    pub layers: Vec<Pattern>,
    /// These only put a name to what a refused model needs.
    pub missing: Vec<Pattern>,
}

impl Library {
    /// Takes the name and the text of each file, in any order.
    pub fn load<'a>(
        files: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, PatternError> {
        let (mut layers, mut missing) = (Vec::new(), Vec::new());
        for (name, text) in files.into_iter().sorted() {
            let pattern = Pattern::load(name, text)?;
            let Outcome::Layer(layer) = &pattern.outcome else {
                missing.push(pattern);
                continue;
            };
            let fits = builder(layer).and_then(|builder| builder.signature.check(&pattern));
            fits.map_err(|fault| pattern.error(fault))?;
            layers.push(pattern);
        }
        match first_tie(&layers).or_else(|| first_tie(&missing)) {
            Some([a, b]) if a.name == b.name => {
                Err(a.error("two of its alternatives could match equally well".into()))
            }
            Some([a, b]) => Err(b.error(format!(
                "it could match as well as {}.pattern, line {}; merge the two, or make one say more",
                a.name, a.last_line
            ))),
            None => Ok(Self { layers, missing }),
        }
    }

    /// The name and text of each file in `patterns/`, as the compiler was built with them.
    pub fn built_in_files() -> impl Iterator<Item = (&'static str, &'static str)> {
        static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/patterns");
        let files = FILES.files().chain(FILES.dirs().flat_map(Dir::files));
        files.filter_map(|file| {
            let name = file.path().file_name()?.to_str()?.strip_suffix(".pattern")?;
            Some((name, file.contents_utf8()?))
        })
    }

    pub fn built_in() -> Result<&'static Self> {
        static LIBRARY: LazyLock<Result<Library, PatternError>> =
            LazyLock::new(|| Library::load(Library::built_in_files()));
        LIBRARY.as_ref().map_err(|error| Error::bug(error.to_string()))
    }
}

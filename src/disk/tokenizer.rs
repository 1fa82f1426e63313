//! Finds the tokenizer that belongs to a model.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use oneplan_format::File;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::read::Confinement;
use crate::{Compiled, Error, Result};

const NAME: &str = "tokenizer.json";
/// The Hugging Face hub keeps ONNX files in this folder, and their tokenizer beside it.
const HUB_FOLDER: &str = "onnx";

#[derive(Clone, Debug)]
pub struct Found {
    pub path: PathBuf,
    pub bytes: Bytes,
}

/// The `tokenizer.json` beside a model or above its `onnx` folder, or else the copy that compiling
/// left with the model.
pub fn find(model: &Path) -> Result<Option<Found>> {
    let folder = model.with_file_name("");
    let real = Path::new(".").join(&folder).canonicalize().unwrap_or_default();
    let above = real.ends_with(HUB_FOLDER).then(|| folder.join(".."));
    let own_name = format!("{}.{NAME}", model.file_stem().unwrap_or_default().to_string_lossy());
    let shared =
        [folder.clone()].into_iter().chain(above).find(|folder| folder.join(NAME).exists());
    let shared = shared.map(|folder| read(&folder, NAME, model)).transpose()?;
    let own = folder.join(&own_name).exists().then(|| read(&folder, &own_name, model));
    match (shared, own) {
        (Some(shared), Some(Ok(own)))
            if File::describing(&own_name, &own.bytes).check(&shared.bytes).is_err()
                && has_neighbours(model) =>
        {
            let (own, shared) = (own.path, shared.path);
            Err(Error::unreadable(
                format!("{own:?} and {shared:?} differ, and either could belong to {model:?}"),
                format!("if {shared:?} is this model's, delete {own:?}; if not, move it away"),
            ))
        }
        (Some(shared), _) => Ok(Some(shared)),
        (None, own) => own.transpose(),
    }
}

/// Whether another model lies near enough to own the `tokenizer.json` that this one finds.
fn has_neighbours(model: &Path) -> bool {
    let entries = std::fs::read_dir(Path::new(".").join(model.with_file_name("")));
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).any(|path| {
        let is_model = path.extension().is_some_and(|extension| extension == "onnx");
        path.ends_with(HUB_FOLDER) || (is_model && path.file_name() != model.file_name())
    })
}

fn read(folder: &Path, name: &str, model: &Path) -> Result<Found> {
    #[derive(Deserialize)]
    struct Tokenizer {
        #[serde(rename = "model")]
        _model: IgnoredAny,
    }

    let path = folder.join(name);
    let unusable = |why: String| {
        let remedy = "put a copy of the model's tokenizer there, or remove it";
        Error::unreadable(format!("{path:?} cannot be read: {why}"), remedy)
    };
    let bytes =
        Confinement::new(folder, model).load(name).map_err(|error| unusable(error.to_string()))?;
    if let Some(impostor) = oneplan_format::Error::impostor("it", &bytes) {
        return Err(unusable(impostor.to_string().lines().take(1).collect()));
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    // The parser's own message could quote a private file.
    serde_json::from_slice::<Tokenizer>(json)
        .map_err(|_| unusable("it is not a tokenizer".into()))?;
    Ok(Found { bytes: bytes.slice_ref(json), path })
}

impl Compiled {
    /// Pins the tokenizer of the model at this path, if the plan takes one and there is one.
    pub fn with_tokenizer_of(mut self, model: &Path) -> Result<Self> {
        if let Some(pin) = &mut self.plan.tokenizer {
            self.tokenizer = find(model)?.map(|found| found.bytes);
            let name = format!("{}.{NAME}", self.stem);
            pin.file = self.tokenizer.as_ref().map(|bytes| File::describing(&name, bytes));
        }
        Ok(self)
    }
}

//! Turns `{"text": ...}` into tensors with the model's own `tokenizer.json`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use oneplan::IDS;
use oneplan::error::Quoted;
use oneplan::tokenizer::{Found, find};
use oneplan_format::{Call, Extent, File, Input, Plan};
use tokenizers::{EncodeOptions, Override, TruncationParams};

use crate::markup::shown;

/// Loaded when the first case needs it.
pub struct Tokenizer {
    place: Place,
    loaded: OnceLock<Result<tokenizers::Tokenizer, String>>,
}

enum Place {
    /// With the model at this path.
    Sought(PathBuf),
    /// In this folder, if the plan pins a file.
    Pinned(PathBuf, Option<File>),
}

impl Tokenizer {
    pub fn of_model(model: &Path) -> Self {
        Self { place: Place::Sought(model.into()), loaded: OnceLock::new() }
    }

    pub fn of_plan(plan: &Plan, path: &Path) -> Self {
        let place = match &plan.tokenizer {
            Some(pin) => Place::Pinned(path.with_file_name(""), pin.file.clone()),
            None => Place::Sought(path.with_file_name(&plan.files[0].path)),
        };
        Self { place, loaded: OnceLock::new() }
    }

    fn read(&self) -> anyhow::Result<Found> {
        match &self.place {
            Place::Sought(model) => find(model)?.ok_or_else(|| {
                anyhow::anyhow!("\"text\" needs the model's tokenizer.json beside {model:?}")
            }),
            Place::Pinned(folder, Some(file)) => {
                let bytes = file.read(folder)?;
                file.check(&bytes)?;
                Ok(Found { path: folder.join(&file.path), bytes: bytes.into() })
            }
            Place::Pinned(_, None) => anyhow::bail!(
                "\"text\" needs a tokenizer, and the model was compiled without one\n  \
                 remedy: put its tokenizer.json beside it, and compile it again"
            ),
        }
    }

    fn load(&self) -> Result<tokenizers::Tokenizer, String> {
        let Found { path, bytes } = self.read().map_err(|error| error.to_string())?;
        crate::note(format_args!("tokenizer: {}", shown(&path)));
        tokenizers::from_bytes(bytes)
            .map_err(|error| format!("cannot read {path:?}: {}", Quoted(&error.to_string())))
    }

    pub fn encode(
        &self,
        plan: &Plan,
        text: &str,
        pair: Option<&str>,
        truncate: bool,
    ) -> Result<Call, String> {
        let tokenizer = self.loaded.get_or_init(|| self.load()).as_ref()?;
        let axis = token_axis(plan)?;
        let room = axis.at(&plan.dims.iter().map(|dim| dim.max).collect::<Vec<_>>());
        // The file's own padding and truncation would waste work and cut text in silence.
        let mut options = EncodeOptions::default();
        options.padding = Override::Off;
        options.truncation =
            if truncate { TruncationParams::new(room).into() } else { Override::Off };
        let encodings = match pair {
            Some(pair) => tokenizer.encode((text, pair), &options),
            None => tokenizer.encode(text, &options),
        };
        let encodings = encodings.wait().map_err(|error| format!("cannot tokenize: {error}"))?;
        let (ids, types) = (encodings[0].ids(), encodings[0].type_ids().unwrap_or_default());
        if ids.len() > room {
            let count = ids.len();
            return Err(format!(
                "the text has {count} tokens, but the model takes {room}; \
                 shorten it, or ask for truncation"
            ));
        }

        let mut dims = vec![1; plan.dims.len()];
        if let Extent::Scaled(factor, dim) = axis {
            dims[dim] = (ids.len() as u32).div_ceil(factor).max(1);
        }
        let length = axis.at(&dims);
        if length > ids.len() && !plan.inputs.iter().any(|input| input.name == "attention_mask") {
            return Err(format!("the model takes exactly {length} tokens, and has no mask"));
        }
        let fill = |input: &Input| {
            let mut row: Vec<i32> = match input.name.as_str() {
                IDS => ids.iter().map(|&id| id as i32).collect(),
                "attention_mask" => vec![1; ids.len()],
                "token_type_ids" => types.iter().map(|&kind| kind.into()).collect(),
                other => return Err(format!("a tokenizer cannot fill input {}", Quoted(other))),
            };
            row.resize(length, 0);
            Ok(row.repeat(input.shape.first().map_or(1, |rows| rows.at(&dims))))
        };
        let call = Call { inputs: plan.inputs.iter().map(fill).collect::<Result<_, _>>()?, dims };
        plan.check(&call)
            .map_err(|error| format!("the tokenizer does not suit the model: {error}"))?;
        Ok(call)
    }
}

fn token_axis(plan: &Plan) -> Result<Extent, String> {
    match plan.inputs.iter().find(|input| input.name == IDS).map(|input| &*input.shape) {
        Some(&[_, axis]) => Ok(axis),
        _ => Err("\"text\" needs a model with an input \"input_ids\" of [batch, length]".into()),
    }
}

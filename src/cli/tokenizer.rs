//! Turns `{"text": ...}` into tensors with the model's own `tokenizer.json`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Context;
use oneplan::Existing;
use oneplan::error::Quoted;
use oneplan_format::{Call, Extent, Input, Plan};
use tokenizers::{EncodeOptions, Override, TruncationParams};

use crate::markup::shown;

const FILE: &str = "tokenizer.json";

/// Loaded when the first case needs it.
pub struct Tokenizer {
    model: PathBuf,
    loaded: OnceLock<Result<tokenizers::Tokenizer, String>>,
}

/// The file beside a model or plan, or one folder up, where the Hugging Face hub keeps it.
pub fn find(model: &Path) -> Option<PathBuf> {
    let places = [model.with_file_name(FILE), model.with_file_name("..").join(FILE)];
    places.into_iter().find(|path| path.is_file())
}

/// The copy of a model's tokenizer that a plan in another folder needs, if it needs one.
pub fn copy_for(
    plan: &Plan,
    model: &Path,
    folder: &Path,
    existing: Existing,
) -> anyhow::Result<Option<(PathBuf, Vec<u8>)>> {
    let Some(own) = find(model).filter(|_| token_axis(plan).is_ok()) else { return Ok(None) };
    let own = std::fs::read(&own).with_context(|| format!("cannot read {own:?}"))?;
    let copy = folder.join(FILE);
    if find(&copy).is_some_and(|found| std::fs::read(found).is_ok_and(|found| found == own)) {
        return Ok(None);
    }
    anyhow::ensure!(
        existing == Existing::Replace || !copy.exists(),
        "{copy:?} is not this model's tokenizer\n  \
         remedy: choose another folder, or pass --force to replace that file"
    );
    Ok(Some((copy, own)))
}

impl Tokenizer {
    pub fn of(model: &Path) -> Self {
        Self { model: model.into(), loaded: OnceLock::new() }
    }

    fn load(&self) -> Result<tokenizers::Tokenizer, String> {
        let model = &self.model;
        let path =
            find(model).ok_or(format!("\"text\" needs the model's {FILE} beside {model:?}"))?;
        crate::note(format_args!("tokenizer: {}", shown(&path)));
        tokenizers::from_file(&path)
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
                "input_ids" => ids.iter().map(|&id| id as i32).collect(),
                "attention_mask" => vec![1; ids.len()],
                "token_type_ids" => types.iter().map(|&kind| kind.into()).collect(),
                other => return Err(format!("a tokenizer cannot fill input {}", Quoted(other))),
            };
            row.resize(length, 0);
            Ok(row.repeat(input.shape.first().map_or(1, |rows| rows.at(&dims))))
        };
        let call = Call { inputs: plan.inputs.iter().map(fill).collect::<Result<_, _>>()?, dims };
        plan.check(&call).map_err(|error| format!("{FILE} does not suit the model: {error}"))?;
        Ok(call)
    }
}

fn token_axis(plan: &Plan) -> Result<Extent, String> {
    match plan.inputs.iter().find(|input| input.name == "input_ids").map(|input| &*input.shape) {
        Some(&[_, axis]) => Ok(axis),
        _ => Err("\"text\" needs a model with an input \"input_ids\" of [batch, length]".into()),
    }
}

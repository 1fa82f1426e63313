//! `oneplan compile --target css`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use oneplan::css::{self, File, Form};
use oneplan::graph::Graph;
use oneplan::{Error, Existing, Options};

use crate::tokenizer;

/// What every page that oneplan writes says of itself.
const SIGNATURE: &str = "<meta name=generator content=oneplan>";

/// Builds the page for a model, and adds the files that it reads to `inputs`.
pub fn page(
    graph: &Graph,
    model: &Path,
    form: Option<&Path>,
    options: &Options,
    inputs: &mut Vec<PathBuf>,
) -> Result<Vec<File>> {
    let plain = Options { bounds: options.bounds.clone(), ..Options::default() };
    ensure!(*options == plain, "--precision, --pool and --normalize do not apply to --target css");
    let mut read = |path: &Path| {
        inputs.push(path.into());
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
        anyhow::Ok(text.trim_start_matches('\u{FEFF}').to_owned())
    };
    if let Some(form) = form {
        let form = Form::parse(&read(form)?)?;
        return Ok(css::scorer(&oneplan::compile(graph, options)?, &form)?);
    }
    let layers = oneplan::check(graph, options)?;
    if layers.text.is_some() {
        bail!(Error::unreadable(
            "a scorer's page needs its controls",
            "pass --form; see docs/css.md"
        ));
    }
    let Some(tokenizer) = tokenizer::find(model) else {
        bail!(Error::unreadable(
            "a page that takes a prompt needs the model's tokenizer.json",
            "put that file beside the model",
        ));
    };
    let title = model.file_stem().unwrap_or_default().to_string_lossy();
    Ok(css::writer(&layers, &read(&tokenizer)?, &title)?)
}

/// Writes a page over an earlier one, but over nothing else unless told to. Returns its address.
pub fn write(
    files: &[File],
    folder: &Path,
    existing: Existing,
    inputs: &[PathBuf],
) -> Result<PathBuf> {
    let index = folder.join("index.html");
    let is_page = std::fs::read_to_string(&index).is_ok_and(|html| html.contains(SIGNATURE));
    for path in files.iter().map(|file| folder.join(&file.path)) {
        oneplan::refuse_to_overwrite(&path, inputs)?;
        if path.exists() && !is_page && existing == Existing::Keep {
            bail!(Error::unreadable(
                format!("{path:?} is not part of a page that oneplan wrote"),
                "choose another folder, or pass --force to replace that file",
            ));
        }
    }
    let old_style = std::fs::read_to_string(folder.join("model.css")).unwrap_or_default();
    // A run that stops half way must not leave the old page over a mix of old and new fonts.
    oneplan::write_atomically(&index, SIGNATURE.as_bytes())?;
    for file in files {
        oneplan::write_atomically(&folder.join(&file.path), &file.bytes)?;
    }
    if is_page {
        remove_old_fonts(files, folder, &old_style, inputs)?;
    }
    Ok(index)
}

/// Removes the fonts that only the earlier page's stylesheet names.
fn remove_old_fonts(files: &[File], folder: &Path, style: &str, inputs: &[PathBuf]) -> Result<()> {
    let fonts = folder.join("fonts");
    for entry in std::fs::read_dir(&fonts).with_context(|| format!("cannot list {fonts:?}"))? {
        let path = entry?.path();
        let name = format!("fonts/{}", path.file_name().unwrap_or_default().to_string_lossy());
        if files.iter().all(|file| file.path != name) && style.contains(&format!("src:url({name})"))
        {
            oneplan::refuse_to_overwrite(&path, inputs)?;
            std::fs::remove_file(&path).with_context(|| format!("cannot remove {path:?}"))?;
        }
    }
    Ok(())
}

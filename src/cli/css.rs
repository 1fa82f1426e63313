//! `oneplan compile --target css`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use oneplan::css::{self, File, Form};
use oneplan::graph::Graph;
use oneplan::{Error, Existing, Options};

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
    if let Some(form) = form {
        inputs.push(form.into());
        let text =
            std::fs::read_to_string(form).with_context(|| format!("cannot read {form:?}"))?;
        let form = Form::parse(text.trim_start_matches('\u{FEFF}'))?;
        return Ok(css::scorer(&oneplan::compile(graph, options)?, &form)?);
    }
    let layers = oneplan::check(graph, options)?;
    if layers.text.is_some() {
        bail!(Error::unreadable(
            "a scorer's page needs its controls",
            "pass --form; see docs/css.md"
        ));
    }
    let Some(tokenizer) = oneplan::tokenizer::find(model)? else {
        bail!(Error::unreadable(
            "a page that takes a prompt needs the model's tokenizer.json",
            "put that file beside the model",
        ));
    };
    let title = model.file_stem().unwrap_or_default().to_string_lossy();
    inputs.push(tokenizer.path);
    Ok(css::writer(&layers, str::from_utf8(&tokenizer.bytes)?, &title)?)
}

/// Writes a page over an earlier one, but over nothing else unless told to. Returns its address.
pub fn write(
    files: &[File],
    folder: &Path,
    existing: Existing,
    inputs: &[PathBuf],
) -> Result<PathBuf> {
    let index = folder.join("index.html");
    let mut old_style = None;
    oneplan::write_files(folder, || {
        let is_page = std::fs::read_to_string(&index).is_ok_and(|html| html.contains(SIGNATURE));
        for path in files.iter().map(|file| folder.join(&file.path)) {
            oneplan::refuse_to_overwrite(&path, inputs)?;
            if path.exists() && !is_page && existing == Existing::Keep {
                return Err(Error::unreadable(
                    format!("{path:?} is not part of a page that oneplan wrote"),
                    "choose another folder, or pass --force to replace that file",
                ));
            }
        }
        old_style = std::fs::read_to_string(folder.join("model.css")).ok().filter(|_| is_page);
        Ok(files.iter().map(|file| (PathBuf::from(&file.path), &file.bytes)).collect())
    })?;
    if let Some(style) = old_style {
        remove_old_fonts(files, folder, &style, inputs)?;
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

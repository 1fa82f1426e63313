use std::path::{Path, PathBuf};

use oneplan::{Existing, Options};

const MODEL: &str = "../../plans/connect4.onnx";

fn main() {
    if let Err(error) = embed(Path::new(MODEL)) {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

fn embed(model: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let compiled = oneplan::compile_file(model, &Options::default())?;
    for file in &compiled.plan.files[..compiled.sources] {
        println!("cargo::rerun-if-changed={}", model.with_file_name(&file.path).display());
    }
    let plan = compiled.write(&out, Existing::Replace, &[])?;
    let files = compiled.plan.files.iter().map(|file| out.join(&file.path));
    let files: String = files.map(|path| format!("include_bytes!({path:?}),")).collect();
    let layers = out.join(&compiled.plan.layers.as_ref().ok_or("the plan has no layers")?.path);
    let code = format!(
        "const PLAN: &[u8] = include_bytes!({plan:?});
         const FILES: &[&[u8]] = &[{files}];
         const LAYERS: &[u8] = include_bytes!({layers:?});"
    );
    Ok(std::fs::write(out.join("model.rs"), code)?)
}

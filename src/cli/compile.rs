//! `oneplan compile`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use oneplan::Existing;

use crate::markup::shown;
use crate::options::Flags;
use crate::{Verdict, css, note, print, quantize, signals, stale};

const EXAMPLES: &str = "\
Examples:
  oneplan compile model.onnx
  oneplan compile model.onnx -o public/model --dim length=128
  oneplan compile minilm.onnx --pool mean --normalize
  oneplan compile model.onnx --check
  oneplan compile gpt2/model.onnx --target css --dim length=48 -o page";

/// Write MODEL.plan.json and its WGSL. Needs no GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// The folder to write to, which gets a copy of the model too [default: the model's own]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace files in that folder that are not oneplan's earlier output for this model
    #[arg(long)]
    force: bool,
    /// Write nothing; fail if the plan on disk is stale, and say what changed
    #[arg(long, conflicts_with = "force")]
    check: bool,
    /// Report a stale plan as a GitHub Actions annotation too
    #[arg(long, requires = "check")]
    annotate: bool,
    /// What runs the model
    #[arg(long, value_enum, default_value = "webgpu", requires_if("css", "output"))]
    target: Target,
    /// The controls of a scorer's page, for --target css
    #[arg(long, value_name = "FORM.json")]
    form: Option<PathBuf>,
    #[command(flatten)]
    quantize: quantize::Flags,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Target {
    /// A plan and its WGSL
    Webgpu,
    /// A page of CSS and fonts that needs no script
    Css,
}

pub fn run(args: Args) -> Result<Verdict> {
    let folder = args.output.clone().unwrap_or_else(|| args.model.with_file_name(""));
    let graph = oneplan::read::read_file(&args.model)?;
    let inputs = graph.files.iter().map(|file| args.model.with_file_name(&file.path));
    let mut inputs: Vec<_> = inputs.collect();
    let options = args.flags.options();
    let graph = args.quantize.applied(graph, &args.model, &options)?;
    let existing = if args.force { Existing::Replace } else { Existing::Keep };
    if args.target == Target::Css {
        ensure!(!args.check, "--check does not apply to --target css");
        let files = css::page(&graph, &args.model, args.form.as_deref(), &options, &mut inputs)?;
        print(shown(&signals::deferred(|| css::write(&files, &folder, existing, &inputs))?))?;
        return Ok(Verdict::Yes);
    }
    ensure!(args.form.is_none(), "--form needs --target css");
    let compiled = oneplan::compile(&graph, &options)?.with_tokenizer_of(&args.model)?;
    if args.check {
        return stale::report(&compiled, &folder, args.annotate);
    }
    let plan = signals::deferred(|| Ok(compiled.write(&folder, existing, &inputs)?))?;
    graph.notes.iter().for_each(|text| note(format_args!("note: {text}")));
    let copies =
        compiled.plan.files[..compiled.sources].iter().chain(compiled.plan.companion_files());
    for path in copies.map(|file| folder.join(&file.path)) {
        if !oneplan::is_input(&path, &inputs) {
            note(format_args!("published: {}", shown(&path)));
        }
    }
    print(shown(&plan))?;
    Ok(Verdict::Yes)
}

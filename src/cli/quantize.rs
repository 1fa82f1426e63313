//! `oneplan quantize`: a smaller ONNX file, and a report of what it lost.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use oneplan::graph::Graph;
use oneplan::quantize::{self, Quantized, Source};
use oneplan::{Error, read};

use crate::cases::read_calls;
use crate::options::Bounds;
use crate::tokenizer::Tokenizer;
use crate::{Verdict, note, print, progress, signals};

const EXAMPLES: &str = "\
Examples:
  oneplan quantize model.onnx --to int8 -o small.onnx
  oneplan quantize model.onnx --to int4 -o small.onnx --calibration cases.jsonl
  oneplan quantize model.onnx --to int4 -o small.onnx --calibration cases.jsonl \\
    --max-size 6MB --min-agreement 99%";

/// Write a smaller, standard ONNX file, and report what it loses. Needs no GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An ONNX model with f32 weights
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// The narrowest type that weights get
    #[arg(long, value_name = "FORMAT")]
    to: Format,
    /// Where to write the smaller model
    #[arg(short, long, value_name = "OUT.onnx")]
    output: PathBuf,
    /// Replace a file there that is not an earlier quantization of this model
    #[arg(long)]
    force: bool,
    /// Typical cases to round by. Some are held out to measure on, unless --input is given
    #[arg(long, value_name = "CASES.jsonl")]
    calibration: Option<PathBuf>,
    /// The cases to measure on, less any that calibration used
    #[arg(long, value_name = "CASES.jsonl")]
    input: Option<PathBuf>,
    /// Pick the mix of types that loses least within this size, such as 5000000, 5MB or 4.5MiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<usize>,
    /// Fail and write nothing unless this share of decisions is unchanged, such as 0.99 or 99%.
    /// For embeddings it is the lowest cosine similarity
    #[arg(long, value_name = "SHARE", value_parser = share)]
    min_agreement: Option<f64>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    bounds: Bounds,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// Half the size, and almost no error
    F16,
    /// About a quarter of the size, with a scale for each channel
    Int8,
    /// About a sixth of the size, in blocks, with the most sensitive tensors in more bits
    Int4,
}

/// The flags with which `compile` quantizes first.
#[derive(clap::Args)]
#[group(id = "quantizing")]
pub struct Flags {
    /// Quantize first, to MODEL.FORMAT.onnx, and compile that
    #[arg(long, value_name = "FORMAT")]
    quantize: Option<Format>,
    /// Typical cases for --quantize to round by
    #[arg(long, value_name = "CASES.jsonl", requires = "quantize")]
    calibration: Option<PathBuf>,
}

/// What to quantize, and how.
struct Job<'a> {
    model: &'a Path,
    bounds: BTreeMap<String, usize>,
    format: Format,
    max_size: Option<usize>,
    calibration: Option<&'a Path>,
    input: Option<&'a Path>,
}

pub fn run(args: Args) -> Result<Verdict> {
    let graph = read::read_file(&args.model)?;
    let job = Job {
        model: &args.model,
        bounds: args.bounds.bounds(),
        format: args.to,
        max_size: args.max_size,
        calibration: args.calibration.as_deref(),
        input: args.input.as_deref(),
    };
    let sources = graph.files.iter().map(|file| args.model.with_file_name(&file.path));
    let cases = [job.calibration, job.input].into_iter().flatten().map(Path::to_owned);
    let inputs = Vec::from_iter(sources.chain(cases));
    // Once before the long work, and once more when no other run can write there.
    let may_write = || check_output(&args.output, &graph, &inputs, args.force);
    may_write()?;

    let Quantized { bytes, report } = job.run(&graph)?;
    let missed = args.min_agreement.filter(|&least| report.agreement() < least);
    if missed.is_none() {
        let name = PathBuf::from(args.output.file_name().unwrap_or_default());
        let choose = || may_write().map(|()| vec![(name, bytes)]);
        signals::deferred(|| Ok(oneplan::write_files(&args.output.with_file_name(""), choose)?))?;
    }
    print(if args.json { serde_json::to_string_pretty(&report)? } else { report.to_string() })?;
    if report.measured_on.source == Source::Generated {
        note(
            "note: random cases only hint at real accuracy; give yours with --calibration or --input",
        );
    }
    let Some(least) = missed else { return Ok(Verdict::Yes) };
    note(format_args!(
        "error: the agreement is {:.5}, below --min-agreement {least}, so nothing was written\n  \
         remedy: calibrate on more cases, raise --max-size, or choose a wider format",
        report.agreement(),
    ));
    Ok(Verdict::No)
}

fn check_output(
    path: &Path,
    graph: &Graph,
    inputs: &[PathBuf],
    force: bool,
) -> oneplan::Result<()> {
    oneplan::refuse_to_overwrite(path, inputs)?;
    let is_earlier = || read::load(path).is_ok_and(|file| quantize::is_quantized_from(file, graph));
    if path.exists() && !path.is_file() {
        Err(Error::unreadable(
            format!("{path:?} is a folder, a pipe or a device"),
            "name a file with -o",
        ))
    } else if path.symlink_metadata().is_ok() && !force && !is_earlier() {
        Err(Error::unreadable(
            format!("{path:?} is in the way: it is not an earlier quantization of this model"),
            "choose another name, or pass --force to replace that file",
        ))
    } else {
        Ok(())
    }
}

impl Flags {
    /// The graph to compile in place of `graph`, which was read from `model`.
    pub fn applied(&self, graph: Graph, model: &Path, options: &oneplan::Options) -> Result<Graph> {
        let Some(format) = self.quantize else { return Ok(graph) };
        let (bounds, calibration) = (options.bounds.clone(), self.calibration.as_deref());
        let job = Job { model, bounds, format, max_size: None, calibration, input: None };
        let Quantized { bytes, report } = job.run(&graph)?;
        note(report);
        let stem = model.file_stem().unwrap_or_default().to_string_lossy();
        let name = format!("{stem}.{}.onnx", quantize::Format::from(format));
        Ok(read::read(&name, bytes, &|_| Err(io::ErrorKind::NotFound.into()))?)
    }
}

impl Job<'_> {
    fn run(self, graph: &Graph) -> Result<Quantized> {
        let plan = oneplan::compile(
            graph,
            &oneplan::Options { bounds: self.bounds, ..Default::default() },
        )?
        .plan;
        let tokenizer = Tokenizer::of_model(self.model);
        let calls = |path: Option<&Path>| {
            path.map_or(Ok(Vec::new()), |path| read_calls(path, &plan, &tokenizer))
        };
        let options = quantize::Options {
            format: self.format.into(),
            max_size: self.max_size,
            calibration: &calls(self.calibration)?,
            cases: &calls(self.input)?,
        };
        let bar = progress::bar(1, "quantizing");
        let progress = |stage, done, steps| {
            if done == 0 {
                bar.reset();
                bar.set_length(steps as u64);
                bar.set_message(stage);
                if bar.is_hidden() {
                    note(format_args!("{stage}..."));
                }
            }
            bar.set_position(done as u64);
        };
        Ok(quantize::quantize(graph, &plan, &options, &progress)?)
    }
}

impl From<Format> for quantize::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::F16 => Self::F16,
            Format::Int8 => Self::Int8,
            Format::Int4 => Self::Int4,
        }
    }
}

fn size(text: &str) -> Result<usize, &'static str> {
    const HOW: &str = "write a size in bytes, kB, MB, GB, KiB, MiB or GiB, as in 4.6MB";
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &*text[number.len()..].to_lowercase() {
        "" | "b" => 1u32,
        "k" | "kb" => 1000,
        "m" | "mb" => 1_000_000,
        "g" | "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return Err(HOW),
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| HOW)? * f64::from(unit);
    (bytes >= 1.0).then_some(bytes.round() as usize).ok_or(HOW)
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    let share = number.parse().ok().map(|number: f64| number / whole);
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("write a share, as in 0.99 or 99%")
}

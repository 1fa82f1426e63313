//! The `oneplan` command. Results go to standard output, and all else to standard error.

mod bench;
mod cases;
mod check;
mod compile;
mod css;
mod device;
mod engine;
mod inspect;
mod markup;
mod options;
mod progress;
mod quantize;
mod run;
mod signals;
mod source;
mod stale;
mod summary;
mod tokenizer;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

const EXAMPLES: &str = "\
Examples:
  oneplan check model.onnx
  oneplan compile model.onnx
  oneplan run model.plan.json --input cases.jsonl

Exit status:
  0  yes
  1  the model is not supported, or a check failed
  2  bad usage, or an input cannot be read";

/// Compiles small ONNX transformers to WebGPU plans, and plays them.
#[derive(Parser)]
#[command(name = "oneplan", bin_name = "oneplan", version, after_help = EXAMPLES)]
enum Command {
    Check(check::Args),
    Compile(compile::Args),
    Run(run::Args),
    Verify(verify::Args),
    Quantize(quantize::Args),
    Inspect(inspect::Args),
    Bench(bench::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(oneplan completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// What a command concludes, as its exit status. Of several, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Yes,
    No,
    Unreadable,
}

impl Verdict {
    fn of(error: &anyhow::Error) -> Self {
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(oneplan::Error::Refused(_)), _) => Self::No,
            (_, Some(oneplan_runtime::Error::Probe { .. })) => Self::No,
            _ => Self::Unreadable,
        }
    }
}

/// Prints a result. If the reader has gone, the command still finishes and gives its verdict.
pub fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{}", markup::inert(&text.to_string())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::anyhow!("cannot write the result: {error}"))
        }
        _ => Ok(()),
    }
}

/// Prints something that is not a result.
pub fn note(text: impl std::fmt::Display) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{}", markup::inert(&text.to_string()));
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Verdict> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "oneplan", &mut script);
    print(String::from_utf8(script)?)?;
    Ok(Verdict::Yes)
}

/// Says whose fault a panic is, after Rust has said where it happened.
fn own_up_to_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        usual(panic);
        note(format_args!(
            "error: oneplan has a bug\n  remedy: {}",
            oneplan::error::REPORT_THE_BUG
        ));
    }));
}

fn main() -> ExitCode {
    own_up_to_panics();
    let outcome = match Command::parse() {
        Command::Check(args) => check::run(args),
        Command::Compile(args) => compile::run(args),
        Command::Run(args) => run::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Quantize(args) => quantize::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Completions { shell } => completions(shell),
    };
    let verdict = outcome.unwrap_or_else(|error| {
        note(format_args!("error: {error:#}"));
        Verdict::of(&error)
    });
    ExitCode::from(verdict as u8)
}

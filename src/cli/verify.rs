//! `oneplan verify`.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use oneplan::cases::{Trials, Worst};
use oneplan::error::Quoted;
use oneplan::graph::Graph;
use oneplan::{Options, Oracle};
use oneplan_format::{Plan, Tensor, Variant};
use oneplan_runtime::{Error, Gpu, Player};
use rayon::prelude::*;
use serde::Serialize;

use crate::cases::{Reader, Ready};
use crate::device::{Device, Processor};
use crate::engine::{WAVE_WORDS, waves};
use crate::source::{self, Source};
use crate::{Verdict, print};

/// How many of the given cases each variant answers by itself.
const FEW: usize = 6;
/// A generated row is at least this long, which is past two turns of any usual loop.
const LONG: u32 = 130;

const EXAMPLES: &str = r#"A case is compared with its "outputs", or else with the reference interpreter.
All cases run as `oneplan run` would run them. On a GPU, the first few (or all generated ones)
also run on each variant alone.

Examples:
  oneplan verify model.plan.json
  oneplan verify model.plan.json --input cases.jsonl --device cpu --json"#;

/// Play a plan and compare its answers with the expected ones
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The cases, or - for standard input [default: generated ones]
    #[arg(short, long, value_name = "CASES.jsonl")]
    input: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "gpu")]
    device: Device,
    /// Cut text that does not fit, instead of failing
    #[arg(long)]
    truncate: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: source::Args,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    device: String,
    tolerance: f32,
    generated: bool,
    compared: Compared,
    #[serde(flatten)]
    all: Tally,
    variants: Vec<VariantReport>,
}

/// How many cases were compared with what.
#[derive(Default, Serialize)]
struct Compared {
    with_own_outputs: usize,
    with_interpreter: usize,
    /// The plan's outputs that some case leaves out of its own.
    omitted: BTreeSet<String>,
}

#[derive(Default, Serialize)]
struct Tally {
    cases: usize,
    agreeing: usize,
    /// The line of the worst case, or its number if the cases were generated.
    worst_case: usize,
    worst: Worst,
}

#[derive(Serialize)]
struct VariantReport {
    name: String,
    offered: bool,
    error: Option<String>,
    #[serde(flatten)]
    tally: Tally,
}

pub fn run(args: Args) -> Result<Verdict> {
    let source = args.source.open()?;
    let processor = Processor::choose(args.device, &source.plan)?;
    let (mut player, oracle) = (source.player(&processor)?, OnceCell::new());
    let (mut all, mut compared, mut first) = (Tally::default(), Compared::default(), Vec::new());
    let kept = if args.input.is_some() { FEW } else { usize::MAX };
    let mut play = |mut window: Vec<Ready>| {
        let counts =
            Vec::from_iter(waves(&source.plan, &window, WAVE_WORDS).iter().map(|wave| wave.len()));
        for count in counts {
            let mut wave = Vec::from_iter(window.drain(..count));
            wave.iter().for_each(|case| compared.add(&source.plan, case));
            expect_reference(&source, &oracle, &mut wave)?;
            all.add(&mut player, &wave)?;
            first.extend(wave.into_iter().take(kept - first.len()));
        }
        anyhow::Ok(())
    };
    if let Some(input) = &args.input {
        let mut reader = Reader::open(Some(input), &source.plan, &source.tokenizer, args.truncate)?;
        let most = processor.window();
        while let Some(window) = Some(reader.window(most)?).filter(|cases| !cases.is_empty()) {
            play(window)?;
        }
        ensure!(all.cases > 0, "{input:?} holds no cases");
    } else {
        let graph = source.graph()?;
        _ = oracle.set(source.oracle(&graph)?);
        play(generated(&source.plan, &graph)?)?;
    }
    drop(player);

    let variants = match &processor {
        Processor::Gpu(gpu) => {
            let alone = |variant| try_variant(&source, gpu, variant, &first);
            source.plan.variants.iter().map(alone).collect()
        }
        Processor::Cpu => Vec::new(),
    };
    let ok = all.ok() && variants.iter().all(|one| one.error.is_none() && one.tally.ok());
    let (device, tolerance) = (processor.to_string(), source.plan.tolerance);
    let generated = args.input.is_none();
    let report = Report { ok, device, tolerance, generated, compared, all, variants };
    print(if args.json { serde_json::to_string_pretty(&report)? } else { report.text() })?;
    Ok(if ok { Verdict::Yes } else { Verdict::No })
}

/// The self-check's cases, the smallest call, and for each variant one as large as its probe.
fn generated(plan: &Plan, graph: &Graph) -> Result<Vec<Ready>> {
    // The layers only say which rows to expect, so a model that is now refused is still verified.
    let model = oneplan::recognise::recognise(graph, &Options::of(plan)?.bounds).ok();
    let probed = plan.variants.iter().map(|variant| variant.probe.dims.clone());
    let trials = Trials::new(graph, &plan.dims, &plan.inputs, model.as_ref());
    let calls = trials.calls(LONG, probed.chain([vec![1; plan.dims.len()]]));
    let case = |(call, line)| Ready { line, call, question: None, copies: 1, expected: Vec::new() };
    Ok(calls.into_iter().zip(1..).map(case).collect())
}

/// Gives the reference interpreter's outputs to the cases that bring none.
fn expect_reference(source: &Source, oracle: &OnceCell<Oracle>, cases: &mut [Ready]) -> Result<()> {
    if cases.iter().all(|case| !case.expected.is_empty()) {
        return Ok(());
    }
    let oracle = match oracle.get() {
        Some(oracle) => oracle,
        None => source.oracle(&source.graph()?).map(|built| oracle.get_or_init(|| built))?,
    };
    cases.par_iter_mut().filter(|case| case.expected.is_empty()).try_for_each(|case| {
        let names = source.plan.outputs.iter().map(|output| output.name.clone());
        let outputs = oracle.run(&source.plan, &case.call).map_err(case_fault);
        let outputs = outputs.with_context(|| format!("line {}", case.line))?;
        case.expected = names.zip(case.own(&source.plan, outputs)).collect();
        Ok(())
    })
}

/// The model has compiled, so what its interpreter then refuses is this case.
fn case_fault(error: oneplan::Error) -> anyhow::Error {
    match error {
        oneplan::Error::Refused(refusal) => {
            let at = refusal.node.map(|node| format!(" at {node}")).unwrap_or_default();
            anyhow!(
                "the interpreter cannot run it{at}: {}\n  remedy: shorten it",
                refusal.difference
            )
        }
        other => other.into(),
    }
}

fn try_variant(source: &Source, gpu: &Gpu, variant: &Variant, cases: &[Ready]) -> VariantReport {
    let (mut tally, offered) = (Tally::default(), gpu.offers(variant));
    let mut play = || {
        let plan = Plan { variants: vec![variant.clone()], ..source.plan.clone() };
        let mut player = Player::load(gpu, plan, &source.files)?;
        for case in cases {
            match player.run_blocking(&case.call) {
                Err(Error::Unsupported) => {}
                outputs => tally.judge(player.plan(), case, outputs?)?,
            }
        }
        anyhow::Ok(())
    };
    let error = offered.then(&mut play).and_then(Result::err).map(|error| format!("{error:#}"));
    VariantReport { name: variant.name.clone(), offered, error, tally }
}

impl Compared {
    fn add(&mut self, plan: &Plan, case: &Ready) {
        if case.expected.is_empty() {
            return self.with_interpreter += 1;
        }
        self.with_own_outputs += 1;
        let names = plan.outputs.iter().map(|output| &output.name);
        let is_omitted = |name: &&String| case.expected.iter().all(|(own, _)| own != *name);
        self.omitted.extend(names.filter(is_omitted).cloned());
    }

    fn text(&self) -> String {
        let Self { with_own_outputs, with_interpreter, omitted } = self;
        let omitted = match omitted.iter().map(|name| Quoted(name)).join(", ") {
            names if names.is_empty() => names,
            names => format!(" (some omit {names})"),
        };
        format!(
            "compared: {with_own_outputs} with their own \"outputs\"{omitted}, \
             {with_interpreter} with the reference interpreter"
        )
    }
}

impl Tally {
    fn ok(&self) -> bool {
        self.agreeing == self.cases
    }

    fn add(&mut self, player: &mut Player, cases: &[Ready]) -> Result<()> {
        let calls: Vec<_> = cases.iter().map(|case| case.call.clone()).collect();
        let answers = player.run_all_blocking(&calls)?;
        cases
            .iter()
            .zip(answers)
            .try_for_each(|(case, outputs)| self.judge(player.plan(), case, outputs))
    }

    fn judge(&mut self, plan: &Plan, case: &Ready, outputs: Vec<Tensor<f32>>) -> Result<()> {
        let outputs = &case.own(plan, outputs);
        let worst = Worst::of(plan, outputs, &case.expected).map_err(|why| anyhow!(why));
        let worst = worst.with_context(|| format!("the \"outputs\" of line {}", case.line))?;
        self.cases += 1;
        self.agreeing += usize::from(worst.error <= plan.tolerance);
        if self.cases == 1 || worst.error > self.worst.error {
            (self.worst_case, self.worst) = (case.line, worst);
        }
        Ok(())
    }
}

impl Report {
    fn text(&self) -> String {
        let Self { ok, device, tolerance, all, .. } = self;
        let (kind, unit) =
            if self.generated { ("generated cases", "case") } else { ("cases", "line") };
        let mut lines = vec![
            format!("device: {device}"),
            self.compared.text(),
            format!("{} of {} {kind} agree within {tolerance:e}", all.agreeing, all.cases),
            format!("worst: {unit} {}: {}", all.worst_case, all.worst),
        ];
        for VariantReport { name, offered, error, tally } in &self.variants {
            let Tally { cases, agreeing, worst_case, worst } = tally;
            let outcome = match error {
                Some(error) => error.clone(),
                None if !offered => "not run, as this device does not offer it".into(),
                None if *cases == 0 => "not run, as it holds none of the first cases".into(),
                None if tally.ok() => {
                    format!("{cases} of {cases} agree (error {:.1e})", worst.error)
                }
                None => format!("{agreeing} of {cases} agree; worst: {unit} {worst_case}: {worst}"),
            };
            lines.push(format!("variant {}: {outcome}", Quoted(name)));
        }
        lines.push(if *ok { "ok" } else { "FAILED" }.into());
        lines.join("\n")
    }
}

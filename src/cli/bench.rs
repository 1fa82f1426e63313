//! `oneplan bench`.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use oneplan::cases::{Generator, Padding};
use oneplan::error::Quoted;
use oneplan_format::{Call, Plan};
use oneplan_runtime::{Error, Player};
use serde::Serialize;

use crate::device::{Device, Processor};
use crate::options::named_size;
use crate::source::{self, Source};
use crate::{Verdict, cases, note, print, progress};

const WARM_UPS: usize = 20;
const PROFILES: usize = 21;
const DEFAULT_LENGTH: u32 = 128;
const IDLE_SAMPLES: usize = 5;
/// How long before a decision an application is taken to call `wake`.
const WAKE_LEAD: Duration = Duration::from_millis(20);

const EXAMPLES: &str = "\
Generated inputs have no padding, and their ids change on every call.

Examples:
  oneplan bench model.plan.json
  oneplan bench model.plan.json --batch 64 --device cpu --json
  oneplan bench minilm.plan.json --size sequence_length=16";

/// Time a plan on this machine
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Time these cases, one call each [default: generated ones]
    #[arg(short, long, value_name = "CASES.jsonl", conflicts_with_all = ["batch", "size"])]
    input: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "gpu")]
    device: Device,
    /// The batch size of each call
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    batch: u32,
    /// The size of a dynamic axis; may be repeated [default: its bound, at most 128]
    #[arg(long, value_name = "NAME=SIZE", value_parser = named_size)]
    size: Vec<(String, u32)>,
    /// The calls in each round [default: 500 on a GPU, 50 on the CPU, 5 on a software adapter]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    calls: Option<u16>,
    /// How many rounds
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Also time a decision after a second of idleness, without and with waking the GPU first
    #[arg(long)]
    idle: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: source::Args,
}

#[derive(Serialize)]
struct Report {
    device: String,
    software: bool,
    /// Absent on the CPU.
    variant: Option<String>,
    dims: Vec<(String, u32)>,
    calls: usize,
    /// From bytes in memory and an open device, with hashes, pipelines and the probe.
    first_answer_ms: f64,
    wall_ms: Spread,
    round_medians_ms: Vec<f64>,
    /// Absent without timestamp queries, or when a call is split.
    gpu_ms: Option<Spread>,
    after_idle_ms: Option<f64>,
    after_idle_and_wake_ms: Option<f64>,
    weight_bytes: u64,
    scratch_bytes: u64,
    dispatches: usize,
    profile: Vec<DispatchTime>,
}

#[derive(Serialize)]
struct Spread {
    median: f64,
    p95: f64,
}

#[derive(Serialize)]
struct DispatchTime {
    kernel: String,
    workgroups: Vec<u32>,
    gpu_ms: f64,
}

impl Spread {
    fn of(mut times: Vec<Duration>) -> Self {
        times.sort();
        let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        Self { median: milliseconds(rank(50)), p95: milliseconds(rank(95)) }
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

pub fn run(args: Args) -> Result<Verdict> {
    let source = args.source.open()?;
    let processor = Processor::choose(args.device, &source.plan)?;
    let count = args.calls.unwrap_or(match &processor {
        Processor::Gpu(gpu) if gpu.is_software() => 5,
        Processor::Gpu(_) => 500,
        Processor::Cpu => 50,
    });
    let calls = calls(&args, &source, count.into())?;
    if processor.is_software_gpu() {
        note("note: this is a software adapter, so these times say nothing about a GPU");
    }
    let report = measure(&args, &source, &processor, &calls)?;
    print(if args.json { serde_json::to_string_pretty(&report)? } else { report.text() })?;
    Ok(Verdict::Yes)
}

fn calls(args: &Args, Source { plan, tokenizer, .. }: &Source, count: usize) -> Result<Vec<Call>> {
    if let Some(input) = &args.input {
        let calls = cases::read_calls(input, plan, tokenizer)?;
        return Ok(calls.iter().cycle().take(count).cloned().collect());
    }
    let mut dims: Vec<_> = plan.dims.iter().map(|dim| dim.max.min(DEFAULT_LENGTH)).collect();
    dims[0] = args.batch;
    for (name, size) in &args.size {
        let names: Vec<_> = plan.dims.iter().map(|dim| &dim.name).collect();
        let index = names.iter().position(|&known| known == name);
        dims[index.with_context(|| format!("no dimension {}, only {names:?}", Quoted(name)))?] =
            *size;
    }
    plan.check_dims(&dims)?;
    let mut generator = Generator::new(1);
    Ok((0..count).map(|_| generator.call(plan, dims.clone(), Padding::None)).collect())
}

fn timed(player: &mut Player, call: &Call) -> Result<Duration> {
    let start = Instant::now();
    player.run_blocking(call)?;
    Ok(start.elapsed())
}

fn measure(args: &Args, source: &Source, processor: &Processor, calls: &[Call]) -> Result<Report> {
    let start = Instant::now();
    let mut player = source.player(processor)?;
    player.run_blocking(&calls[0])?;
    let first_answer_ms = milliseconds(start.elapsed());
    let variant = player.variant().cloned();
    let dispatches = variant.as_ref().map_or(&[][..], |variant| &variant.dispatches);

    for call in calls.iter().rev().take(WARM_UPS) {
        player.run_blocking(call)?;
    }
    let bar = progress::bar(u64::from(args.rounds) * calls.len() as u64, "timing");
    let mut round = |_| bar.wrap_iter(calls.iter()).map(|call| timed(&mut player, call)).collect();
    let rounds = (0..args.rounds).map(&mut round).collect::<Result<Vec<Vec<_>>>>()?;
    drop(bar);
    let gpu_times = if_supported(calls.iter().map(|call| player.time(call)).collect())?;
    let mut idle = |wake| args.idle.then(|| after_idle(&mut player, calls, wake)).transpose();
    let (after_idle_ms, after_idle_and_wake_ms) = (idle(false)?, idle(true)?);

    let plan = &source.plan;
    let (weight_bytes, scratch_bytes) = player.memory();
    Ok(Report {
        device: processor.to_string(),
        software: processor.is_software_gpu(),
        dims: plan.dims.iter().map(|dim| dim.name.clone()).zip(calls[0].dims.clone()).collect(),
        calls: calls.len(),
        first_answer_ms,
        wall_ms: Spread::of(rounds.concat()),
        round_medians_ms: rounds.into_iter().map(|times| Spread::of(times).median).collect(),
        gpu_ms: gpu_times.map(Spread::of),
        after_idle_ms,
        after_idle_and_wake_ms,
        weight_bytes,
        scratch_bytes,
        dispatches: dispatches.len(),
        profile: profile(&mut player, plan, dispatches, calls)?,
        variant: variant.map(|variant| variant.name),
    })
}

fn if_supported<T>(result: Result<T, Error>) -> Result<Option<T>> {
    match result {
        Err(Error::Unsupported) => Ok(None),
        result => Ok(Some(result?)),
    }
}

fn after_idle(player: &mut Player, calls: &[Call], wake: bool) -> Result<f64> {
    let sample = |call| {
        sleep(Duration::from_secs(1));
        if wake {
            player.wake()?;
            sleep(WAKE_LEAD);
        }
        timed(player, call)
    };
    Ok(Spread::of(calls.iter().cycle().take(IDLE_SAMPLES).map(sample).collect::<Result<_>>()?)
        .median)
}

fn profile(
    player: &mut Player,
    plan: &Plan,
    dispatches: &[oneplan_format::Dispatch],
    calls: &[Call],
) -> Result<Vec<DispatchTime>> {
    // Calls of other sizes may take other variants.
    let dims = &calls[0].dims;
    let calls = calls.iter().filter(|call| call.dims == *dims);
    let runs: Result<Vec<_>, _> = calls.take(PROFILES).map(|call| player.profile(call)).collect();
    let Some(runs) = if_supported(runs)? else { return Ok(Vec::new()) };
    let step = |(index, dispatch): (usize, &oneplan_format::Dispatch)| DispatchTime {
        kernel: plan.kernels[dispatch.kernel].entry.clone(),
        workgroups: dispatch.workgroups.iter().map(|count| count.at(dims)).collect(),
        gpu_ms: Spread::of(runs.iter().map(|run| run[index]).collect()).median,
    };
    Ok(dispatches.iter().enumerate().map(step).collect())
}

impl Report {
    fn text(&self) -> String {
        let spread =
            |Spread { median, p95 }: &Spread| format!("{median:.3} ms median, {p95:.3} ms p95");
        let megabytes = |bytes: u64| bytes as f64 / 1e6;
        let dims = self.dims.iter().map(|(name, size)| format!("{}={size}", name.escape_debug()));
        let mut lines = vec![format!("device        {}", self.device)];
        if let Some(variant) = &self.variant {
            lines.push(format!(
                "variant       {}, {} dispatches",
                Quoted(variant),
                self.dispatches
            ));
        }
        lines.extend([
            format!(
                "calls         {} a round, {}",
                self.calls,
                dims.collect::<Vec<_>>().join(", ")
            ),
            format!(
                "wall time     {}; by round {:.3?}",
                spread(&self.wall_ms),
                self.round_medians_ms
            ),
            format!(
                "GPU time      {}",
                self.gpu_ms.as_ref().map_or("not available".into(), spread)
            ),
            format!("first answer  {:.1} ms", self.first_answer_ms),
            format!(
                "memory        {:.2} MB of weights, {:.2} MB of scratch",
                megabytes(self.weight_bytes),
                megabytes(self.scratch_bytes)
            ),
        ]);
        if let (Some(cold), Some(woken)) = (self.after_idle_ms, self.after_idle_and_wake_ms) {
            lines.push(format!("after idling  {cold:.3} ms, or {woken:.3} ms if woken first"));
        }
        if !self.profile.is_empty() {
            lines.push("\ndispatch    GPU ms  workgroups       kernel".into());
        }
        for (index, DispatchTime { kernel, workgroups, gpu_ms }) in self.profile.iter().enumerate()
        {
            let (workgroups, kernel) = (format!("{workgroups:?}"), kernel.escape_debug());
            lines.push(format!("{index:8}  {gpu_ms:8.4}  {workgroups:15}  {kernel}"));
        }
        lines.join("\n")
    }
}

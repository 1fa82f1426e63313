//! Spells a schedule as a plan and one WGSL module, and the model as the layers that a CPU plays.

mod arguments;
pub(crate) mod interface;
mod kernels;
mod minify;
mod probe;
mod templates;
mod validate;

use std::collections::BTreeMap;

use oneplan_format::{
    CALL_BUFFER, Dispatch, FORMAT, File, Load, Plan, RESULT_BUFFER, Upload, Variant,
};
use oneplan_layers::Model;
use oneplan_layers::file::LayersFile;
use oneplan_layers::tensor::{Place, Stored};

use self::kernels::Kernels;
use self::minify::minify;
use self::validate::validate;
use crate::error::Result;
use crate::schedule::{self, BINDING_BYTES, Job, Schedule, UploadSource};

/// The number of the first buffer of weights.
const FIRST_PAGE: usize = 2;
/// The most bytes in one buffer, by WebGPU's default limits.
const BUFFER_BYTES: usize = 256 << 20;
/// The most threads in a workgroup, by the defaults of WebGPU's compatibility mode.
const COMPATIBLE_THREADS: usize = 128;

/// A plan, and the files that it needs besides the model's own.
#[derive(Clone, Debug)]
pub struct Artifacts {
    pub plan: Plan,
    /// Each file's path, as [`Plan::files`] has it, and its contents.
    pub files: Vec<(String, Vec<u8>)>,
    /// The contents of [`Plan::layers`].
    pub layers: Vec<u8>,
}

/// A schedule's WGSL before it is minified. The plan's entry points have the same names in both.
pub fn readable_wgsl(schedule: &Schedule) -> Result<String> {
    let code = Kernels::new(schedule)?.code;
    validate(&code)?;
    Ok(code)
}

/// Writes `{stem}.wgsl`, `{stem}.layers`, and `{stem}.weights` if some weights are not in
/// `sources`, which are the files that the model was read from.
pub fn emit(
    model: &Model,
    schedule: &Schedule,
    stem: &str,
    sources: Vec<File>,
) -> Result<Artifacts> {
    let weights = &schedule.weights;
    let kernels = Kernels::new(schedule)?;
    let threads = validate(&kernels.code)?;
    let minified = minify(&kernels.code);
    validate(&minified)?;
    let mut files = vec![(format!("{stem}.wgsl"), minified.into_bytes())];
    if !weights.side_file.is_empty() {
        files.push((format!("{stem}.weights"), weights.side_file.clone()));
    }
    let module = sources.len();
    let described = files.iter().map(|(path, bytes)| File::describing(path, bytes));
    let all_files: Vec<_> = sources.into_iter().chain(described).collect();
    let numbering = Numbering { kernels, own: FIRST_PAGE + weights.pages.len() };
    let layers = layers_file(model, schedule, all_files.len() - 1);
    let mut plan = Plan {
        format: FORMAT,
        options: serde_json::Map::new(),
        dims: interface::dims(model),
        inputs: interface::inputs(model)?,
        outputs: interface::outputs(model)?,
        text: model.text.clone(),
        tokenizer: None,
        layers: Some(File::describing(&format!("{stem}.layers"), &layers)),
        pipeline: None,
        tolerance: schedule.precision.tolerance(),
        kernels: numbering.kernels.entries(module),
        load: numbering.load(weights, &all_files),
        state: Vec::new(),
        files: all_files,
        variants: Vec::new(),
    };

    let probes =
        probe::probes(schedule.rounded.as_ref().unwrap_or(model), &plan, &schedule.variants)?;
    let variant = |(variant, probe): (&schedule::Variant, _)| {
        let dispatches =
            Vec::from_iter(variant.dispatches.iter().flat_map(|jobs| numbering.call(jobs)));
        let threads =
            dispatches.iter().map(|dispatch| threads[dispatch.kernel]).fold(0, usize::max);
        Variant {
            name: format!("{} rows", variant.rows),
            features: Vec::new(),
            limits: limits(variant.buffers, threads),
            batch: variant.batch.clone(),
            buffers: words(&variant.buffers),
            dispatches,
            submits: variant.submits.clone(),
            repeat: None,
            tolerance: None,
            probe,
        }
    };
    plan.variants = schedule.variants.iter().zip(probes).map(variant).collect();
    Ok(Artifacts { plan, files, layers })
}

fn layers_file(model: &Model, schedule: &Schedule, side_file: usize) -> Vec<u8> {
    let place = |stored: &Stored| {
        let aside = schedule.weights.aside.iter().find(|aside| aside.bytes == stored.bytes)?;
        Some(Place { file: side_file, offset: aside.offset })
    };
    LayersFile::new(model, schedule.blocks.clone(), place).to_bytes()
}

/// The limits that a variant needs beyond those of the least device.
fn limits(buffers: [usize; 3], threads: usize) -> BTreeMap<String, u32> {
    let largest = buffers.into_iter().fold(0, usize::max);
    let needs = [
        ("maxStorageBufferBindingSize", largest, BINDING_BYTES),
        ("maxBufferSize", largest, BUFFER_BYTES),
        ("maxComputeInvocationsPerWorkgroup", threads, COMPATIBLE_THREADS),
        ("maxComputeWorkgroupSizeX", threads, COMPATIBLE_THREADS),
    ];
    let exceeded = needs.into_iter().filter(|&(_, needed, default)| needed > default);
    exceeded.map(|(name, needed, _)| (name.to_owned(), needed as u32)).collect()
}

fn words(sizes: &[usize]) -> Vec<u32> {
    sizes.iter().map(|&size| size as u32).collect()
}

/// How the plan numbers kernels and buffers.
struct Numbering<'s> {
    kernels: Kernels<'s>,
    /// The first staging buffer at load, and the scratch buffer in a call.
    own: usize,
}

impl Numbering<'_> {
    fn load(&self, weights: &schedule::Packed, files: &[File]) -> Load {
        let upload = |upload: &schedule::Upload| {
            let file = match upload.source {
                UploadSource::File(file) => file,
                UploadSource::SideFile => files.len() - 1,
            };
            let (from, to) = (upload.from as u64, upload.to);
            // A runtime would have to copy a ragged length to pad it.
            let whole = to.size.next_multiple_of(4);
            let size = if from + whole as u64 <= files[file].size { whole } else { to.size };
            Upload {
                file,
                from,
                length: size as u32,
                buffer: self.own + to.page,
                to: to.offset as u32,
            }
        };
        let dispatches = weights.loads.iter().flat_map(|jobs| {
            let target = jobs[0].target.map(|page| FIRST_PAGE + page);
            self.kernels.dispatches(jobs, self.pages(jobs, self.own).chain(target).collect())
        });
        Load {
            buffers: words(&weights.pages),
            // A recipe of constants alone still has to bind something.
            staging: if weights.staging.is_empty() { vec![16] } else { words(&weights.staging) },
            uploads: weights.uploads.iter().map(upload).collect(),
            dispatches: dispatches.collect(),
        }
    }

    fn call(&self, jobs: &[Job]) -> Vec<Dispatch> {
        let buffers = self.pages(jobs, FIRST_PAGE).chain([CALL_BUFFER, self.own, RESULT_BUFFER]);
        self.kernels.dispatches(jobs, buffers.collect())
    }

    /// The buffers of the pages that the jobs read, and the first page in place of any others.
    fn pages(&self, jobs: &[Job], first: usize) -> impl Iterator<Item = usize> {
        (0..self.kernels.pages).map(move |page| first + jobs[0].pages.get(page).unwrap_or(&0))
    }
}

//! Builds pipelines, each once and on all cores, and binds them to buffers.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use oneplan_format::{Count, Dispatch, HEADER_WORDS, Kernel, MOST_ARGUMENTS, Plan};
use wgpu::{BufferBindingType, BufferUsages, ComputePipeline};

use super::bindings::{bind_group, layout_entry, part};
use super::state::{State, StateLayout};
use crate::{Error, Gpu, Result};

const ARGUMENT_BYTES: usize = 4 * MOST_ARGUMENTS;

/// Built on first use. A failure is kept too, as wgpu's message.
type Lazy<T> = OnceLock<Result<T, String>>;

pub(crate) struct Kernels {
    gpu: Gpu,
    kernels: Vec<Kernel>,
    /// The WGSL and the module of each file that holds kernels.
    modules: BTreeMap<usize, (String, Lazy<wgpu::ShaderModule>)>,
    pipelines: Vec<Lazy<ComputePipeline>>,
    pub(crate) state: Arc<StateLayout>,
}

/// A dispatch with all that it needs to run.
pub(crate) struct BoundDispatch {
    pipeline: ComputePipeline,
    bindings: wgpu::BindGroup,
    workgroups: Vec<Count>,
    pub(crate) when: Option<u32>,
}

impl Kernels {
    pub(crate) fn new(gpu: &Gpu, plan: &Plan, files: &[&[u8]]) -> Result<Self> {
        let mut modules = BTreeMap::new();
        for &Kernel { file, .. } in &plan.kernels {
            // Browsers require this directive, and naga rejects it.
            let source = || String::from_utf8_lossy(files[file]).replace("enable subgroups;", "");
            modules.entry(file).or_insert_with(|| (source(), Lazy::new()));
        }
        let pipelines = plan.kernels.iter().map(|_| Lazy::new()).collect();
        let state = StateLayout::new(gpu, plan)?;
        Ok(Self { gpu: gpu.clone(), kernels: plan.kernels.clone(), modules, pipelines, state })
    }

    /// Builds the pipelines of these dispatches. [`Kernels::bind`] reports any failure.
    pub(crate) fn build<'a>(&self, dispatches: impl IntoIterator<Item = &'a Dispatch>) {
        let mut wanted: Vec<_> = dispatches.into_iter().collect();
        wanted.retain(|dispatch| self.pipelines[dispatch.kernel].get().is_none());
        wanted.sort_by_key(|dispatch| dispatch.kernel);
        wanted.dedup_by_key(|dispatch| dispatch.kernel);
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(dispatch) = wanted.get(next.fetch_add(1, Ordering::Relaxed)) {
                self.pipeline(dispatch);
            }
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| {
            (0..cores.min(wanted.len())).for_each(|_| _ = scope.spawn(work))
        });
    }

    fn guarded<T>(&self, work: impl FnOnce() -> T) -> Result<T, String> {
        self.gpu.guarded(work).map_err(|error| match error {
            Error::Rejected(message) => message,
            other => other.to_string(),
        })
    }

    fn module(&self, file: usize) -> Result<wgpu::ShaderModule, String> {
        let (source, module) = &self.modules[&file];
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: None, source };
        // A counter in every loop would stop drivers from unrolling the kernels' inner loops.
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..Default::default() };
        // SAFETY: the WGSL has the plan's hash, and the format requires every loop to end.
        let create = || unsafe { self.gpu.device.create_shader_module_trusted(descriptor, checks) };
        module.get_or_init(|| self.guarded(create)).clone()
    }

    fn pipeline(
        &self,
        Dispatch { kernel: index, buffers, .. }: &Dispatch,
    ) -> &Result<ComputePipeline, String> {
        self.pipelines[*index].get_or_init(|| {
            let (device, kernel) = (&self.gpu.device, &self.kernels[*index]);
            let module = self.module(kernel.file)?;
            let entries: Vec<_> = (0..buffers.len() + 2).map(|at| entry(kernel, at)).collect();
            self.guarded(|| {
                let group = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries };
                let own = device.create_bind_group_layout(&group);
                let groups = Vec::from_iter([&own].into_iter().chain(&self.state.group).map(Some));
                let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    bind_group_layouts: &groups,
                    ..Default::default()
                });
                device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                    label: Some(&kernel.entry),
                    layout: Some(&layout),
                    module: &module,
                    entry_point: Some(&kernel.entry),
                    // The format requires kernels to write workgroup memory before they read it.
                    compilation_options: wgpu::PipelineCompilationOptions {
                        constants: &[],
                        zero_initialize_workgroup_memory: false,
                    },
                    cache: None,
                })
            })
        })
    }

    /// Makes the bind groups of these dispatches. The first buffer holds the call header.
    pub(crate) fn bind(
        &self,
        all: &[Dispatch],
        buffers: &[wgpu::Buffer],
    ) -> Result<Vec<BoundDispatch>> {
        self.build(all);
        let pipelines = all.iter().map(|one| self.pipeline(one).clone().map_err(Error::Rejected));
        let pipelines = pipelines.collect::<Result<Vec<_>>>()?;
        let mut words = vec![0; all.len() * ARGUMENT_BYTES / 4];
        for (slot, Dispatch { arguments, .. }) in words.chunks_mut(ARGUMENT_BYTES / 4).zip(all) {
            slot[..arguments.len()].copy_from_slice(arguments);
        }
        self.gpu.guarded(|| {
            let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
            let arguments = self.gpu.buffer(4 * words.len() as u64, usage);
            self.gpu.queue.write_buffer(&arguments, 0, bytemuck::cast_slice(&words));
            let bound = |(index, (dispatch, pipeline)): (usize, (&Dispatch, ComputePipeline))| {
                let Dispatch { buffers: bound, workgroups, when, .. } = dispatch;
                let header = part(&buffers[0], 0, HEADER_WORDS * 4);
                let uniform = [header, part(&arguments, index * ARGUMENT_BYTES, ARGUMENT_BYTES)];
                let storage = bound.iter().map(|&buffer| buffers[buffer].as_entire_binding());
                let layout = pipeline.get_bind_group_layout(0);
                let bindings = bind_group(&self.gpu, &layout, uniform.into_iter().chain(storage));
                BoundDispatch { pipeline, bindings, workgroups: workgroups.clone(), when: *when }
            };
            all.iter().zip(pipelines).enumerate().map(bound).collect()
        })
    }
}

pub(crate) fn record_pass<'a>(
    gpu: &Gpu,
    dispatches: impl IntoIterator<Item = &'a BoundDispatch>,
    dims: &[u32],
    state: &State,
    pass: &wgpu::ComputePassDescriptor,
) -> wgpu::CommandEncoder {
    let mut encoder = gpu.device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(pass);
    if let Some(state) = &state.bindings {
        pass.set_bind_group(1, state, &[]);
    }
    for bound in dispatches {
        let along = |axis: usize| bound.workgroups.get(axis).map_or(1, |count| count.at(dims));
        pass.set_pipeline(&bound.pipeline);
        pass.set_bind_group(0, &bound.bindings, &[]);
        pass.dispatch_workgroups(along(0), along(1), along(2));
    }
    drop(pass);
    encoder
}

fn entry(kernel: &Kernel, binding: usize) -> wgpu::BindGroupLayoutEntry {
    let ty = match binding.checked_sub(2) {
        None => BufferBindingType::Uniform,
        Some(storage) => BufferBindingType::Storage { read_only: storage < kernel.reads },
    };
    layout_entry(binding, ty)
}

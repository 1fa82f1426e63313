//! A device, and the two things that need care on it: errors and waiting.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use oneplan_format::{Plan, Variant};
use wgpu::{BufferUsages, ErrorFilter, Features, PollType};

use crate::{Error, Result, Wait};

/// A sleeping thread wakes late, which would show in a decision of under a millisecond.
const SPIN: Duration = Duration::from_millis(3);

/// A device to play plans on. Cloning is cheap, and any number of players can share one.
#[derive(Clone, Debug)]
pub struct Gpu {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
}

impl Gpu {
    /// Opens the best adapter, which is a software one only if there is no other.
    pub fn open() -> Result<Self> {
        Self::on(&Self::adapter()?)
    }

    /// The best adapter, unless the CPU would play this plan better or no variant fits.
    pub fn for_plan(plan: &Plan) -> Option<Self> {
        let (adapter, has_no_choice) = (Self::adapter().ok()?, plan.layers.is_none());
        let is_hardware = adapter.get_info().device_type != wgpu::DeviceType::Cpu;
        let gpu = (has_no_choice || is_hardware).then(|| Self::on(&adapter))?.ok()?;
        (has_no_choice || plan.variants.iter().any(|variant| gpu.offers(variant))).then_some(gpu)
    }

    /// The adapter that [`Gpu::open`] would use. `WGPU_BACKEND` narrows the search.
    pub fn adapter() -> Result<wgpu::Adapter> {
        let mut instance = wgpu::InstanceDescriptor::new_without_display_handle();
        instance.flags = wgpu::InstanceFlags::empty();
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let adapter = wgpu::Instance::new(instance.with_env()).request_adapter(&options);
        pollster::block_on(adapter).map_err(|error| Error::NoAdapter(error.to_string()))
    }

    /// Opens a device with all that plans can use on this adapter.
    pub fn on(adapter: &wgpu::Adapter) -> Result<Self> {
        let useful = Features::SUBGROUP | Features::SHADER_F16 | Features::TIMESTAMP_QUERY;
        let device = adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: adapter.features() & useful,
            required_limits: adapter.limits(),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        });
        let opened = pollster::block_on(device);
        let (device, queue) = opened.map_err(|error| Error::NoAdapter(error.to_string()))?;
        Ok(Self::borrowing(&device, &queue))
    }

    /// Uses the application's device, leaving its callbacks alone and never destroying it.
    pub fn borrowing(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self { device: device.clone(), queue: queue.clone() }
    }

    pub fn device(&self) -> &wgpu::Device {
        &self.device
    }

    /// Whether the adapter computes on the CPU, which is right but slow.
    pub fn is_software(&self) -> bool {
        self.device.adapter_info().device_type == wgpu::DeviceType::Cpu
    }

    /// Whether the device has the features and limits that a variant requires.
    pub fn offers(&self, variant: &Variant) -> bool {
        self.lacks(variant).is_none()
    }

    /// The first of those that it does not have.
    pub(crate) fn lacks(&self, variant: &Variant) -> Option<String> {
        let (features, limits) = (self.device.features(), self.device.limits());
        let limit = |name: &str| match name {
            "maxBufferSize" => limits.max_buffer_size,
            "maxStorageBufferBindingSize" => limits.max_storage_buffer_binding_size,
            _ => u64::from(match name {
                "maxStorageBuffersPerShaderStage" => limits.max_storage_buffers_per_shader_stage,
                "maxComputeWorkgroupStorageSize" => limits.max_compute_workgroup_storage_size,
                "maxComputeInvocationsPerWorkgroup" => limits.max_compute_invocations_per_workgroup,
                "maxComputeWorkgroupSizeX" => limits.max_compute_workgroup_size_x,
                "maxComputeWorkgroupSizeY" => limits.max_compute_workgroup_size_y,
                "maxComputeWorkgroupSizeZ" => limits.max_compute_workgroup_size_z,
                "maxComputeWorkgroupsPerDimension" => limits.max_compute_workgroups_per_dimension,
                _ => 0,
            }),
        };
        let has = |name: &String| name.parse().is_ok_and(|one| features.contains(one));
        let missing = variant.features.iter().filter(|name| !has(name));
        let short = variant.limits.iter().filter(|&(name, &least)| limit(name) < least.into());
        let short = short.map(|(name, least)| format!("{name:?} of {least}, not {}", limit(name)));
        missing.map(|name| format!("the feature {name:?}")).chain(short).next()
    }

    /// Returns the errors that wgpu would otherwise raise as panics.
    pub(crate) fn guarded<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::OutOfMemory, ErrorFilter::Internal];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let result = work();
        let errors = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop()));
        // A buffer that found no memory is invalid, which causes further errors.
        let is_memory = |error: &wgpu::Error| matches!(error, wgpu::Error::OutOfMemory { .. });
        let Some(error) = errors.max_by_key(is_memory) else { return Ok(result) };
        if is_memory(&error) {
            return Err(Error::OutOfMemory);
        }
        // The message may quote the plan's own names and WGSL.
        let unprintable = |letter: char| letter.is_control() && letter != '\n';
        Err(Error::Rejected(error.to_string().replace(unprintable, " ")))
    }

    pub(crate) fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        let buffer = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.device.create_buffer(&buffer)
    }

    /// Reads the start of a buffer once the submitted work is done.
    pub(crate) async fn read<T: bytemuck::Pod>(
        &self,
        buffer: &wgpu::Buffer,
        count: usize,
        wait: Wait,
    ) -> Result<Vec<T>> {
        let bytes = ..(count * size_of::<T>()) as u64;
        let (sender, mapped) = oneshot::channel();
        let notify = move |result| drop(sender.send(result));
        self.guarded(|| buffer.map_async(wgpu::MapMode::Read, bytes, notify))
            .map_err(|_| Error::Lost)?;
        let alive = match wait {
            Wait::Here => self.finish(),
            Wait::Elsewhere => {
                let (gpu, (sender, finished)) = (self.clone(), oneshot::channel());
                std::thread::spawn(move || sender.send(gpu.finish()));
                finished.await == Ok(true)
            }
        };
        if !alive || !matches!(mapped.await, Ok(Ok(()))) {
            return Err(Error::Lost);
        }
        let view = buffer.get_mapped_range(bytes).map_err(|_| Error::Lost);
        let words = view.map(|view| bytemuck::pod_collect_to_vec(&view))?;
        self.guarded(|| buffer.unmap())?;
        Ok(words)
    }

    /// Waits for the submitted work, and says whether the device survived it.
    fn finish(&self) -> bool {
        let wait = || {
            let start = Instant::now();
            while start.elapsed() < SPIN {
                if self.device.poll(PollType::Poll).is_ok_and(|status| status.is_queue_empty()) {
                    return true;
                }
            }
            self.device.poll(PollType::wait_indefinitely()).is_ok()
        };
        // wgpu panics when it polls a device that the driver has lost.
        catch_unwind(AssertUnwindSafe(wait)).unwrap_or(false)
    }
}

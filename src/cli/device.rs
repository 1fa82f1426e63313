//! What plays a plan.

use std::fmt;

use anyhow::Result;
use oneplan_format::Plan;
use oneplan_runtime::Gpu;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Device {
    /// A hardware GPU if there is one, else the CPU
    Auto,
    /// The plan's WGSL, on any adapter, even a software one
    Gpu,
    /// The plan's layers, on all cores
    Cpu,
}

pub enum Processor {
    Gpu(Gpu),
    Cpu,
}

impl Processor {
    pub fn choose(device: Device, plan: &Plan) -> Result<Self> {
        let gpu = match device {
            Device::Auto => Gpu::for_plan(plan).filter(|gpu| !gpu.is_software()),
            Device::Gpu => Some(Gpu::open()?),
            Device::Cpu => None,
        };
        Ok(gpu.map_or(Self::Cpu, Self::Gpu))
    }

    pub fn is_software_gpu(&self) -> bool {
        matches!(self, Self::Gpu(gpu) if gpu.is_software())
    }

    /// How many cases it takes at once: enough to fill large batches, or to keep every core busy.
    pub fn window(&self) -> usize {
        match self {
            Self::Gpu(gpu) if gpu.is_software() => 64,
            Self::Gpu(_) => 4096,
            Self::Cpu => 64 * rayon::current_num_threads(),
        }
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::Gpu(gpu) = self else {
            return write!(f, "CPU (threads: {})", rayon::current_num_threads());
        };
        let (info, kind) =
            (gpu.device().adapter_info(), if gpu.is_software() { ", software" } else { "" });
        write!(f, "{} ({}{kind})", info.name, info.backend)
    }
}

//! The state that a plan keeps between calls, such as a decoder's cache.

use std::sync::Arc;

use oneplan_format::{Error::Shape, Plan};
use wgpu::{BufferBindingType, BufferUsages};

use super::bindings::{bind_group, layout_entry};
use crate::{Gpu, Result};

/// The buffers of one session.
pub(crate) struct State {
    layout: Arc<StateLayout>,
    /// Group 1 of every kernel, unless the plan has no state.
    pub(crate) bindings: Option<wgpu::BindGroup>,
}

/// What the sessions of one player have in common.
pub(crate) struct StateLayout {
    sizes: Vec<u32>,
    pub(crate) group: Option<wgpu::BindGroupLayout>,
}

impl State {
    pub(crate) fn foreign() -> crate::Error {
        Shape("the session is another player's; start one on this player".into()).into()
    }
}

impl StateLayout {
    pub(crate) fn new(gpu: &Gpu, plan: &Plan) -> Result<Arc<Self>> {
        let entry = |at| layout_entry(at, BufferBindingType::Storage { read_only: false });
        let entries = Vec::from_iter((0..plan.state.len()).map(entry));
        let descriptor = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries };
        let create = || gpu.guarded(|| gpu.device.create_bind_group_layout(&descriptor));
        let group = (!entries.is_empty()).then(create).transpose()?;
        Ok(Arc::new(Self { sizes: plan.state.clone(), group }))
    }

    /// A session whose state is all zeros.
    pub(crate) fn start(self: &Arc<Self>, gpu: &Gpu) -> Result<State> {
        let create = |layout| gpu.guarded(|| self.allocate(gpu, layout));
        let bindings = self.group.as_ref().map(create).transpose()?;
        Ok(State { layout: self.clone(), bindings })
    }

    pub(crate) fn check(self: &Arc<Self>, state: &State) -> Result<()> {
        if Arc::ptr_eq(self, &state.layout) {
            return Ok(());
        }
        Err(State::foreign())
    }

    fn allocate(&self, gpu: &Gpu, layout: &wgpu::BindGroupLayout) -> wgpu::BindGroup {
        let buffer = |&size: &u32| gpu.buffer(size.into(), BufferUsages::STORAGE);
        let buffers = Vec::from_iter(self.sizes.iter().map(buffer));
        bind_group(gpu, layout, buffers.iter().map(wgpu::Buffer::as_entire_binding))
    }
}

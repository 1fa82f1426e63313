//! The work that is done once: checking files, uploading weights and rearranging them.

use oneplan_format::{HEADER_WORDS, Plan, Upload};
use wgpu::BufferUsages;

use super::kernels::{Kernels, record_pass};
use crate::{Gpu, Result};

/// Returns the plan's kernels and the buffers that all variants share.
pub(crate) fn load(
    gpu: &Gpu,
    plan: &Plan,
    files: &[&[u8]],
) -> Result<(Kernels, Vec<wgpu::Buffer>)> {
    // Only intact weights can be hashed while they upload; all else must be checked before use.
    let is_code = |index| plan.kernels.iter().any(|kernel| kernel.file == index);
    let (weights, urgent): (Vec<_>, Vec<_>) = (0..files.len())
        .partition(|&index| !is_code(index) && files[index].len() as u64 == plan.files[index].size);
    let check = |all: &[usize]| all.iter().try_for_each(|&one| plan.files[one].check(files[one]));
    check(&urgent)?;

    let kernels = Kernels::new(gpu, plan, files)?;
    let first = plan.variants.iter().find(|variant| gpu.offers(variant));
    let early = plan.load.dispatches.iter().chain(first.iter().flat_map(|first| &first.dispatches));
    let mut hashed = Ok(());
    let buffers = std::thread::scope(|scope| {
        scope.spawn(|| hashed = check(&weights));
        scope.spawn(|| kernels.build(early));
        gpu.guarded(|| upload(gpu, plan, files))
    });
    hashed?;
    let buffers = buffers?;

    let dispatches = kernels.bind(&plan.load.dispatches, &buffers)?;
    let state = kernels.state.start(gpu)?;
    let record = || record_pass(gpu, &dispatches, &[0; HEADER_WORDS], &state, &Default::default());
    gpu.guarded(|| gpu.queue.submit([record().finish()]))?;
    Ok((kernels, buffers[2..2 + plan.load.buffers.len()].to_vec()))
}

/// Makes a call buffer, a result buffer and further storage buffers, of these sizes.
pub(crate) fn allocate(gpu: &Gpu, sizes: &[u32]) -> Vec<wgpu::Buffer> {
    let special = [BufferUsages::UNIFORM | BufferUsages::COPY_DST, BufferUsages::COPY_SRC];
    let usages = special.into_iter().chain(std::iter::repeat(BufferUsages::COPY_DST));
    let buffer = |(&size, usage)| gpu.buffer(u64::from(size), usage | BufferUsages::STORAGE);
    sizes.iter().zip(usages).map(buffer).collect()
}

fn upload(gpu: &Gpu, plan: &Plan, files: &[&[u8]]) -> Vec<wgpu::Buffer> {
    let load = &plan.load;
    let sizes = [&[4 * HEADER_WORDS as u32, 4], &load.buffers[..], &load.staging].concat();
    let buffers = allocate(gpu, &sizes);
    for &Upload { file, from, length, buffer, to } in &load.uploads {
        let bytes = &files[file][from as usize..][..length as usize];
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        gpu.queue.write_buffer(&buffers[buffer], to.into(), words);
        if !rest.is_empty() {
            let (padded, at) = ([rest, &[0; 3]].concat(), u64::from(to) + words.len() as u64);
            gpu.queue.write_buffer(&buffers[buffer], at, &padded[..4]);
        }
    }
    buffers
}

//! Puts jobs in order, so that independent jobs of one kernel share a dispatch.

use oneplan_layers::{Model, Role};

use super::job::Job;
use super::kernel::Argument;

/// Takes the ready job with the longest chain of work behind it, and every ready job that can
/// join it. `jobs` follow the jobs whose tensors they read.
pub fn order(model: &Model, mut jobs: Vec<Job>) -> Vec<Vec<Job>> {
    let needs = needs(&jobs);
    mark_reusable(model, &mut jobs, &needs);

    let mut needed_by = vec![Vec::new(); jobs.len()];
    let mut chain = vec![0; jobs.len()];
    for job in (0..jobs.len()).rev() {
        for &needed in &needs[job] {
            needed_by[needed].push(job);
            chain[needed] = chain[needed].max(chain[job] + 1);
        }
    }

    let mut waiting: Vec<_> = needs.iter().map(Vec::len).collect();
    let mut ready: Vec<_> = (0..jobs.len()).filter(|&job| waiting[job] == 0).collect();
    let mut dispatches = Vec::new();
    while let Some(&urgent) = ready.iter().max_by_key(|&&job| chain[job]) {
        let joined: Vec<_> =
            ready.extract_if(.., |job| jobs[*job].can_join(&jobs[urgent])).collect();
        for &next in joined.iter().flat_map(|&job| &needed_by[job]) {
            waiting[next] -= 1;
            ready.extend((waiting[next] == 0).then_some(next));
        }
        dispatches.push(joined.into_iter().map(|job| jobs[job].clone()).collect());
    }
    dispatches
}

/// For each job, the jobs that write what it reads.
fn needs(jobs: &[Job]) -> Vec<Vec<usize>> {
    let writes = jobs.iter().enumerate().flat_map(|(id, job)| job.writes().map(move |t| (t, id)));
    let writer: std::collections::HashMap<_, _> = writes.collect();
    jobs.iter().map(|job| job.reads().map(|tensor| writer[&tensor]).collect()).collect()
}

/// A scorer is often asked about the same options again, so work on the options alone waits for
/// them to change.
fn mark_reusable(model: &Model, jobs: &mut [Job], needs: &[Vec<usize>]) {
    let bit = |input: usize| match model.text.as_ref().map(|roles| roles[input]) {
        Some(Role::Options | Role::OptionsMask) => Some(1 << input),
        _ => None,
    };
    let mut inputs: Vec<Option<u32>> = Vec::new();
    for (job, needs) in jobs.iter_mut().zip(needs) {
        let own = job.arguments.iter().filter_map(|argument| match argument {
            Argument::Input(input) => Some(bit(*input)),
            _ => None,
        });
        let mut all = own.chain(needs.iter().map(|&needed| inputs[needed]));
        let bits = all.try_fold(0, |bits, more| Some(bits | more?));
        // A job that writes no scratch writes a result, which every call reads back.
        job.when = bits.filter(|_| job.writes().next().is_some()).unwrap_or(0);
        inputs.push(bits);
    }
}

//! Plays a plan's layers on all cores.

use std::iter::repeat;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use futures_channel::oneshot;
use oneplan_compute::{Loader, Program, Runner, Scratch};
use oneplan_format::{Batch, Call, Error::Damaged, Plan, Share, Tensor};
use oneplan_layers::file;
use oneplan_layers::tensor::Place;
use rayon::prelude::*;

use crate::{Error, Result, Wait};

/// Waking a thread takes about as long as this many multiplications.
const WAKING_WORK: f64 = 4e6;

/// Cloning is cheap, so that a call that is cancelled can finish by itself.
#[derive(Clone)]
pub(crate) struct CpuPlayer {
    plan: Arc<Plan>,
    program: Arc<Program>,
    /// Each keeps its memory, and the results that its next call may reuse.
    idle: Arc<Mutex<Vec<Runner>>>,
}

impl CpuPlayer {
    pub(crate) fn load(plan: Arc<Plan>, files: &[&[u8]], layers: &[u8]) -> Result<Self> {
        plan.layers.as_ref().ok_or(Error::NoLayers)?.check(layers)?;
        let check = || plan.files.iter().zip(files).try_for_each(|(file, bytes)| file.check(bytes));
        let (checked, program) = rayon::join(check, || guarded(|| program(files, layers)));
        checked?;
        Ok(Self { program: Arc::new(program?), plan, idle: Arc::default() })
    }

    pub(crate) fn memory(&self) -> (u64, u64) {
        let scratch: usize = self.idle().iter().map(Runner::scratch_bytes).sum();
        (self.program.weight_bytes() as u64, scratch as u64)
    }

    /// The outputs of calls that [`Plan::check`] has passed, in the order of their cases.
    pub(crate) async fn answer_each(&self, batches: Vec<Batch>, wait: Wait) -> Result<Vec<Share>> {
        let player = self.clone();
        let answer = move || guarded(|| player.answer_in_pieces(&batches));
        match wait {
            Wait::Here => answer(),
            Wait::Elsewhere => {
                let (sender, receiver) = oneshot::channel();
                rayon::spawn(move || _ = sender.send(answer()));
                receiver.await.expect("the job cannot panic, so it sends its answer")
            }
        }
    }

    /// With cases for every thread, each takes pieces of its own and none waits for another.
    /// Otherwise they all share each piece.
    fn answer_in_pieces(&self, batches: &[Batch]) -> Result<Vec<Share>> {
        let threads = rayon::current_num_threads();
        let cases: usize = batches.iter().map(|batch| batch.call.dims[0] as usize).sum();
        let has_plenty = cases >= 4 * threads || cases.is_multiple_of(threads);
        let most = if has_plenty { cases / threads } else { cases };
        let pieces = Vec::from_iter(
            batches.iter().flat_map(|batch| repeat(batch).zip(self.pieces(&batch.call, most))),
        );
        let play = |(batch, range): &(&Batch, Range<u32>), threads| {
            let outputs = self.play(&self.plan.call_part(&batch.call, range.clone()), threads)?;
            Ok(self.plan.deal(batch, range.clone(), &outputs))
        };
        let played: Result<Vec<_>> = match has_plenty {
            true => pieces.par_iter().with_max_len(1).map(|piece| play(piece, 1)).collect(),
            false => pieces.iter().map(|piece| play(piece, threads)).collect(),
        };
        Ok(played?.into_iter().flatten().collect())
    }

    fn pieces(&self, call: &Call, most: usize) -> impl Iterator<Item = Range<u32>> + use<> {
        let (batch, size) = (call.dims[0], self.program.piece(&sizes(call)).min(most));
        (0..batch).step_by(size).map(move |first| first..batch.min(first + size as u32))
    }

    fn play(&self, call: &Call, threads: usize) -> Result<Vec<Tensor<f32>>> {
        let idle = self.idle().pop();
        let mut runner = idle.unwrap_or_else(|| Runner::new(self.program.clone()));
        let dims = sizes(call);
        let worthwhile = (self.program.work(&dims) / WAKING_WORK) as usize;
        let threads = runner.start(&dims, &call.inputs.concat(), worthwhile.clamp(1, threads))?;
        rayon::in_place_scope(|scope| work(scope, &runner, threads));
        let mut elements = Vec::new();
        runner.outputs(&mut elements);
        self.idle().push(runner);
        if elements.len() != self.plan.result_words(&call.dims) {
            return Err(file::Error::OtherModel.into());
        }
        Ok(self.plan.split_result(&call.dims, &elements))
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Runner>> {
        self.idle.lock().expect("nothing panics while it holds the lock")
    }
}

fn program(files: &[&[u8]], layers: &[u8]) -> Result<Program> {
    let read = |Place { file, offset }, length| {
        Some(files.get(file)?.get(offset..)?.get(..length)?.to_vec().into())
    };
    let mut loader = Loader::new(layers)?;
    while loader.advance(&read)? {}
    Ok(loader.finish())
}

/// Does tasks on so many threads until none is left. Waking a thread is slow, so each one that
/// wakes goes on to wake its share of the others.
fn work<'s>(scope: &rayon::Scope<'s>, runner: &'s Runner, mut threads: usize) {
    while threads > 1 {
        let half = threads / 2;
        scope.spawn(move |scope| work(scope, runner, half));
        threads -= half;
    }
    let mut scratch = Scratch::default();
    while runner.advance(&mut scratch) {}
}

fn sizes(call: &Call) -> Vec<usize> {
    call.dims.iter().map(|&size| size as usize).collect()
}

/// Only layers that no compiler wrote, under a hash that was made to match, can panic.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let damaged = |_| Damaged("its layers do not fit together".into());
    catch_unwind(AssertUnwindSafe(work)).map_err(damaged)?
}

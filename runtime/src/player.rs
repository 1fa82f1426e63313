//! A loaded plan, on either back end.

use std::path::Path;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use oneplan_format::Error::Damaged;
use oneplan_format::{Call, Choice, Plan, Question, Share, Tensor, Variant};

use crate::cpu::CpuPlayer;
#[cfg(feature = "gpu")]
use crate::gpu::{Gpu, GpuPlayer, State};
use crate::{Error, Result, Wait};

/// A model on a GPU or on the CPU.
///
/// Each method that waits for an answer has a `_blocking` form. The async forms work on any
/// executor and may be cancelled. On a GPU, the first call of each size builds pipelines, which blocks.
pub struct Player {
    plan: Arc<Plan>,
    engine: Engine,
}

enum Engine {
    #[cfg(feature = "gpu")]
    Gpu(Box<GpuPlayer>),
    Cpu(CpuPlayer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Gpu,
    Cpu,
}

/// A line of calls that share the plan's state, from [`Player::session`]. Dropping it frees that
/// state.
#[non_exhaustive]
pub struct Session {
    /// Only plans without state play on the CPU.
    #[cfg(feature = "gpu")]
    state: Option<State>,
}

impl Player {
    /// Loads a `.plan.json` file and the files beside it: on a hardware GPU that is large enough
    /// if there is one, and else on the CPU.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (plan, files) = Plan::read(path.as_ref())?;
        #[cfg(feature = "gpu")]
        if let Some(gpu) = Gpu::for_plan(&plan) {
            match Self::load(&gpu, plan.clone(), &files) {
                Err(Error::OutOfMemory) if plan.layers.is_some() => {}
                loaded => return loaded,
            }
        }
        let layers = plan.layers.as_ref().ok_or(Error::NoLayers)?;
        let layers = layers.read(&path.as_ref().with_file_name(""))?;
        Self::load_on_cpu(plan, &files, &layers)
    }

    /// Loads a plan, given the contents of [`Plan::files`] in order. Their hashes are checked.
    #[cfg(feature = "gpu")]
    pub fn load(gpu: &Gpu, plan: Plan, files: &[impl AsRef<[u8]>]) -> Result<Self> {
        let (files, plan) = (listed(&plan, files)?, Arc::new(plan));
        Ok(Self { engine: Engine::Gpu(GpuPlayer::load(gpu, plan.clone(), &files)?.into()), plan })
    }

    /// Loads a plan, given the contents of [`Plan::files`] in order and of [`Plan::layers`].
    /// Their hashes are checked. Calls run on the threads of rayon's current pool.
    pub fn load_on_cpu(plan: Plan, files: &[impl AsRef<[u8]>], layers: &[u8]) -> Result<Self> {
        let (files, plan) = (listed(&plan, files)?, Arc::new(plan));
        Ok(Self { engine: Engine::Cpu(CpuPlayer::load(plan.clone(), &files, layers)?), plan })
    }

    /// The plan, which makes calls from tensors ([`Plan::bind`]) or text ([`Plan::encode`]).
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn backend(&self) -> Backend {
        if matches!(self.engine, Engine::Cpu(_)) { Backend::Cpu } else { Backend::Gpu }
    }

    /// The variant that gave the last answer. The CPU has none.
    pub fn variant(&self) -> Option<&Variant> {
        match &self.engine {
            #[cfg(feature = "gpu")]
            Engine::Gpu(gpu) => gpu.variant(),
            Engine::Cpu(_) => None,
        }
    }

    /// The bytes of the weights, and of the working memory that calls have needed so far.
    pub fn memory(&self) -> (u64, u64) {
        match &self.engine {
            #[cfg(feature = "gpu")]
            Engine::Gpu(gpu) => gpu.memory(),
            Engine::Cpu(cpu) => cpu.memory(),
        }
    }

    /// Runs a call of any batch size, and returns the plan's outputs in order.
    pub async fn run(&mut self, call: &Call) -> Result<Vec<Tensor<f32>>> {
        self.run_in(&mut self.session()?, call).await
    }

    pub fn run_blocking(&mut self, call: &Call) -> Result<Vec<Tensor<f32>>> {
        self.run_in_blocking(&mut self.session()?, call)
    }

    /// Starts a line of calls that share the plan's state. Any other call starts from zeros.
    pub fn session(&self) -> Result<Session> {
        Ok(Session {
            #[cfg(feature = "gpu")]
            state: match &self.engine {
                Engine::Gpu(gpu) => Some(gpu.state()?),
                Engine::Cpu(_) => None,
            },
        })
    }

    /// Like [`Player::run`], on a session's state. A call that is cancelled, or that fails on the
    /// GPU, may or may not have changed that state.
    pub async fn run_in(&mut self, session: &mut Session, call: &Call) -> Result<Vec<Tensor<f32>>> {
        self.answer(call, session, Wait::Elsewhere).await
    }

    pub fn run_in_blocking(
        &mut self,
        session: &mut Session,
        call: &Call,
    ) -> Result<Vec<Tensor<f32>>> {
        pollster::block_on(self.answer(call, session, Wait::Here))
    }

    /// Runs many calls in as few batches as their shapes allow.
    pub async fn run_all(&mut self, calls: &[Call]) -> Result<Vec<Vec<Tensor<f32>>>> {
        self.answer_all(calls, Wait::Elsewhere).await
    }

    pub fn run_all_blocking(&mut self, calls: &[Call]) -> Result<Vec<Vec<Tensor<f32>>>> {
        pollster::block_on(self.answer_all(calls, Wait::Here))
    }

    /// Chooses the best of a question's options.
    pub async fn choose(&mut self, question: &Question) -> Result<Choice> {
        Ok(question.choice(&self.run(&self.plan.encode(question)?).await?)?)
    }

    pub fn choose_blocking(&mut self, question: &Question) -> Result<Choice> {
        Ok(question.choice(&self.run_blocking(&self.plan.encode(question)?)?)?)
    }

    /// Gets a GPU ready for a decision: builds and probes a variant if none is ready, and starts
    /// a run without waiting for it, so that an idle GPU raises its clocks.
    pub fn wake(&mut self) -> Result<()> {
        match &mut self.engine {
            #[cfg(feature = "gpu")]
            Engine::Gpu(gpu) => gpu.wake(),
            Engine::Cpu(_) => Ok(()),
        }
    }

    /// The GPU time of a call, with every input counted as changed.
    ///
    /// It is [`Error::Unsupported`] on the CPU, without timestamp queries, or if no variant holds
    /// the batch.
    pub fn time(&mut self, call: &Call) -> Result<Duration> {
        Ok(self.measure(call, usize::MAX)?.iter().sum())
    }

    /// Like [`Player::time`] for each dispatch, in the order of the variant that holds the call.
    pub fn profile(&mut self, call: &Call) -> Result<Vec<Duration>> {
        self.measure(call, 1)
    }

    #[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
    fn measure(&mut self, call: &Call, dispatches_a_pass: usize) -> Result<Vec<Duration>> {
        self.plan.check(call)?;
        match &mut self.engine {
            #[cfg(feature = "gpu")]
            Engine::Gpu(gpu) => gpu.measure(call, dispatches_a_pass),
            Engine::Cpu(_) => Err(Error::Unsupported),
        }
    }

    #[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
    async fn answer(
        &mut self,
        call: &Call,
        session: &Session,
        wait: Wait,
    ) -> Result<Vec<Tensor<f32>>> {
        match &mut self.engine {
            #[cfg(feature = "gpu")]
            Engine::Gpu(gpu) => {
                self.plan.check(call)?;
                gpu.answer(call, session.state.as_ref().ok_or_else(State::foreign)?, wait).await
            }
            Engine::Cpu(_) => Ok(self.answer_all(slice::from_ref(call), wait).await?.remove(0)),
        }
    }

    async fn answer_all(&mut self, calls: &[Call], wait: Wait) -> Result<Vec<Vec<Tensor<f32>>>> {
        calls.iter().try_for_each(|call| self.plan.check(call))?;
        let batches = self.plan.join(calls);
        let shares = match &mut self.engine {
            #[cfg(feature = "gpu")]
            Engine::Gpu(gpu) => gpu.answer_each(&batches, wait).await?,
            Engine::Cpu(cpu) => cpu.answer_each(batches, wait).await?,
        };
        let mut answers = vec![Vec::new(); calls.len()];
        for Share { member, outputs } in shares {
            self.plan.append_outputs(&mut answers[member], outputs);
        }
        Ok(answers)
    }
}

/// The files of a valid plan, if there are as many as it lists.
fn listed<'f>(plan: &Plan, files: &'f [impl AsRef<[u8]>]) -> Result<Vec<&'f [u8]>> {
    plan.validate()?;
    let (listed, given) = (plan.files.len(), files.len());
    if listed != given {
        return Err(Damaged(format!("it lists {listed} files, but {given} were given")).into());
    }
    Ok(files.iter().map(AsRef::as_ref).collect())
}

//! A loaded plan, and the choice of a variant for each call.

use std::path::Path;

use oneplan_format::{Call, Choice, Error::Damaged, Plan, Question, Tensor, Variant};

use crate::gpu::Wait;
use crate::kernels::Kernels;
use crate::variant::Built;
use crate::{Error, Gpu, Result, Session, load};

/// A model on a GPU.
///
/// Each method that waits for the GPU has a `_blocking` form. The async forms work on any
/// executor and may be cancelled. The first call of each size builds pipelines, which blocks.
pub struct Player {
    pub(crate) gpu: Gpu,
    pub(crate) plan: Plan,
    kernels: Kernels,
    shared: Vec<wgpu::Buffer>,
    variants: Vec<Readiness>,
    /// The last call that finished, and its variant.
    pub(crate) previous: Option<(usize, Call)>,
}

enum Readiness {
    Unoffered,
    Unbuilt,
    Ready(Box<Built>),
    Failed,
}

impl Player {
    /// Loads a `.plan.json` file and the files beside it on the best adapter.
    pub fn open(plan: impl AsRef<Path>) -> Result<Self> {
        let (plan, files) = Plan::read(plan.as_ref())?;
        Self::load(&Gpu::open()?, plan, &files)
    }

    /// Loads a plan, given the contents of [`Plan::files`] in order. Their hashes are checked.
    pub fn load(gpu: &Gpu, plan: Plan, files: &[impl AsRef<[u8]>]) -> Result<Self> {
        plan.validate()?;
        let files: Vec<_> = files.iter().map(AsRef::as_ref).collect();
        if files.len() != plan.files.len() {
            let (listed, given) = (plan.files.len(), files.len());
            return Err(Damaged(format!("it lists {listed} files, but {given} were given")).into());
        }
        let lacking = plan.variants.iter().map(|variant| gpu.lacks(variant));
        if let Some(mut lacking) = lacking.collect::<Option<Vec<_>>>() {
            return Err(Error::Limits(lacking.remove(0)));
        }
        let (kernels, shared) = load::load(gpu, &plan, &files)?;
        let readiness =
            |variant| if gpu.offers(variant) { Readiness::Unbuilt } else { Readiness::Unoffered };
        let variants = plan.variants.iter().map(readiness).collect();
        Ok(Self { gpu: gpu.clone(), plan, kernels, shared, variants, previous: None })
    }

    /// The plan, which makes calls from tensors ([`Plan::bind`]) or text ([`Plan::encode`]).
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The variant that gave the last answer.
    pub fn variant(&self) -> Option<&Variant> {
        self.previous.as_ref().map(|(index, _)| &self.plan.variants[*index])
    }

    /// The bytes of the weights on the GPU, and of the buffers of the variants built so far.
    pub fn memory(&self) -> (u64, u64) {
        let total = |sizes: &[u32]| sizes.iter().copied().map(u64::from).sum::<u64>();
        let variants = self.plan.variants.iter().zip(&self.variants);
        let built = variants.filter(|(_, readiness)| matches!(readiness, Readiness::Ready(_)));
        (total(&self.plan.load.buffers), built.map(|(variant, _)| total(&variant.buffers)).sum())
    }

    /// Runs a call of any batch size, and returns the plan's outputs in order.
    pub async fn run(&mut self, call: &Call) -> Result<Vec<Tensor<f32>>> {
        self.answer(call, &self.session()?, Wait::Elsewhere).await
    }

    pub fn run_blocking(&mut self, call: &Call) -> Result<Vec<Tensor<f32>>> {
        pollster::block_on(self.answer(call, &self.session()?, Wait::Here))
    }

    /// Starts a line of calls that share the plan's state. Any other call starts from zeros.
    pub fn session(&self) -> Result<Session> {
        self.kernels.state.start(&self.gpu)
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

    /// Gets ready for a decision: builds and probes a variant if none is ready, and starts a run
    /// without waiting for it, so that an idle GPU raises its clocks.
    pub fn wake(&mut self) -> Result<()> {
        if self.previous.is_none() {
            pollster::block_on(self.select(&vec![1; self.plan.dims.len()], Wait::Here))?;
        }
        let Some((index, call)) = self.previous.take() else { return Ok(()) };
        let (gpu, changed) = (self.gpu.clone(), self.changed(index, &call));
        let session = self.session()?;
        let built = self.built(index)?;
        gpu.guarded(|| {
            built.write(&call, changed);
            built.submit(built.record(&call.dims, changed, &session, |_| {}));
        })?;
        self.previous = Some((index, call));
        Ok(())
    }

    async fn answer_all(&mut self, calls: &[Call], wait: Wait) -> Result<Vec<Vec<Tensor<f32>>>> {
        calls.iter().try_for_each(|call| self.plan.check(call))?;
        let mut answers = vec![Vec::new(); calls.len()];
        for batch in self.plan.join(calls) {
            let outputs = self.answer(&batch.call, &self.session()?, wait).await?;
            for (index, range) in batch.members {
                answers[index] = self.plan.outputs_part(&outputs, range);
            }
        }
        Ok(answers)
    }

    async fn answer(
        &mut self,
        call: &Call,
        session: &Session,
        wait: Wait,
    ) -> Result<Vec<Tensor<f32>>> {
        self.kernels.state.check(session)?;
        self.plan.check(call)?;
        let (mut outputs, mut done, mut rest) = (Vec::new(), 0, call.dims.clone());
        while rest[0] > 0 {
            let (index, batch) = self.select(&rest, wait).await?;
            let piece = self.plan.call_part(call, done..done + batch);
            let dims = piece.dims.clone();
            let words = self.play(index, piece, session, wait).await?;
            self.plan.append_outputs(&mut outputs, self.plan.split_result(&dims, &words));
            (done, rest[0]) = (done + batch, rest[0] - batch);
        }
        Ok(outputs)
    }

    /// A variant that has passed its probe, and how much of this batch it holds.
    pub(crate) async fn select(&mut self, dims: &[u32], wait: Wait) -> Result<(usize, u32)> {
        let mut failure = None;
        loop {
            let usable =
                |&at: &usize| matches!(self.variants[at], Readiness::Unbuilt | Readiness::Ready(_));
            let held = |at: usize| (at, self.plan.variants[at].batch.at(dims).min(dims[0]));
            // Of equals this takes the last, so the order is reversed.
            let candidates = (0..self.variants.len()).rev().filter(usable).map(held);
            let Some((index, batch @ 1..)) = candidates.max_by_key(|&(_, batch)| batch) else {
                self.retry_failed();
                return Err(failure.unwrap_or(Error::Unsupported));
            };
            if matches!(self.variants[index], Readiness::Ready(_)) {
                return Ok((index, batch));
            }
            match self.build(index, wait).await {
                Ok(built) => self.variants[index] = Readiness::Ready(Box::new(built)),
                Err(Error::Lost) => return Err(Error::Lost),
                Err(error) => (self.variants[index], failure) = (Readiness::Failed, Some(error)),
            }
        }
    }

    /// With nothing left to fall back on, the next call tries again and reports the real cause.
    fn retry_failed(&mut self) {
        let failed =
            self.variants.iter_mut().filter(|readiness| matches!(readiness, Readiness::Failed));
        failed.for_each(|readiness| *readiness = Readiness::Unbuilt);
    }

    async fn build(&mut self, index: usize, wait: Wait) -> Result<Built> {
        self.previous = None;
        let (plan, variant) = (&self.plan, &self.plan.variants[index]);
        let mut built = Built::new(&self.gpu, &self.kernels, &self.shared, variant)?;
        let call = Call { dims: variant.probe.dims.clone(), inputs: variant.probe.inputs(plan) };
        let (changed, words) = (self.changed(index, &call), plan.result_words(&call.dims));
        let words = built.play(&call, changed, words, &self.session()?, wait).await?;
        for &(at, expected) in &variant.probe.samples {
            let found = words[at as usize];
            if Plan::error(expected, found) > variant.tolerance.unwrap_or(plan.tolerance) {
                return Err(Error::Probe { variant: variant.name.clone(), expected, found });
            }
        }
        self.previous = Some((index, call));
        Ok(built)
    }

    async fn play(
        &mut self,
        index: usize,
        call: Call,
        session: &Session,
        wait: Wait,
    ) -> Result<Vec<f32>> {
        if !self.plan.variants[index].has_room(&self.plan, &call.dims) {
            return Err(Damaged("a variant's buffers are too small for its batch".into()).into());
        }
        let (changed, words) = (self.changed(index, &call), self.plan.result_words(&call.dims));
        self.previous = None;
        let words = self.built(index)?.play(&call, changed, words, session, wait).await?;
        self.previous = Some((index, call));
        Ok(words)
    }

    pub(crate) fn built(&mut self, index: usize) -> Result<&mut Built> {
        match &mut self.variants[index] {
            Readiness::Ready(built) => Ok(built),
            _ => Err(Error::Unsupported),
        }
    }

    /// A bit for each input that differs from what this variant's buffers were computed from.
    pub(crate) fn changed(&self, index: usize, call: &Call) -> u32 {
        // With state, the same inputs need not give the same results.
        let reusable = self.previous.as_ref().filter(|_| self.plan.state.is_empty());
        let last = reusable.filter(|(at, last)| *at == index && last.dims == call.dims);
        let differs =
            |&input: &usize| last.is_none_or(|(_, last)| last.inputs[input] != call.inputs[input]);
        (0..call.inputs.len()).filter(differs).map(|input| 1 << input).sum()
    }
}

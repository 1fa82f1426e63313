//! A plan on a GPU, and the choice of a variant for each call.

use std::sync::Arc;

use oneplan_format::{Batch, Call, Error::Damaged, Plan, Share, Tensor, Variant};

use super::kernels::Kernels;
use super::variant::Built;
use super::{Gpu, State, load};
use crate::{Error, Result, Wait};

pub(crate) struct GpuPlayer {
    pub(super) gpu: Gpu,
    plan: Arc<Plan>,
    kernels: Kernels,
    shared: Vec<wgpu::Buffer>,
    variants: Vec<Readiness>,
    /// The last call that finished, and its variant.
    pub(super) previous: Option<(usize, Call)>,
}

enum Readiness {
    Unoffered,
    Unbuilt,
    Ready(Box<Built>),
    Failed,
}

impl GpuPlayer {
    pub(crate) fn load(gpu: &Gpu, plan: Arc<Plan>, files: &[&[u8]]) -> Result<Self> {
        let lacking = plan.variants.iter().map(|variant| gpu.lacks(variant));
        if let Some(mut lacking) = lacking.collect::<Option<Vec<_>>>() {
            return Err(Error::Limits(lacking.remove(0)));
        }
        let (kernels, shared) = load::load(gpu, &plan, files)?;
        let readiness =
            |variant| if gpu.offers(variant) { Readiness::Unbuilt } else { Readiness::Unoffered };
        let variants = plan.variants.iter().map(readiness).collect();
        Ok(Self { gpu: gpu.clone(), plan, kernels, shared, variants, previous: None })
    }

    pub(crate) fn variant(&self) -> Option<&Variant> {
        self.previous.as_ref().map(|(index, _)| &self.plan.variants[*index])
    }

    pub(crate) fn memory(&self) -> (u64, u64) {
        let total = |sizes: &[u32]| sizes.iter().copied().map(u64::from).sum::<u64>();
        let variants = self.plan.variants.iter().zip(&self.variants);
        let built = variants.filter(|(_, readiness)| matches!(readiness, Readiness::Ready(_)));
        (total(&self.plan.load.buffers), built.map(|(variant, _)| total(&variant.buffers)).sum())
    }

    /// All zeros.
    pub(crate) fn state(&self) -> Result<State> {
        self.kernels.state.start(&self.gpu)
    }

    pub(crate) fn wake(&mut self) -> Result<()> {
        if self.previous.is_none() {
            pollster::block_on(self.select(&vec![1; self.plan.dims.len()], Wait::Here))?;
        }
        let Some((index, call)) = self.previous.take() else { return Ok(()) };
        let (gpu, changed) = (self.gpu.clone(), self.changed(index, &call));
        let state = self.state()?;
        let built = self.built(index)?;
        gpu.guarded(|| {
            built.write(&call, changed);
            built.submit(built.record(&call.dims, changed, &state, |_| {}));
        })?;
        self.previous = Some((index, call));
        Ok(())
    }

    pub(crate) async fn answer_each(
        &mut self,
        batches: &[Batch],
        wait: Wait,
    ) -> Result<Vec<Share>> {
        let mut shares = Vec::new();
        for batch in batches {
            let outputs = self.answer(&batch.call, &self.state()?, wait).await?;
            shares.extend(self.plan.deal(batch, 0..batch.call.dims[0], &outputs));
        }
        Ok(shares)
    }

    pub(crate) async fn answer(
        &mut self,
        call: &Call,
        state: &State,
        wait: Wait,
    ) -> Result<Vec<Tensor<f32>>> {
        self.kernels.state.check(state)?;
        let (mut outputs, mut done, mut rest) = (Vec::new(), 0, call.dims.clone());
        while rest[0] > 0 {
            let (index, batch) = self.select(&rest, wait).await?;
            let piece = self.plan.call_part(call, done..done + batch);
            let dims = piece.dims.clone();
            let words = self.play(index, piece, state, wait).await?;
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
        let words = built.play(&call, changed, words, &self.state()?, wait).await?;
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
        state: &State,
        wait: Wait,
    ) -> Result<Vec<f32>> {
        if !self.plan.variants[index].has_room(&self.plan, &call.dims) {
            return Err(Damaged("a variant's buffers are too small for its batch".into()).into());
        }
        let (changed, words) = (self.changed(index, &call), self.plan.result_words(&call.dims));
        self.previous = None;
        let words = self.built(index)?.play(&call, changed, words, state, wait).await?;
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

//! Joins and splits calls along the batch axis.

use std::collections::HashMap;
use std::ops::Range;

use crate::{Call, Extent, Plan, Tensor, batch_factor};

/// Several calls as one.
#[derive(Clone, Debug)]
pub struct Batch {
    pub call: Call,
    /// The index of each member among the calls that were joined, and its part of the batch.
    pub members: Vec<(usize, Range<u32>)>,
}

/// The outputs for some or all of the cases of one member of a [`Batch`].
#[derive(Clone, Debug)]
pub struct Share {
    pub member: usize,
    pub outputs: Vec<Tensor<f32>>,
}

fn is_batched(shape: &[Extent]) -> bool {
    batch_factor(shape).is_some()
}

/// The elements of a part of a batch.
fn part<T: Copy>(shape: &[Extent], data: &[T], batch: u32, range: &Range<u32>) -> Vec<T> {
    if !is_batched(shape) {
        return data.to_vec();
    }
    let each = data.len() / batch as usize;
    data[range.start as usize * each..range.end as usize * each].to_vec()
}

impl Plan {
    /// Joins the calls that differ only along the batch axis. No answer changes.
    pub fn join(&self, calls: &[Call]) -> Vec<Batch> {
        let mut batches: Vec<Batch> = Vec::new();
        let mut open = HashMap::new();
        for (index, call) in calls.iter().enumerate() {
            let inputs = || self.inputs.iter().zip(&call.inputs);
            let shared = inputs().filter(|(input, _)| !is_batched(&input.shape));
            let kind = (&call.dims[1..], shared.map(|(_, data)| data).collect::<Vec<_>>());
            let has_room = |&&batch: &&usize| {
                let mut dims = batches[batch].call.dims.clone();
                dims[0] = dims[0].saturating_add(call.dims[0]);
                self.check_dims(&dims).is_ok()
            };
            let Some(&batch) = open.get(&kind).filter(has_room) else {
                open.insert(kind, batches.len());
                batches.push(Batch { call: call.clone(), members: vec![(index, 0..call.dims[0])] });
                continue;
            };
            let Batch { call: joined, members } = &mut batches[batch];
            members.push((index, joined.dims[0]..joined.dims[0] + call.dims[0]));
            joined.dims[0] += call.dims[0];
            for ((input, data), joined) in inputs().zip(&mut joined.inputs) {
                if is_batched(&input.shape) {
                    joined.extend(data);
                }
            }
        }
        batches
    }

    /// The call for a part of this call's batch.
    pub fn call_part(&self, call: &Call, range: Range<u32>) -> Call {
        let inputs = self.inputs.iter().zip(&call.inputs);
        let inputs = inputs.map(|(input, data)| part(&input.shape, data, call.dims[0], &range));
        let dims = [&[range.end - range.start], &call.dims[1..]].concat();
        Call { dims, inputs: inputs.collect() }
    }

    /// The outputs for a part of the batch that gave these outputs.
    pub fn outputs_part(&self, outputs: &[Tensor<f32>], range: Range<u32>) -> Vec<Tensor<f32>> {
        let cut = |(output, tensor): (&crate::Output, &Tensor<f32>)| {
            let Some(factor) = batch_factor(&output.shape) else {
                return tensor.clone();
            };
            let data = part(&output.shape, &tensor.data, (tensor.shape[0] / factor) as u32, &range);
            Tensor { shape: [&[range.len() * factor], &tensor.shape[1..]].concat(), data }
        };
        self.outputs.iter().zip(outputs).map(cut).collect()
    }

    /// Deals the outputs for a part of a joined batch out to the members that have cases in it.
    pub fn deal(&self, batch: &Batch, range: Range<u32>, outputs: &[Tensor<f32>]) -> Vec<Share> {
        let first = batch.members.partition_point(|(_, own)| own.end <= range.start);
        let members = batch.members[first..].iter().take_while(|(_, own)| own.start < range.end);
        let within = |case: u32| case.clamp(range.start, range.end) - range.start;
        let share = |(member, own): &(usize, Range<u32>)| Share {
            member: *member,
            outputs: self.outputs_part(outputs, within(own.start)..within(own.end)),
        };
        members.map(share).collect()
    }

    /// Appends the outputs of the next part of a batch to those of the parts before it.
    pub fn append_outputs(&self, outputs: &mut Vec<Tensor<f32>>, next: Vec<Tensor<f32>>) {
        if outputs.is_empty() {
            return *outputs = next;
        }
        for ((output, tensor), next) in self.outputs.iter().zip(outputs).zip(next) {
            if is_batched(&output.shape) {
                tensor.shape[0] += next.shape[0];
                tensor.data.extend(next.data);
            }
        }
    }
}

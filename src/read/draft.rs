//! A graph under construction, which may still hold dead nodes and obstacles.

use std::collections::HashMap;

use itertools::Itertools;

use super::lower::Rounded;
use super::obstacle::{self, Obstacle};
use super::too_large;
use crate::Result;
use crate::graph::{
    Extent, File, Graph, Input, Node, Op, Origin, Output, Permutation, Value, ValueId, limits,
};
use crate::scalar::Unary;
use crate::tensor::{Dtype, Stored};

#[derive(Default)]
pub struct Draft {
    inputs: Vec<Input>,
    values: Vec<(Value, Dtype)>,
    nodes: Vec<DraftNode>,
    /// The outputs of all nodes, and at least one for each.
    results: usize,
    /// A note is kept if its value is live.
    notes: Vec<(ValueId, &'static str)>,
    /// The stand-ins for the values of dynamic quantization, which are themselves obstacles.
    pub rounded: HashMap<ValueId, Rounded>,
}

struct DraftNode {
    op: Result<Op, Obstacle>,
    inputs: Vec<Option<ValueId>>,
    outputs: Vec<ValueId>,
    origin: Origin,
}

const COMPUTED_AS_F32: &str = "the model computes in a float type other than f32; oneplan \
                               computes in f32 throughout, as in the model's f32 conversion";

impl Draft {
    pub fn input(&mut self, name: &str, dtype: Dtype, shape: Vec<Extent>) -> ValueId {
        let value = self.value(Value::Input(self.inputs.len()), dtype);
        self.inputs.push(Input { name: name.to_owned(), dtype, shape, value });
        value
    }

    pub fn constant(&mut self, stored: Stored) -> ValueId {
        let dtype = stored.dtype;
        self.value(Value::Constant(stored), dtype)
    }

    pub fn node(
        &mut self,
        op: Result<Op, Obstacle>,
        inputs: Vec<Option<ValueId>>,
        outputs: usize,
        origin: &Origin,
    ) -> Vec<ValueId> {
        let dtype = op.as_ref().map_or(Dtype::F32, |op| self.result_type(op, &inputs));
        self.results += outputs.max(1);
        let result = Value::Result(self.nodes.len());
        let outputs = (0..outputs).map(|_| self.value(result.clone(), dtype)).collect_vec();
        if dtype.is_float() && dtype != Dtype::F32 && op.as_ref().is_ok_and(rounds) {
            self.note(outputs[0], COMPUTED_AS_F32);
        }
        self.nodes.push(DraftNode { op, inputs, outputs: outputs.clone(), origin: origin.clone() });
        outputs
    }

    pub fn note(&mut self, value: ValueId, note: &'static str) {
        self.notes.push((value, note));
    }

    fn value(&mut self, value: Value, dtype: Dtype) -> ValueId {
        self.values.push((value, dtype));
        self.values.len() - 1
    }

    /// Fails if the graph, with this many more results, would be too large.
    pub fn reserve(&self, results: usize) -> Result<()> {
        if self.results + results > limits::EXPANDED_NODES {
            return Err(too_large("nodes after expansion", limits::EXPANDED_NODES));
        }
        Ok(())
    }

    pub fn dtype(&self, value: ValueId) -> Dtype {
        self.values[value].1
    }

    pub fn stored(&self, value: ValueId) -> Option<&Stored> {
        match &self.values[value].0 {
            Value::Constant(stored) => Some(stored),
            _ => None,
        }
    }

    fn result_type(&self, op: &Op, inputs: &[Option<ValueId>]) -> Dtype {
        let of = |position: usize| match inputs.get(position) {
            Some(&Some(value)) => self.dtype(value),
            _ => Dtype::F32,
        };
        match op {
            Op::Unary(Unary::IsNaN) => Dtype::Bool,
            Op::Binary(binary) if binary.is_comparison() => Dtype::Bool,
            Op::Cast(dtype) => *dtype,
            Op::Shape { .. } => Dtype::I64,
            Op::Where | Op::CastLike | Op::DequantizeLinear { .. } => of(1),
            _ => of(0),
        }
    }

    /// A guess at a value's rank from the nodes just before it. An expansion that relies on the
    /// guess must fail, not differ, when it is wrong.
    pub fn likely_rank(&self, mut value: ValueId) -> Option<usize> {
        const MOST_STEPS: usize = 8;
        for _ in 0..MOST_STEPS {
            let node = match &self.values[value].0 {
                Value::Input(input) => return Some(self.inputs[*input].shape.len()),
                Value::Constant(stored) => return Some(stored.shape.len()),
                Value::Result(node) => &self.nodes[*node],
            };
            match node.op.as_ref().ok()? {
                Op::Transpose(Permutation::Listed(axes)) => return Some(axes.len()),
                Op::Reshape { .. } | Op::Expand => return self.likely_length(node.inputs[1]?),
                Op::Reduce { keep_dims: false, .. } => return Some(1),
                Op::Cast(_) | Op::Identity | Op::Unary(_) | Op::Binary(_) => {
                    value = node.inputs[0]?
                }
                _ => return None,
            }
        }
        None
    }

    fn likely_length(&self, shape: ValueId) -> Option<usize> {
        match &self.values[shape].0 {
            Value::Constant(stored) => Some(stored.element_count()),
            Value::Result(node) if matches!(self.nodes[*node].op, Ok(Op::Concat { .. })) => {
                Some(self.nodes[*node].inputs.len())
            }
            _ => None,
        }
    }

    /// The graph of what the outputs depend on, unless that includes an obstacle.
    pub fn finish(mut self, mut outputs: Vec<Output>, files: Vec<File>) -> Result<Graph> {
        let live = self.drop_dead_nodes(&outputs);
        let obstacles =
            self.nodes.iter().filter_map(|node| Some((node.op.as_ref().err()?, &node.origin)));
        if let Some(refusal) = obstacle::refusal(&obstacles.collect_vec()) {
            return Err(refusal.into());
        }
        let constants = live.iter().positions(|&live| live).filter_map(|value| self.stored(value));
        if constants.map(|stored| stored.bytes.len() as u64).sum::<u64>() > limits::CONSTANT_BYTES {
            return Err(too_large("bytes of constants", limits::CONSTANT_BYTES));
        }

        let mut values = Vec::new();
        let mut renumbered = Vec::new();
        for ((value, _), &live) in self.values.into_iter().zip(&live) {
            renumbered.push(values.len());
            values.extend(live.then_some(value));
        }
        let mut nodes = Vec::new();
        for DraftNode { op, inputs, outputs, origin } in self.nodes {
            let inputs = inputs.into_iter().map(|input| input.map(|id| renumbered[id])).collect();
            let outputs = outputs.into_iter().map(|id| renumbered[id]).collect_vec();
            outputs.iter().for_each(|&id| values[id] = Value::Result(nodes.len()));
            nodes.extend(op.ok().map(|op| Node { op, inputs, outputs, origin }));
        }
        self.inputs.iter_mut().for_each(|input| input.value = renumbered[input.value]);
        outputs.iter_mut().for_each(|output| output.value = renumbered[output.value]);
        let notes = self.notes.into_iter().filter(|&(value, _)| live[value]);
        let notes = notes.map(|(_, note)| note).unique().map(str::to_owned).collect();
        Ok(Graph { files, inputs: self.inputs, outputs, values, nodes, notes })
    }

    /// Says which values remain.
    fn drop_dead_nodes(&mut self, outputs: &[Output]) -> Vec<bool> {
        let mut live = vec![false; self.values.len()];
        self.inputs.iter().for_each(|input| live[input.value] = true);
        outputs.iter().for_each(|output| live[output.value] = true);
        for node in self.nodes.iter().rev() {
            if node.outputs.iter().any(|&id| live[id]) {
                node.inputs.iter().flatten().chain(&node.outputs).for_each(|&id| live[id] = true);
            }
        }
        self.nodes.retain(|node| node.outputs.iter().any(|&id| live[id]));
        live
    }
}

/// Whether ONNX would round the operator's result to its type.
fn rounds(op: &Op) -> bool {
    use Op::{Binary, Cast, CastLike, DequantizeLinear, Einsum, MatMul};
    matches!(op, Binary(_) | Cast(_) | CastLike | DequantizeLinear { .. } | Einsum(_) | MatMul)
}

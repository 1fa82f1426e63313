//! A graph under construction, which may still hold dead nodes and obstacles.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use oneplan_layers::scalar::Unary;
use oneplan_layers::tensor::{Dtype, Stored};

use super::faults::too_large;
use super::obstacle::{self, Obstacle};
use super::stand_ins::{Pieces, Rounded};
use crate::Result;
use crate::graph::{
    Extent, File, Graph, Input, Node, NodeId, Op, Origin, Output, Permutation, Value, ValueId,
    limits,
};

#[derive(Default)]
pub struct Draft {
    graph: Graph,
    dtypes: Vec<Dtype>,
    /// The nodes that only hold the place of an obstacle.
    obstacles: BTreeMap<NodeId, Obstacle>,
    /// The outputs of all nodes, and at least one for each.
    results: usize,
    /// A note is kept if its value is live.
    notes: Vec<(ValueId, &'static str)>,
    /// The stand-ins for the values of dynamic quantization, which are themselves obstacles.
    pub rounded: HashMap<ValueId, Rounded>,
    pub sequences: HashMap<ValueId, Pieces>,
}

const COMPUTED_AS_F32: &str = "the model computes in a float type other than f32; oneplan \
                               computes in f32 throughout, as in the model's f32 conversion";

impl Draft {
    pub fn input(&mut self, name: &str, dtype: Dtype, shape: Vec<Extent>) -> ValueId {
        let value = self.value(Value::Input(self.graph.inputs.len()), dtype);
        self.graph.inputs.push(Input { name: name.to_owned(), dtype, shape, value });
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
        let result = Value::Result(self.graph.nodes.len());
        let outputs = (0..outputs).map(|_| self.value(result.clone(), dtype)).collect_vec();
        if dtype.is_float() && dtype != Dtype::F32 && op.as_ref().is_ok_and(rounds) {
            self.note(outputs[0], COMPUTED_AS_F32);
        }
        let op = op.unwrap_or_else(|obstacle| {
            self.obstacles.insert(self.graph.nodes.len(), obstacle);
            Op::Identity
        });
        self.graph.nodes.push(Node {
            op,
            inputs,
            outputs: outputs.clone(),
            origin: origin.clone(),
        });
        outputs
    }

    pub fn note(&mut self, value: ValueId, note: &'static str) {
        self.notes.push((value, note));
    }

    fn value(&mut self, value: Value, dtype: Dtype) -> ValueId {
        self.graph.values.push(value);
        self.dtypes.push(dtype);
        self.graph.values.len() - 1
    }

    /// Fails if the graph, with this many more results, would be too large.
    pub fn reserve(&self, results: usize) -> Result<()> {
        if self.results + results > limits::EXPANDED_NODES {
            return Err(too_large("nodes after expansion", limits::EXPANDED_NODES));
        }
        Ok(())
    }

    pub fn dtype(&self, value: ValueId) -> Dtype {
        self.dtypes[value]
    }

    pub fn stored(&self, value: ValueId) -> Option<&Stored> {
        match &self.graph.values[value] {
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
            let node = match &self.graph.values[value] {
                Value::Input(input) => return Some(self.graph.inputs[*input].shape.len()),
                Value::Constant(stored) => return Some(stored.shape.len()),
                Value::Result(node) => &self.graph.nodes[*node],
            };
            match &node.op {
                Op::Transpose(Permutation::Listed(axes)) => return Some(axes.len()),
                Op::Reshape { .. } | Op::Expand => return self.likely_length(node.inputs[1]?),
                Op::Reduce { keep_dims: false, .. } => return Some(1),
                Op::Cast(_) | Op::Identity | Op::Unary(_) | Op::Binary(_) => {
                    value = (*node.inputs.first()?)?
                }
                _ => return None,
            }
        }
        None
    }

    fn likely_length(&self, shape: ValueId) -> Option<usize> {
        match &self.graph.values[shape] {
            Value::Constant(stored) => Some(stored.element_count()),
            Value::Result(node) if matches!(self.graph.nodes[*node].op, Op::Concat { .. }) => {
                Some(self.graph.nodes[*node].inputs.len())
            }
            _ => None,
        }
    }

    /// The graph of what the outputs depend on, unless that includes an obstacle.
    pub fn finish(self, outputs: Vec<Output>, files: Vec<File>) -> Result<Graph> {
        let mut graph = Graph { outputs, files, ..self.graph };
        let live = graph.live_values();
        let obstacles = self.obstacles.iter().filter_map(|(&node, obstacle)| {
            let Node { outputs, origin, .. } = &graph.nodes[node];
            outputs.iter().any(|&value| live[value]).then_some((obstacle, origin))
        });
        if let Some(refusal) = obstacle::refusal(&obstacles.collect_vec()) {
            return Err(refusal.into());
        }
        let notes = self.notes.into_iter().filter(|&(value, _)| live[value]);
        graph.notes = notes.map(|(_, note)| note).unique().map(str::to_owned).collect();
        graph.prune();
        let bytes: u64 = graph.constants().map(|stored| stored.bytes.len() as u64).sum();
        let most =
            limits::constant_bytes(graph.files.iter().map(|file| file.bytes.len() as u64).sum());
        if bytes > most {
            return Err(too_large("bytes of constants", most));
        }
        Ok(graph)
    }
}

/// Whether ONNX would round the operator's result to its type.
fn rounds(op: &Op) -> bool {
    use Op::{Binary, Cast, CastLike, DequantizeLinear, Einsum, MatMul};
    matches!(op, Binary(_) | Cast(_) | CastLike | DequantizeLinear { .. } | Einsum(_) | MatMul)
}

//! The values that are at hand while a graph is folded or run.

use oneplan_layers::tensor::Tensor;

use crate::graph::{Graph, Node, Value, ValueId};

/// Each value is let go at its last read, so that its memory can be reused.
#[derive(Clone)]
pub struct Values {
    tensors: Vec<Option<Tensor>>,
    reads_left: Vec<usize>,
    /// How many numbers the tensors hold.
    pub elements: usize,
}

impl Values {
    pub fn new(graph: &Graph) -> Self {
        let mut reads_left = vec![0; graph.values.len()];
        let reads = graph.nodes.iter().flat_map(|node| node.inputs.iter().flatten());
        let outputs = graph.outputs.iter().map(|output| &output.value);
        reads.chain(outputs).for_each(|&value| reads_left[value] += 1);
        Self { tensors: vec![None; graph.values.len()], reads_left, elements: 0 }
    }

    pub fn put(&mut self, value: ValueId, tensor: Tensor) {
        if self.reads_left[value] > 0 {
            self.elements += tensor.element_count();
            self.tensors[value] = Some(tensor);
        }
    }

    pub fn read(&mut self, value: ValueId) -> Option<Tensor> {
        self.reads_left[value] -= 1;
        if self.reads_left[value] > 0 {
            return self.tensors[value].clone();
        }
        self.tensors[value].take().inspect(|tensor| self.elements -= tensor.element_count())
    }

    pub fn operands(&mut self, node: &Node) -> Vec<Option<Tensor>> {
        node.inputs.iter().map(|&input| self.read(input?)).collect()
    }

    pub fn put_results(&mut self, node: &Node, results: Vec<Tensor>) {
        node.outputs.iter().zip(results).for_each(|(&value, tensor)| self.put(value, tensor));
    }

    /// Decodes a stored constant when it is first needed, so that few wait undigested at once.
    pub fn load(&mut self, graph: &Graph, value: ValueId) -> Option<&Tensor> {
        if let (None, Value::Constant(stored)) = (&self.tensors[value], &graph.values[value]) {
            self.put(value, stored.decode());
        }
        self.tensors[value].as_ref()
    }
}

//! Runs a whole graph.

use super::apply;
use super::layout::row_major;
use super::operands::{Fault, Operands, rearranged};
use crate::error::Quoted;
use crate::graph::{Extent, Graph, Input, Node, Value, ValueId, limits};
use crate::numeric::Arithmetic;
use crate::tensor::{Stored, Tensor};
use crate::{Error, Refusal, Result};

/// A graph with its constants decoded and folded. Many threads can run it at once.
pub struct Interpreter {
    inputs: Vec<Input>,
    outputs: Vec<ValueId>,
    /// The nodes that folding left.
    nodes: Vec<Node>,
    /// The constants that those nodes read.
    constants: Values,
}

/// The values at hand. Each is let go at its last read, so that its memory can be reused.
#[derive(Clone)]
struct Values {
    tensors: Vec<Option<Tensor>>,
    reads_left: Vec<usize>,
    elements: usize,
}

impl Values {
    fn put(&mut self, value: ValueId, tensor: Tensor) {
        if self.reads_left[value] > 0 {
            self.elements += tensor.element_count();
            self.tensors[value] = Some(tensor);
        }
    }

    fn read(&mut self, value: ValueId) -> Option<Tensor> {
        self.reads_left[value] -= 1;
        if self.reads_left[value] > 0 {
            return self.tensors[value].clone();
        }
        self.tensors[value].take().inspect(|tensor| self.elements -= tensor.element_count())
    }

    fn operands(&mut self, node: &Node) -> Vec<Option<Tensor>> {
        node.inputs.iter().map(|&input| self.read(input?)).collect()
    }

    fn put_results(&mut self, node: &Node, results: Vec<Tensor>) {
        node.outputs.iter().zip(results).for_each(|(&value, tensor)| self.put(value, tensor));
    }

    /// Decodes a stored constant when it is first needed, so that few wait undigested at once.
    fn load(&mut self, graph: &Graph, value: ValueId) -> Option<&Tensor> {
        if let (None, Value::Constant(stored)) = (&self.tensors[value], &graph.values[value]) {
            self.put(value, stored.decode());
        }
        self.tensors[value].as_ref()
    }
}

impl Interpreter {
    pub fn new(graph: &Graph) -> Result<Self> {
        let outputs: Vec<_> = graph.outputs.iter().map(|output| output.value).collect();
        let mut reads_left = vec![0; graph.values.len()];
        let reads = graph.nodes.iter().flat_map(|node| node.inputs.iter().flatten());
        reads.chain(&outputs).for_each(|&value| reads_left[value] += 1);
        let mut constants =
            Values { tensors: vec![None; graph.values.len()], reads_left, elements: 0 };

        let most = folding_budget(graph);
        let mut nodes = Vec::new();
        for node in &graph.nodes {
            let load = |input: &Option<_>| constants.load(graph, (*input)?).cloned();
            let tensors: Vec<_> = node.inputs.iter().map(load).collect();
            if tensors.iter().flatten().count() < node.inputs.iter().flatten().count() {
                nodes.push(node.clone());
                continue;
            }
            let room = most.saturating_sub(constants.elements);
            match apply(
                &node.op,
                Operands::new(tensors, room, Arithmetic::Fast),
                node.outputs.len(),
            ) {
                Ok(results) => {
                    drop(constants.operands(node));
                    constants.put_results(node, results);
                }
                // It may yet fit within a run, which does not keep it.
                Err(Fault::TooLarge { .. }) => nodes.push(node.clone()),
                Err(fault) => return Err(failure(node, &fault)),
            }
        }
        for &output in &outputs {
            constants.load(graph, output);
        }
        Ok(Self { inputs: graph.inputs.clone(), outputs, nodes, constants })
    }

    /// Takes a tensor for each of the graph's inputs, and gives its outputs in row-major order.
    /// A fixed axis must have its declared length.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run_within(inputs, limits::LIVE_ELEMENTS)
    }

    /// As [`Self::run`], holding at most this many elements at once beside the constants.
    pub fn run_within(&self, inputs: &[Tensor], elements: usize) -> Result<Vec<Tensor>> {
        if inputs.len() != self.inputs.len() {
            let (needed, given) = (self.inputs.len(), inputs.len());
            let cause = format!("the model has {needed} inputs, but {given} were given");
            return Err(Error::unreadable(cause, "give one tensor for each input"));
        }
        let mut values = self.constants.clone();
        let most = values.elements.saturating_add(elements);
        for (input, tensor) in self.inputs.iter().zip(inputs) {
            values.put(input.value, accepted(input, tensor)?);
        }
        for node in &self.nodes {
            let room = most.saturating_sub(values.elements).min(elements);
            let operands = Operands::new(values.operands(node), room, Arithmetic::Fast);
            let results = apply(&node.op, operands, node.outputs.len());
            values.put_results(node, results.map_err(|fault| failure(node, &fault))?);
        }
        let outputs = self.outputs.iter().filter_map(|&output| values.read(output));
        Ok(outputs.map(|tensor| rearranged!(tensor, |array| row_major(array))).collect())
    }
}

/// The elements that folding may hold at once. A packed byte can decode to eight weights, and an
/// operator needs room for both its operand and its result.
fn folding_budget(graph: &Graph) -> usize {
    let stored = graph.constants().map(Stored::element_count).fold(0, usize::saturating_add);
    stored.saturating_mul(16).saturating_add(limits::FOLDED_ELEMENTS)
}

/// The tensor with its input's own type, if it has that input's shape and its values fit.
fn accepted(input: &Input, tensor: &Tensor) -> Result<Tensor> {
    let (name, dtype, shape) = (Quoted(&input.name), input.dtype, tensor.shape());
    let fits =
        |(extent, &size): (&Extent, _)| !matches!(*extent, Extent::Fixed(own) if own != size);
    if shape.len() != input.shape.len() || !input.shape.iter().zip(shape).all(fits) {
        let cause =
            format!("input {name} has shape {shape:?}, but is declared as {:?}", input.shape);
        return Err(Error::unreadable(cause, "give it the declared shape"));
    }
    match tensor {
        Tensor::Float(_) if dtype.is_float() => Ok(tensor.clone()),
        Tensor::Int(array, _) if !dtype.is_float() && array.iter().all(|&x| dtype.wrap(x) == x) => {
            Ok(Tensor::Int(array.clone(), dtype))
        }
        _ => Err(Error::unreadable(
            format!("input {name} holds values that are not of its type, {dtype:?}"),
            "give it values of the declared type",
        )),
    }
}

fn failure(node: &Node, fault: &Fault) -> Error {
    let remedy = match fault {
        Fault::Invalid(_) => "check that the inputs suit the model, and that ONNX Runtime runs it",
        Fault::TooLarge { .. } => "use a smaller batch or shorter inputs",
    };
    Refusal::new(format!("it cannot be evaluated: {fault}"), remedy).at(&node.origin).into()
}

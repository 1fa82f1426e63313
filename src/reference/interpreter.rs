//! Runs a whole graph.

use oneplan_compute::numeric::Arithmetic;
use oneplan_layers::tensor::Tensor;

use super::apply;
use super::contraction::matmul_by_panels;
use super::fold::{LiveNode, fold};
use super::layout::row_major;
use super::operands::{Operands, rearranged};
use super::values::Values;
use crate::error::Quoted;
use crate::graph::{Extent, Graph, Input, ValueId, limits};
use crate::{Error, Result};

/// A graph with its constants decoded and folded. Many threads can run it at once.
pub struct Interpreter {
    inputs: Vec<Input>,
    outputs: Vec<ValueId>,
    steps: Vec<LiveNode>,
    /// The constants that the steps read.
    constants: Values,
}

impl Interpreter {
    pub fn new(graph: &Graph) -> Result<Self> {
        let outputs = graph.outputs.iter().map(|output| output.value).collect();
        let (steps, constants) = fold(graph)?;
        Ok(Self { inputs: graph.inputs.clone(), outputs, steps, constants })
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
        for LiveNode { node, panels } in &self.steps {
            let room = most.saturating_sub(values.elements).min(elements);
            let mut operands = Operands::new(values.operands(node), room, Arithmetic::Fast);
            let results = match panels {
                Some(panels) => matmul_by_panels(&mut operands, panels).map(|result| vec![result]),
                None => apply(&node.op, operands, node.outputs.len()),
            };
            values.put_results(node, results.map_err(|fault| fault.at(node))?);
        }
        let outputs = self.outputs.iter().filter_map(|&output| values.read(output));
        Ok(outputs.map(|tensor| rearranged!(tensor, |array| row_major(array))).collect())
    }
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

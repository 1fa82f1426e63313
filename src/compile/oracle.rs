//! The reference interpreter, behind the same calls as a plan.

use ndarray::ArcArray;
use oneplan_format::{Call, Extent, Plan, Tensor};
use oneplan_layers::tensor;
use rayon::prelude::*;

use super::{Options, pooling};
use crate::error::Quoted;
use crate::graph::{self, Graph};
use crate::reference::Interpreter;
use crate::{Error, Result};

/// About how many elements of inputs run together.
const PART_ELEMENTS: usize = 1 << 12;

/// Answers calls from the model's original nodes, even where the file fixes its batch size.
pub struct Oracle {
    interpreter: Interpreter,
    inputs: Vec<graph::Input>,
}

impl Oracle {
    /// For a graph as it was read, and the options that it was compiled with.
    pub fn new(graph: &Graph, options: &Options) -> Result<Self> {
        Self::unchanged(&*pooling::appended(graph, options)?)
    }

    pub(super) fn unchanged(graph: &Graph) -> Result<Self> {
        Ok(Self { interpreter: Interpreter::new(graph)?, inputs: graph.inputs.clone() })
    }

    /// Runs a call that [`Plan::check`] accepts. A large batch runs in parts, to bound memory.
    pub fn run(&self, plan: &Plan, call: &Call) -> Result<Vec<Tensor<f32>>> {
        let (batch, each) =
            (call.dims[0], plan.call_words(&call.dims).div_ceil(call.dims[0] as usize));
        let step = (PART_ELEMENTS / each).max(1);
        let part = |first: u32| plan.call_part(call, first..batch.min(first + step as u32));
        let parts = (0..batch).into_par_iter().step_by(step);
        let answers = parts.map(|first| self.run_whole(plan, &part(first)));
        let mut outputs = Vec::new();
        for answer in answers.collect::<Result<Vec<_>>>()? {
            plan.append_outputs(&mut outputs, answer);
        }
        Ok(outputs)
    }

    fn run_whole(&self, plan: &Plan, call: &Call) -> Result<Vec<Tensor<f32>>> {
        let shape = |shape: &[Extent]| shape.iter().map(|extent| extent.at(&call.dims)).collect();
        let inputs = plan.inputs.iter().zip(&call.inputs);
        let inputs =
            inputs.map(|(input, data)| Tensor { shape: shape(&input.shape), data: data.clone() });
        let outputs = plan.outputs.iter().map(|output| shape(&output.shape));
        self.answer(&inputs.collect::<Vec<_>>(), outputs.collect())
    }

    /// Runs the inputs in pieces of the file's own batch size, giving outputs of these shapes.
    pub(super) fn answer(
        &self,
        inputs: &[Tensor<i32>],
        shapes: Vec<Vec<usize>>,
    ) -> Result<Vec<Tensor<f32>>> {
        let inputs = || self.inputs.iter().zip(inputs);
        let pieces = |(input, tensor): (_, &Tensor<i32>)| {
            Some(tensor.shape.first()?.div_ceil(fixed_rows(input)?))
        };
        let mut outputs: Vec<_> =
            shapes.into_iter().map(|shape| Tensor { shape, data: Vec::new() }).collect();
        for index in 0..inputs().filter_map(pieces).max().unwrap_or(1) {
            let pieces = inputs().map(|(input, tensor)| piece(input, tensor, index));
            let results = self.interpreter.run(&pieces.collect::<Result<Vec<_>>>()?)?;
            for (output, result) in outputs.iter_mut().zip(results) {
                match result {
                    tensor::Tensor::Float(array)
                        if array.shape().get(1..) == output.shape.get(1..) =>
                    {
                        output.data.extend(array.iter());
                    }
                    other => return Err(unexpected(other.shape(), &output.shape)),
                }
            }
        }
        for Tensor { shape, data } in &mut outputs {
            let count = shape.iter().product();
            if data.len() < count {
                return Err(unexpected(&[data.len()], shape));
            }
            data.truncate(count);
        }
        Ok(outputs)
    }
}

fn fixed_rows(input: &graph::Input) -> Option<usize> {
    match input.shape.first()? {
        graph::Extent::Fixed(rows) => Some((*rows).max(1)),
        graph::Extent::Named(_) => None,
    }
}

/// The rows repeat past the end, which fills a last short piece and repeats a shared input.
fn piece(input: &graph::Input, whole: &Tensor<i32>, index: usize) -> Result<tensor::Tensor> {
    let mut shape = whole.shape.clone();
    if let (Some(rows), Some(fixed)) = (shape.first_mut(), fixed_rows(input)) {
        *rows = fixed;
    }
    let count: usize = shape.iter().product();
    let data = whole.data.iter().cycle().skip(index * count).take(count);
    let array = ArcArray::from_shape_vec(shape, data.map(|&value| value.into()).collect());
    let array = array.map_err(|_| {
        let cause = format!("input {} does not have the plan's shape", Quoted(&input.name));
        Error::unreadable(cause, "check the call against the plan first")
    })?;
    Ok(tensor::Tensor::Int(array, input.dtype))
}

fn unexpected(found: &[usize], wanted: &[usize]) -> Error {
    let difference =
        format!("its nodes give an output of shape {found:?}, not floats of {wanted:?}");
    Error::bug(difference)
}

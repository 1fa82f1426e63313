//! Restates an ONNX graph as tensor algebra, so that exporter differences end here.
//!
//! One pass evaluates the graph symbolically. Shape plumbing is computed away, layout operators
//! regroup a view's digits, constant subgraphs become weight recipes, every mask becomes a truth
//! table, and every matrix product becomes a sum of products. This stage knows no transformers.

mod algebra;
mod arithmetic;
mod codes;
mod constant_mask;
mod constants;
mod contraction;
mod dims;
mod indexing;
mod indices;
mod inputs;
mod layout;
mod masks;
mod movement;
mod narrow;
mod ranges;
mod sizes;
mod tidier;
mod trouble;
mod value;

use oneplan_layers::size::Size;

use crate::error::{Code, Quoted};
use crate::graph::{self, Extent, Graph, limits};
use crate::{Error, Refusal, Result};
pub use algebra::{Algebra, AxisKind, Operation, TermId, Test, View, scalar};
pub use dims::{Dim, Dims};
pub use layout::{Digit, Layout, extent, merged};
pub use ranges::Ranges;
use tidier::Tidier;
use trouble::Trouble;
pub use trouble::USE_KNOWN_LAYERS;

/// A plan's call header has room for these and for the batch.
const MOST_DIMS: usize = 14;
/// A plan's call header has one bit for each.
const MOST_INPUTS: usize = 31;

#[derive(Debug)]
pub struct Tidy {
    pub algebra: Algebra,
    pub dims: Dims,
    pub ranges: Ranges,
    /// The shape of each of the graph's inputs.
    pub inputs: Vec<Vec<Size>>,
    pub outputs: Vec<View>,
}

pub fn tidy(graph: &Graph) -> Result<Tidy> {
    let (mut dims, mut ranges) = (Dims::default(), Ranges::default());
    'attempt: loop {
        let inputs = input_shapes(graph, &mut dims)?;
        let mut tidier = Tidier::new(graph, dims, ranges, &inputs);
        for (id, node) in graph.nodes.iter().enumerate() {
            dims = match tidier.restate_node(id) {
                Ok(()) => continue,
                Err(Trouble::Refused(refusal)) => return Err(refusal.at(&node.origin).into()),
                Err(Trouble::SameDims(a, b)) => tidier.dims.joining(a, b),
                Err(Trouble::IdsTakenForFlags) => tidier.dims.restarted(),
            };
            ranges = tidier.ranges.restarted();
            continue 'attempt;
        }
        let outputs = graph.outputs.iter().map(|output| output_view(&mut tidier, output));
        let outputs = outputs.collect::<Result<_>>()?;
        let Tidier { algebra, dims, ranges, .. } = tidier;
        return Ok(Tidy { algebra, dims, ranges, inputs, outputs });
    }
}

fn input_shapes(graph: &Graph, dims: &mut Dims) -> Result<Vec<Vec<Size>>> {
    let mut shapes = Vec::new();
    for input in &graph.inputs {
        let name = Quoted(&input.name);
        if input.dtype.is_float() {
            let refusal = Refusal::new(
                Code::UnsupportedInterface,
                format!("the input {name} holds floats, but plans take token ids and masks"),
                "export masks as integers, and a decoder without its cache; run models of images \
                 or sound with ONNX Runtime",
            );
            return Err(refusal
                .lacking(["float inputs, such as a key-value cache or pixels"])
                .into());
        }
        let size = |extent: &Extent| match extent {
            Extent::Fixed(length) => Size::from(*length),
            Extent::Named(name) => dims.named(name),
        };
        let shape = Vec::from_iter(input.shape.iter().take(limits::RANK + 1).map(size));
        let elements = shape.iter().product::<Size>().factor();
        if shape.len() > limits::RANK || !(1..=i32::MAX as usize).contains(&elements) {
            let difference = format!("the input {name} is empty or far too large");
            return Err(Error::refused(
                Code::UnsupportedInterface,
                difference,
                "export the model with real example inputs",
            ));
        }
        shapes.push(shape);
        if dims.list.len() > MOST_DIMS || shapes.len() > MOST_INPUTS {
            return Err(Error::refused(
                Code::TooLarge,
                format!("a plan has at most {MOST_INPUTS} inputs and {MOST_DIMS} dynamic axes"),
                "give axes that are always equal the same name, and export without a cache",
            ));
        }
    }
    Ok(shapes)
}

fn output_view(tidier: &mut Tidier, output: &graph::Output) -> Result<View> {
    let value = tidier.value(output.value);
    let is_computed = value.as_constant().is_none();
    match tidier.computed(value) {
        Ok(computed) if is_computed && computed.dtype.is_float() => Ok(computed.view),
        _ => Err(Error::refused(
            Code::UnsupportedInterface,
            format!("the output {} is not floats that a layer computes", Quoted(&output.name)),
            "export the scores themselves, and compute such outputs from them in the caller",
        )),
    }
}

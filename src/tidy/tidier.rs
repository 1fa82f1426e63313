//! Sends each ONNX node to the rule that restates it.

use std::collections::HashMap;

use oneplan_layers::size::Size;
use oneplan_layers::tensor::Dtype;
use oneplan_layers::weight::{Identity, Weight};

use super::algebra::{Algebra, Operation, View};
use super::constant_mask::ConstantMask;
use super::dims::Dims;
use super::layout::Layout;
use super::ranges::Ranges;
use super::trouble::{Tidied, Trouble};
use super::value::{Computed, Value};
use crate::graph::{self, Graph, NodeId, Op, ValueId, limits};

/// Far above any real tensor, and below the point at which sizes saturate.
const MOST_ELEMENTS: usize = (usize::MAX / 2) >> usize::BITS.saturating_sub(40);

pub fn check_shape(shape: &[Size]) -> Tidied<()> {
    let lengths = Vec::from_iter(shape.iter().map(Size::factor));
    match limits::elements_within(&lengths, MOST_ELEMENTS) {
        Some(_) if shape.len() <= limits::RANK => Ok(()),
        _ => Err("its result is absurdly large".into()),
    }
}

/// The state of one pass over a graph. Its rules are spread over this module's siblings by topic.
pub struct Tidier<'a> {
    pub graph: &'a Graph,
    pub inputs: &'a [Vec<Size>],
    results: Vec<Option<Value>>,
    pub algebra: Algebra,
    pub dims: Dims,
    pub ranges: Ranges,
    /// How many more elements of constants may be computed.
    pub folding_budget: usize,
    /// How many more may be read to tell masks from weights.
    pub scanning_budget: usize,
    /// Holding the weight keeps its address its own.
    pub constant_masks: HashMap<Identity, (Weight, Option<ConstantMask>)>,
}

/// A node's inputs.
pub struct Arguments(pub Vec<Option<Value>>);

impl Arguments {
    pub fn optional(&self, index: usize) -> Option<&Value> {
        self.0.get(index)?.as_ref()
    }

    pub fn get(&self, index: usize) -> Tidied<&Value> {
        Ok(self.optional(index).ok_or_else(|| format!("its input {index} is missing"))?)
    }

    /// The first `count` of them.
    pub fn first(&self, count: usize) -> Tidied<Vec<Value>> {
        (0..count).map(|index| self.get(index).cloned()).collect()
    }
}

impl<'a> Tidier<'a> {
    pub fn new(graph: &'a Graph, dims: Dims, ranges: Ranges, inputs: &'a [Vec<Size>]) -> Self {
        let file_bytes = graph.files.iter().map(|file| file.bytes.len()).sum();
        Self {
            graph,
            inputs,
            results: vec![None; graph.values.len()],
            algebra: Algebra::default(),
            dims,
            ranges,
            folding_budget: super::constants::folding_budget(file_bytes),
            scanning_budget: (1 << 26) + 8 * file_bytes,
            constant_masks: HashMap::new(),
        }
    }

    pub fn value(&mut self, id: ValueId) -> Value {
        match &self.graph.values[id] {
            graph::Value::Constant(stored) => Value::Constant(stored.clone().into()),
            graph::Value::Input(input) => {
                let view = self.algebra.leaf(Operation::Input(*input), &self.inputs[*input]);
                Value::computed(view, self.graph.inputs[*input].dtype)
            }
            graph::Value::Result(_) => self.results[id].clone().expect("nodes are in order"),
        }
    }

    pub fn restate_node(&mut self, id: NodeId) -> Tidied<()> {
        let node = &self.graph.nodes[id];
        self.algebra.origin = id;
        let arguments = node.inputs.iter().map(|input| input.map(|value| self.value(value)));
        let arguments = Arguments(arguments.collect());
        let count = node.outputs.len();

        let is_constant = arguments.0.iter().flatten().all(|value| value.as_constant().is_some());
        let results = if !is_constant {
            self.restated(&node.op, &arguments, count)?
        } else if let Some(recipes) = self.as_recipes(&node.op, &arguments, count) {
            recipes
        } else {
            self.folded(&node.op, &arguments, count)?
        };
        for (&output, result) in node.outputs.iter().zip(results) {
            check_shape(&result.shape())?;
            self.results[output] = Some(result);
        }
        Ok(())
    }

    pub fn restated(&mut self, op: &Op, arguments: &Arguments, count: usize) -> Tidied<Vec<Value>> {
        let x = arguments.get(0)?;
        let result = match op {
            Op::Split { axis } => return self.split(arguments, *axis, count),
            Op::Identity => x.clone(),
            Op::Unary(_) | Op::Cast(_) => self.elementwise(op, arguments.first(1)?)?,
            Op::Binary(_) => self.elementwise(op, arguments.first(2)?)?,
            Op::Where => self.elementwise(op, arguments.first(3)?)?,
            Op::CastLike => self.cast(x.clone(), arguments.get(1)?.dtype())?,
            Op::DequantizeLinear { axis, block } => self.dequantize(arguments, *axis, *block)?,

            Op::MatMul => self.matmul(x, arguments.get(1)?)?,
            Op::Einsum(equation) => self.einsum(equation, arguments)?,
            Op::Reduce { reduction, keep_dims, noop_with_empty_axes } => {
                self.reduce(arguments, *reduction, *keep_dims, *noop_with_empty_axes)?
            }
            Op::Softmax { axis } => self.along(Operation::Softmax, x, *axis)?,
            Op::CumSum { exclusive, reverse } => self.cumsum(arguments, *exclusive || *reverse)?,
            Op::LayerNormalization { axis, epsilon } => self.norm(arguments, *axis, *epsilon)?,

            Op::Shape { start, end } => super::sizes::shape_of(x, *start, *end),
            Op::Range => self.range(arguments)?,
            Op::Reshape { allow_zero } => self.reshape_to(x, arguments.get(1)?, *allow_zero)?,
            Op::Flatten { axis } => self.flatten(x, *axis)?,
            Op::Transpose(permutation) => self.transpose(x, permutation)?,
            Op::Squeeze => self.squeeze(x, arguments.optional(1))?,
            Op::Unsqueeze => self.unsqueeze(x, arguments.get(1)?)?,
            Op::Expand => self.expand_to(x, arguments.get(1)?)?,
            Op::Tile => self.tile(x, arguments.get(1)?)?,
            Op::Slice => self.slice(arguments)?,
            Op::Concat { axis } => self.concat(arguments, *axis)?,

            Op::Gather { axis } => self.gather(x, arguments.get(1)?, *axis)?,
            Op::GatherElements { axis } => self.gather_elements(x, arguments.get(1)?, *axis)?,
            Op::GatherND { batch_dims: 0 } => self.gather_nd(x, arguments.get(1)?)?,
            Op::ScatterElements { axis } => self.scatter_elements(arguments, *axis)?,
            Op::ScatterND => self.scatter_nd(arguments)?,
            Op::GatherND { .. } => return Err(Trouble::unsupported("gathers batch by batch")),
            Op::Trilu { upper } => self.triangle(arguments, *upper)?,
        };
        Ok(vec![result])
    }

    /// Brings any value into the algebra.
    pub fn computed(&mut self, value: Value) -> Tidied<Computed> {
        let (shape, dtype) = (value.shape(), value.dtype());
        if shape.iter().any(|size| size.factor() == 0) {
            return Err(Trouble::unsupported("computes with an empty tensor"));
        }
        let view = match value {
            Value::Computed(computed) => computed.view,
            Value::Constant(weight) => self.lifted(&weight)?,
            Value::Unscaled(unscaled) if unscaled.is_lookup() => {
                self.lookup(&unscaled.codes, &unscaled.operand)?
            }
            Value::Unscaled(unscaled) => {
                let codes = Value::Constant(unscaled.codes);
                self.product(Value::Computed(unscaled.operand), codes)?
            }
            Value::Indices(indices) if indices.is_uniform() => {
                self.algebra.number(indices.offset as f64, &shape)
            }
            Value::Sizes(sizes) if sizes.items.len() == 1 => {
                let extent = Operation::Extent(sizes.items[0].size()?);
                self.algebra.leaf(extent, &shape)
            }
            Value::Sizes(_) | Value::Indices(_) | Value::Coordinates(_) => {
                self.algebra.leaf(Operation::Other("a tensor of positions".into()), &shape)
            }
        };
        Ok(Computed { view, dtype })
    }

    /// Applies an operation to views, which it first broadcasts against each other.
    pub fn apply(&mut self, operation: Operation, operands: &[&View]) -> Tidied<View> {
        let shape = self.common_shape(operands.iter().map(|view| view.layout.shape()))?;
        let operands = Vec::from_iter(operands.iter().map(|view| view.expanded(&shape)));
        self.algebra.apply(operation, &operands).ok_or_else(Trouble::mixes_axes)
    }

    pub fn common_shape(&self, mut shapes: impl Iterator<Item = Vec<Size>>) -> Tidied<Vec<Size>> {
        shapes.try_fold(Vec::new(), |common, shape| self.dims.broadcast(&common, &shape))
    }

    /// A `Position` or `Starts` along one dimension of a shape.
    pub fn marker(&mut self, operation: Operation, shape: &[Size], dim: usize) -> View {
        let View { term, layout: mut own } = self.algebra.leaf(operation, &shape[dim..=dim]);
        let mut layout = Layout::repeating(shape);
        layout.dims[dim] = own.dims.remove(0);
        View { term, layout }
    }

    pub fn cast(&mut self, value: Value, dtype: Dtype) -> Tidied<Value> {
        self.elementwise(&Op::Cast(dtype), vec![value])
    }
}

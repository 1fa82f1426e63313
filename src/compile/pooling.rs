//! Appends pooling and normalising as ordinary nodes, which every later stage treats like the rest.

use std::borrow::Cow;

use itertools::Itertools;
use ndarray::{arr0, arr1};
use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::{Dtype, Tensor};
use serde::{Deserialize, Serialize};

use super::Options;
use crate::error::{Code, Quoted};
use crate::graph::{Graph, Node, Op, Origin, Output, Reduction, Value, ValueId};
use crate::tidy::{Tidy, tidy};
use crate::{Error, Result};

/// The input by which tokenizers mark the tokens that count.
const MASK: &str = "attention_mask";

/// How the vectors of a text's tokens become one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Pool {
    /// The mean over the tokens that `attention_mask` marks
    Mean,
    /// The first token, often called CLS
    First,
}

/// Fails if pooling is asked of an output that has no vector for each token.
pub fn check(graph: &Graph, options: &Options) -> Result<()> {
    if options.pool.is_none() {
        return Ok(());
    }
    let Tidy { inputs, outputs, dims, .. } = tidy(graph)?;
    let shape = outputs[0].layout.shape();
    if shape.len() == 3 && inputs.iter().any(|input| *input == shape[..2]) {
        return Ok(());
    }
    let name = Quoted(&graph.outputs[0].name);
    let shape = shape.iter().map(|size| dims.spelled(size)).join(", ");
    Err(Error::unreadable(
        format!(
            "--pool needs a vector for each token, but the output {name} has the shape [{shape}]"
        ),
        "leave --pool out, or export the encoder without its head",
    ))
}

/// The graph with one output, `embedding`, if the options ask for any change.
pub fn appended<'a>(graph: &'a Graph, options: &Options) -> Result<Cow<'a, Graph>> {
    if options.pool.is_none() && !options.normalize {
        return Ok(Cow::Borrowed(graph));
    }
    let mut tail = Tail { graph: graph.clone(), flag: "--pool" };
    let tokens = graph.outputs[0].value;
    let mut value = match options.pool {
        Some(Pool::Mean) => tail.mean(tokens)?,
        Some(Pool::First) => tail.first(tokens),
        None => tokens,
    };
    if options.normalize {
        tail.flag = "--normalize";
        value = tail.unit_length(value);
    }
    tail.graph.outputs = vec![Output { name: "embedding".into(), value }];
    tail.graph.prune();
    Ok(Cow::Owned(tail.graph))
}

struct Tail {
    graph: Graph,
    /// What a refusal calls the new nodes.
    flag: &'static str,
}

impl Tail {
    fn mean(&mut self, tokens: ValueId) -> Result<ValueId> {
        let Some(mask) = self.graph.inputs.iter().find(|input| input.name == MASK) else {
            let difference = format!("mean pooling needs an input named {MASK:?}");
            return Err(Error::refused(
                Code::UnsupportedInterface,
                difference,
                "export the model with its mask as an input",
            ));
        };
        let mask = self.node(Op::Cast(Dtype::F32), &[mask.value]);
        let last = self.axis(-1);
        let mask = self.node(Op::Unsqueeze, &[mask, last]);
        let counted = self.node(Op::Binary(Binary::Mul), &[tokens, mask]);
        let (sum, count) = (self.sum(counted, 1, false), self.sum(mask, 1, false));
        Ok(self.divide(sum, count, 1e-9))
    }

    fn first(&mut self, tokens: ValueId) -> ValueId {
        let index = self.constant(Tensor::Int(arr0(0).into_dyn().into(), Dtype::I64));
        self.node(Op::Gather { axis: 1 }, &[tokens, index])
    }

    fn unit_length(&mut self, x: ValueId) -> ValueId {
        let squares = self.node(Op::Binary(Binary::Mul), &[x, x]);
        let sum = self.sum(squares, -1, true);
        let length = self.node(Op::Unary(Unary::Sqrt), &[sum]);
        self.divide(x, length, 1e-12)
    }

    fn sum(&mut self, x: ValueId, axis: i64, keep_dims: bool) -> ValueId {
        let op = Op::Reduce { reduction: Reduction::Sum, keep_dims, noop_with_empty_axes: false };
        let axis = self.axis(axis);
        self.node(op, &[x, axis])
    }

    fn divide(&mut self, x: ValueId, divisor: ValueId, floor: f32) -> ValueId {
        let floor = self.constant(Tensor::Float(arr0(floor).into_dyn().into()));
        let divisor = self.node(Op::Binary(Binary::Max), &[divisor, floor]);
        self.node(Op::Binary(Binary::Div), &[x, divisor])
    }

    fn axis(&mut self, axis: i64) -> ValueId {
        self.constant(Tensor::Int(arr1(&[axis]).into_dyn().into(), Dtype::I64))
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.graph.values.push(Value::Constant(tensor.to_stored()));
        self.graph.values.len() - 1
    }

    fn node(&mut self, op: Op, inputs: &[ValueId]) -> ValueId {
        let Graph { nodes, values, .. } = &mut self.graph;
        let index = nodes.iter().map(|node| node.origin.index + 1).max().unwrap_or(0);
        let origin = Origin { index, op: self.flag.into(), name: "".into() };
        let (inputs, result) = (inputs.iter().copied().map(Some).collect(), values.len());
        values.push(Value::Result(nodes.len()));
        nodes.push(Node { op, inputs, outputs: vec![result], origin });
        result
    }
}

//! The reference interpreter: each operator as the ONNX specification states it.
//!
//! It gives the answers that later stages must reproduce, folds constants for them, and is the
//! CPU back end. Views share their data, and an operator overwrites an operand that it alone holds.

mod contraction;
mod elementwise;
mod fold;
mod indexing;
mod interpreter;
mod layout;
mod operands;
mod reduction;
mod values;
mod views;

use oneplan_compute::numeric::Arithmetic;
use oneplan_layers::tensor::Tensor;

use crate::graph::{Op, limits};
pub use interpreter::Interpreter;
use operands::{Operands, Outcome};

/// Evaluates one node, to the same bits on every machine. A result may have
/// [`limits::FOLDED_ELEMENTS`] elements, or as many as its largest operand.
pub fn evaluate(op: &Op, inputs: &[Option<Tensor>], outputs: usize) -> Result<Vec<Tensor>, String> {
    let largest = inputs.iter().flatten().map(Tensor::element_count).max().unwrap_or(0);
    let room = limits::FOLDED_ELEMENTS.max(largest);
    let operands = Operands::new(inputs.to_vec(), room, Arithmetic::Reproducible);
    apply(op, operands, outputs).map_err(|fault| fault.to_string())
}

fn apply(op: &Op, mut x: Operands, outputs: usize) -> Outcome<Vec<Tensor>> {
    let x = &mut x;
    let result = match *op {
        Op::Unary(op) => elementwise::unary(op, x.take(0)?),
        Op::Binary(op) => elementwise::binary(op, x.take(0)?, x.take(1)?, x.room)?,
        Op::Where => elementwise::select(x)?,
        Op::Cast(dtype) => elementwise::cast(x.take(0)?, dtype),
        Op::CastLike => elementwise::cast(x.take(0)?, x.take(1)?.dtype()),
        Op::DequantizeLinear { axis, block } => elementwise::dequantize(x, axis, block)?,

        Op::MatMul => contraction::matmul(x)?,
        Op::Einsum(ref equation) => contraction::einsum(x, equation)?,
        Op::Reduce { reduction, keep_dims, noop_with_empty_axes } => {
            reduction::reduce(x, reduction, keep_dims, noop_with_empty_axes)?
        }
        Op::CumSum { exclusive, reverse } => reduction::running_sum(x, exclusive, reverse)?,
        Op::Softmax { axis } => reduction::softmax(x, axis)?,
        Op::LayerNormalization { axis, epsilon } => reduction::layer_norm(x, axis, epsilon)?,

        Op::Shape { start, end } => views::shape(&x.take(0)?, start, end),
        Op::Range => views::range(x)?,
        Op::Identity => x.take(0)?,
        Op::Reshape { allow_zero } => views::reshape(x, allow_zero)?,
        Op::Flatten { axis } => views::flatten(x.take(0)?, axis)?,
        Op::Transpose(ref permutation) => views::transpose(x.take(0)?, permutation)?,
        Op::Squeeze => views::squeeze(x)?,
        Op::Unsqueeze => views::unsqueeze(x)?,
        Op::Expand => views::expand(x)?,
        Op::Tile => views::tile(x)?,
        Op::Slice => views::slice(x)?,
        Op::Split { axis } => return views::split(x, axis, outputs),

        Op::Concat { axis } => indexing::concat(x, axis)?,
        Op::Gather { axis } => indexing::gather(x, axis)?,
        Op::GatherElements { axis } => indexing::gather_elements(x, axis)?,
        Op::GatherND { batch_dims } => indexing::gather_nd(x, batch_dims)?,
        Op::ScatterElements { axis } => indexing::scatter_elements(x, axis)?,
        Op::ScatterND => indexing::scatter_nd(x)?,
        Op::Trilu { upper } => indexing::triangle(x, upper)?,
    };
    Ok(vec![result])
}

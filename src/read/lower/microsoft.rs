//! The operators that ONNX Runtime's optimisers and quantizers write.

use oneplan_layers::tensor::{Dtype, Stored};

use super::invocation::Invocation;
use super::site::{Outputs, unsupported};
use super::{attention, compound, rounded, standard};
use crate::error::Quoted;
use crate::graph::{Op, Permutation, ValueId};
use crate::{Error, Result};

const DEFAULT_EPSILON: f32 = 1e-12;
const UNROUNDED_NOTE: &str = "MatMulNBits allows its activations to be rounded (accuracy_level); \
                              oneplan does not round them, so ONNX Runtime's answers may differ";

pub fn lower(c: &Invocation) -> Outputs {
    let x = || c.input(0);
    Ok(Some(vec![match c.op() {
        "Gelu" => compound::gelu(c, x()?),
        "BiasGelu" => compound::gelu(c, c.add(x()?, c.input(1)?)),
        "FastGelu" => compound::gelu_tanh(c, c.biased(x()?, c.optional(1))),
        "QuickGelu" => compound::swish(c, x()?, c.float("alpha").unwrap_or(1.702)),
        "FusedGemm" => fused_gemm(c)?,
        "FusedMatMul" => fused_matmul(c)?,
        "MatMulNBits" => matmul_n_bits(c)?,
        "SkipLayerNormalization" => return skip_layer_norm(c).map(Some),
        "EmbedLayerNormalization" => return embed_layer_norm(c).map(Some),
        "MultiHeadAttention" => attention::multi_head(c)?,
        "Attention" => {
            let projected = c.biased(c.matmul(x()?, c.input(1)?), c.optional(2));
            attention::merged(c, projected, 3, c.optional(5))?
        }
        "QAttention" => {
            let projected = integer_product(c, [3, 4], [6, 7])?;
            attention::merged(c, c.add(projected, c.input(2)?), 5, None)?
        }
        "MatMulIntegerToFloat" => c.biased(integer_product(c, [2, 3], [4, 5])?, c.optional(6)),
        "DynamicQuantizeMatMul" => {
            let product = rounded::product(c, x()?, c.input(1)?, c.optional(3));
            c.biased(c.mul(product, c.input(2)?), c.optional(4))
        }
        _ => return Ok(None),
    }]))
}

/// The product of quantized inputs 0 and 1, given the positions of their scales and zero points.
fn integer_product(c: &Invocation, scales: [usize; 2], zeros: [usize; 2]) -> Result<ValueId> {
    let activation = rounded::unrounded(c, 0, zeros[0])?;
    let scale = c.mul(rounded::remaining_scale(c, scales[0], activation)?, c.input(scales[1])?);
    Ok(c.mul(rounded::product(c, activation, c.input(1)?, c.optional(zeros[1])), scale))
}

fn fused_gemm(c: &Invocation) -> Result<ValueId> {
    let name = c.text("activation").unwrap_or_default();
    let activation =
        standard::unary(&name).ok_or_else(|| c.bad_value("activation", Quoted(&name)))?;
    Ok(c.unary(activation, compound::gemm(c)?))
}

fn fused_matmul(c: &Invocation) -> Result<ValueId> {
    let operand = |position, flags: [&str; 2]| -> Result<ValueId> {
        let mut x = c.input(position)?;
        for (flag, order) in
            flags.iter().zip([Permutation::FirstBeforeLast, Permutation::SwapLastTwo])
        {
            if c.flag(flag, false)? {
                x = c.apply(Op::Transpose(order), &[x]);
            }
        }
        Ok(x)
    };
    let (a, b) = (operand(0, ["transBatchA", "transA"])?, operand(1, ["transBatchB", "transB"])?);
    Ok(c.scaled(c.matmul(a, b), c.float("alpha").unwrap_or(1.0)))
}

fn layer_norm(c: &Invocation, x: ValueId, gain: ValueId, bias: Option<ValueId>) -> ValueId {
    let epsilon = c.float("epsilon").unwrap_or(DEFAULT_EPSILON);
    c.apply_optional(Op::LayerNormalization { axis: -1, epsilon }, &[Some(x), Some(gain), bias])
}

fn skip_layer_norm(c: &Invocation) -> Result<Vec<ValueId>> {
    let sum = c.add(c.biased(c.input(0)?, c.optional(4)), c.input(1)?);
    let normed = layer_norm(c, sum, c.input(2)?, c.optional(3));
    let statistic = c.unavailable(unsupported("its mean and deviation are for training only"));
    Ok(vec![normed, statistic, statistic, sum])
}

fn embed_layer_norm(c: &Invocation) -> Result<Vec<ValueId>> {
    // These bear only on the second output.
    let _ = (c.int("mask_index_type"), c.optional(7));
    let look_up =
        |table, ids| Ok::<_, Error>(c.apply(Op::Gather { axis: 0 }, &[c.input(table)?, ids]));
    let ids = c.input(0)?;
    let positions = c.optional(8).unwrap_or_else(|| c.positions(ids, 1));
    let segments = c.optional(1).map(|segments| look_up(4, segments)).transpose()?;
    let sum = c.biased(c.add(look_up(2, ids)?, look_up(3, positions)?), segments);
    let lengths = c.unavailable(attention::not_a_raw_mask());
    Ok(vec![layer_norm(c, sum, c.input(5)?, c.optional(6)), lengths, sum])
}

/// The packed bytes stay where they are, retyped as the codes that they hold.
fn matmul_n_bits(c: &Invocation) -> Result<ValueId> {
    if c.optional(4).is_some() {
        return Err(
            unsupported("MatMulNBits with g_idx (reordered groups) is not supported").into()
        );
    }
    c.expect("weight_prepacked", 0)?;
    // This is the least accuracy that the model asks for, and f32 is the greatest.
    let may_round = c.choice("accuracy_level", 0, &[0, 1, 2, 3, 4])? > 1;
    let dtype = match c.choice("bits", 4, &[2, 4, 8])? {
        2 => Dtype::U2,
        4 => Dtype::U4,
        _ => Dtype::U8,
    };
    let (k, n, block) = (c.positive("K")?, c.positive("N")?, c.positive("block_size")?);
    if block < 16 || !block.is_power_of_two() {
        return Err(c.bad_value("block_size", block));
    }
    let blocks = k.div_ceil(block);
    let grid = [n as i64, blocks as i64];

    let codes = unpacked(c, c.input(1)?, dtype, [n, blocks * block])?;
    let zeros = match c.optional(3) {
        None => c.apply(Op::Expand, &[c.integer(1 << (dtype.bits() - 1), dtype), c.vector(&grid)]),
        Some(zeros) if c.dtype(zeros).is_float() => c.reshape(zeros, &grid),
        Some(zeros) => {
            let padded = blocks.next_multiple_of(8 / dtype.bits());
            c.slice(unpacked(c, zeros, dtype, [n, padded])?, 1, 0, blocks as i64)
        }
    };
    let scales = c.reshape(c.input(2)?, &grid);
    let rows = c.apply(Op::DequantizeLinear { axis: 1, block }, &[codes, scales, zeros]);
    let product = c.matmul(c.input(0)?, c.transpose(c.slice(rows, 1, 0, k as i64), &[1, 0]));
    if may_round {
        c.draft.borrow_mut().note(product, UNROUNDED_NOTE);
    }
    Ok(c.biased(product, c.optional(5)))
}

fn unpacked(c: &Invocation, packed: ValueId, dtype: Dtype, shape: [usize; 2]) -> Result<ValueId> {
    let bytes = shape[0].checked_mul(shape[1] / (8 / dtype.bits()));
    let fits = |stored: &Stored| stored.dtype == Dtype::U8 && Some(stored.bytes.len()) == bytes;
    let stored = c.stored(packed).filter(fits).ok_or_else(|| {
        unsupported(
            "its packed weights are not uint8 constants of the size that K, N and bits imply",
        )
    })?;
    Ok(c.constant(Stored { dtype, shape: shape.to_vec(), ..stored }))
}

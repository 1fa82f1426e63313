//! The Attention operator, and ONNX Runtime's fused forms of attention.

use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::Dtype;

use super::invocation::Invocation;
use super::site::unsupported;
use crate::error::Code;
use crate::graph::{Op, ValueId};
use crate::{Refusal, Result};

/// Query, key and value.
type Triple = [ValueId; 3];

const SWAP_HEADS_AND_ROWS: [usize; 4] = [0, 2, 1, 3];

pub fn standard(c: &Invocation) -> Result<ValueId> {
    // The mode only chooses what a fourth output would show, and softmax is always done in f32.
    let _ = c.int("qk_matmul_output_mode");
    c.choice("softmax_precision", 1, &[1, 10, 11, 16])?;
    c.expect("left_window_size", -1)?;
    c.expect("right_window_size", -1)?;
    let heads = [c.size("q_num_heads")?, c.size("kv_num_heads")?];
    if heads[0] != heads[1] {
        return Err(unsupported("queries and keys have different numbers of heads").into());
    }
    let given = [c.input(0)?, c.input(1)?, c.input(2)?];
    // Exporters may state the number of heads even when the inputs have an axis for them.
    let heads = heads[0].filter(|_| given.iter().all(|&x| c.likely_rank(x) != Some(4)));
    let [query, key, value] = heads.map_or(given, |heads| given.map(|x| split_heads(c, x, heads)));

    let mut scores = scores(c, query, key, c.float("scale"));
    if let Some(cap) = c.float("softcap").filter(|&cap| cap != 0.0) {
        scores = c.scaled(c.unary(Unary::Tanh, c.div(scores, c.number(cap))), cap);
    }
    if c.flag("is_causal", false)? {
        let rows = c.unsqueeze(c.positions(query, 2), &[1]);
        let visible = c.binary(Binary::LessOrEqual, c.positions(key, 2), rows);
        scores = c.add(scores, penalty(c, visible, f32::NEG_INFINITY));
    }
    let mask = c.optional(3).map(|mask| additive_mask(c, mask, key)).transpose()?;
    let mut weights = c.apply(Op::Softmax { axis: -1 }, &[c.biased(scores, mask)]);
    if mask.is_some() {
        // A row with no visible key gives zeros.
        weights = c.select(c.unary(Unary::IsNaN, weights), c.number(0.0), weights);
    }
    let mixed = c.matmul(weights, value);
    Ok(if heads.is_some() { merge_heads(c, mixed) } else { mixed })
}

fn additive_mask(c: &Invocation, mut mask: ValueId, key: ValueId) -> Result<ValueId> {
    if c.version >= 24 {
        // A mask with fewer keys is padded from here on, so it must not be left to broadcast.
        let leading = c.apply(Op::Shape { start: 0, end: Some(-1) }, &[mask]);
        let keys = c.apply(Op::Shape { start: 2, end: Some(3) }, &[key]);
        mask = c.reshape_to(mask, c.apply(Op::Concat { axis: 0 }, &[leading, keys]));
    }
    match c.dtype(mask) {
        Dtype::Bool => Ok(penalty(c, mask, f32::NEG_INFINITY)),
        dtype if dtype.is_float() => Ok(mask),
        _ => Err(unsupported("the attention mask is neither boolean nor float").into()),
    }
}

/// `com.microsoft.Attention` and `QAttention`, given their inputs' projection by the merged weights.
pub fn merged(
    c: &Invocation,
    projected: ValueId,
    mask: usize,
    bias: Option<ValueId>,
) -> Result<ValueId> {
    c.expect("do_rotary", 0)?;
    c.expect("past_present_share_buffer", 0)?;
    let sizes = c.ints("qkv_hidden_sizes").map(|sizes| c.vector(sizes));
    fused(c, thirds(c, projected, sizes), c.optional(mask), bias)
}

/// `com.microsoft.MultiHeadAttention`, with a separate query, key and value.
pub fn multi_head(c: &Invocation) -> Result<ValueId> {
    let mut triple = [c.input(0)?, c.input(1)?, c.input(2)?];
    if let Some(bias) = c.optional(3) {
        let widths = triple.map(|x| c.apply(Op::Shape { start: 2, end: None }, &[x]));
        let biases = thirds(c, bias, Some(c.apply(Op::Concat { axis: 0 }, &widths)));
        triple = [0, 1, 2].map(|part| c.add(triple[part], biases[part]));
    }
    fused(c, triple, c.optional(4), c.optional(5))
}

fn fused(
    c: &Invocation,
    triple: Triple,
    mask: Option<ValueId>,
    bias: Option<ValueId>,
) -> Result<ValueId> {
    c.expect("unidirectional", 0)?;
    let heads = c.positive("num_heads")?;
    let hidden = c.float("mask_filter_value").unwrap_or(-10_000.0);
    let [query, key, value] = triple.map(|x| split_heads(c, x, heads));
    let scores = scores(c, query, key, c.float("scale").filter(|&scale| scale != 0.0));
    let visible = mask.map(|mask| visible_keys(c, mask)).transpose()?;
    let mask = visible.map(|visible| penalty(c, visible, hidden));
    let weights = c.apply(Op::Softmax { axis: -1 }, &[c.biased(c.biased(scores, bias), mask)]);
    Ok(merge_heads(c, c.matmul(weights, value)))
}

/// Of ONNX Runtime's integer masks, only the one with a flag per key is read. A length per
/// sequence hides the wrong keys when padding is not at the end.
fn visible_keys(c: &Invocation, mask: ValueId) -> Result<ValueId> {
    if c.likely_rank(mask).is_some_and(|rank| rank != 2) {
        return Err(not_a_raw_mask().into());
    }
    let flags = c.unsqueeze(c.with_rank(mask, 2), &[1, 2]);
    Ok(c.binary(Binary::Greater, flags, c.integer(0, c.dtype(mask))))
}

pub fn not_a_raw_mask() -> Refusal {
    Refusal::new(
        Code::UnsupportedOperator,
        "the attention mask is not one flag per key: ONNX Runtime's optimiser may have reduced it \
         to a length per sequence",
        "use the model as it was exported, or optimise it with --use_raw_attention_mask",
    )
}

fn thirds(c: &Invocation, x: ValueId, sizes: Option<ValueId>) -> Triple {
    let pieces = c.node(Op::Split { axis: -1 }, &[Some(x), sizes], 3);
    [pieces[0], pieces[1], pieces[2]]
}

/// `[batch, rows, width]` to `[batch, heads, rows, width / heads]`.
fn split_heads(c: &Invocation, x: ValueId, heads: usize) -> ValueId {
    c.transpose(c.reshape(c.with_rank(x, 3), &[0, 0, heads as i64, -1]), &SWAP_HEADS_AND_ROWS)
}

fn merge_heads(c: &Invocation, x: ValueId) -> ValueId {
    c.reshape(c.transpose(x, &SWAP_HEADS_AND_ROWS), &[0, 0, -1])
}

fn scores(c: &Invocation, query: ValueId, key: ValueId, scale: Option<f32>) -> ValueId {
    let products = c.matmul(query, c.transpose(key, &[0, 1, 3, 2]));
    match scale {
        Some(scale) => c.scaled(products, scale),
        None => c.div(products, c.unary(Unary::Sqrt, c.cast(c.length(query, 3), Dtype::F32))),
    }
}

/// What a mask adds to scores: nothing where a key is visible, and `hidden` elsewhere.
fn penalty(c: &Invocation, visible: ValueId, hidden: f32) -> ValueId {
    c.select(visible, c.number(0.0), c.number(hidden))
}

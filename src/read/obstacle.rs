//! What keeps a value from being computed, and the one refusal that sums such things up.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use crate::Refusal;
use crate::error::{Code, Quoted};
use crate::graph::Origin;

/// An obstacle matters only if an output turns out to depend on it.
#[derive(Clone)]
pub enum Obstacle {
    /// An operator that oneplan does not have, by its full name.
    Operator(Arc<str>),
    /// Anything else, such as an attribute or an element type.
    Detail(Arc<Refusal>),
}

const MOST_KINDS_LISTED: usize = 8;

/// Missing operators come first: they say more about a model than any detail does.
pub fn refusal(obstacles: &[(&Obstacle, &Origin)]) -> Option<Refusal> {
    let missing: Vec<(&str, &Origin)> = obstacles
        .iter()
        .filter_map(|&(obstacle, origin)| match obstacle {
            Obstacle::Operator(name) => Some((&**name, origin)),
            Obstacle::Detail(_) => None,
        })
        .collect();
    if let Some(&(first, origin)) = missing.first() {
        let counts = missing.iter().map(|&(name, _)| name).counts();
        let kinds = counts.into_iter().sorted_by_key(|&(name, count)| (Reverse(count), name));
        let kinds = kinds.collect_vec();
        let features = missing.iter().filter_map(|&(name, _)| feature(name)).unique();
        let refusal =
            Refusal::new(Code::UnsupportedOperator, summary(first, &kinds), remedy(&kinds));
        return Some(refusal.lacking(features).at(origin));
    }
    obstacles.iter().find_map(|&(obstacle, origin)| match obstacle {
        Obstacle::Detail(refusal) => Some(Refusal::clone(refusal).at(origin)),
        Obstacle::Operator(_) => None,
    })
}

fn summary(first: &str, kinds: &[(&str, usize)]) -> String {
    let lead = format!("the operator {} is not supported", shown(first));
    let nodes: usize = kinds.iter().map(|&(_, count)| count).sum();
    if nodes == 1 {
        return lead;
    }
    let listed = kinds.iter().take(MOST_KINDS_LISTED);
    let listed = listed.map(|&(name, count)| format!("{} x{count}", shown(name))).join(", ");
    let others = match kinds.len().saturating_sub(MOST_KINDS_LISTED) {
        0 => String::new(),
        others => format!(" and {others} more"),
    };
    format!("{lead}; in all, {nodes} nodes are not: {listed}{others}")
}

/// An identifier as it is, and anything else in quotes.
fn shown(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._".contains(letter);
    if (1..=64).contains(&name.len()) && name.chars().all(is_plain) {
        name.to_owned()
    } else {
        Quoted(name).to_string()
    }
}

/// What an operator is there for, in a transformer.
fn feature(operator: &str) -> Option<&'static str> {
    Some(match operator.strip_prefix("com.microsoft.").unwrap_or(operator) {
        "Cos" | "Sin" | "RotaryEmbedding" => "rotary or sinusoidal positions",
        "RMSNormalization"
        | "SimplifiedLayerNormalization"
        | "SkipSimplifiedLayerNormalization" => "RMS norms",
        "GroupQueryAttention" => "grouped-query attention with a key-value cache",
        "GatherBlockQuantized" => "embedding tables that are quantized in blocks",
        "Sign" => "signs, as in the bucketed relative positions of disentangled attention",
        "ArgMax" => "a search along an axis, as in pooling at the end token",
        "Conv" => "convolutions, such as those that cut an image into patches",
        "Resize" => "interpolation, as of a position table",
        "If" => "branches, as on a size or on whether there is a key-value cache",
        _ => return None,
    })
}

fn remedy(kinds: &[(&str, usize)]) -> &'static str {
    let any = |test: fn(&str) -> bool| kinds.iter().any(|&(name, _)| test(name));
    if any(|name| name.contains("Conv") || matches!(name, "LSTM" | "GRU" | "RNN" | "STFT")) {
        "oneplan compiles transformer encoders over token ids, not convolutional or recurrent \
         networks such as image and audio models; run this one with ONNX Runtime"
    } else if any(|name| name == "QuantizeLinear" || name.contains("QLinear")) {
        "statically quantized activations are not supported; start from the float model, and \
         shrink it with `oneplan quantize`"
    } else if any(|name| matches!(name, "If" | "Loop" | "Scan")) {
        "control flow is not supported; export one straight pass of the model, by tracing it"
    } else if any(|name| feature(name).is_some()) {
        "run this model with ONNX Runtime; docs/supported.md lists the layers that oneplan has"
    } else if any(|name| name.starts_with("com.microsoft")) {
        "use the model as it was exported, before ONNX Runtime's optimiser rewrote it"
    } else {
        "export the model without these operators (docs/operators.md lists those that are read), \
         or run it with ONNX Runtime"
    }
}

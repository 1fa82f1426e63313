//! The whole numbers that a graph computes with, around which its behaviour may change.

use std::collections::BTreeSet;

use oneplan_layers::tensor::Tensor;

use crate::graph::{Graph, Op, Value};

/// A longer constant is a weight, and not a list of special ids.
const MOST_ELEMENTS: usize = 64;

/// The small constants that reach an operator that `is_user` picks, as they are or rearranged.
pub fn landmarks(graph: &Graph, is_user: impl Fn(&Op) -> bool) -> BTreeSet<i32> {
    use Op::{Cast, CastLike, Expand, Identity, Reshape, Squeeze, Unary, Unsqueeze};
    let mut is_used = vec![false; graph.values.len()];
    for node in graph.nodes.iter().rev() {
        let passes_on = matches!(
            node.op,
            Cast(_)
                | CastLike
                | Expand
                | Identity
                | Reshape { .. }
                | Squeeze
                | Unary(_)
                | Unsqueeze
        );
        let count = match is_user(&node.op) {
            true => node.inputs.len(),
            false => usize::from(passes_on && is_used[node.outputs[0]]),
        };
        node.inputs.iter().take(count).flatten().for_each(|&input| is_used[input] = true);
    }
    let mut numbers = BTreeSet::new();
    for (value, _) in graph.values.iter().zip(is_used).filter(|&(_, is_used)| is_used) {
        let Value::Constant(stored) = value else { continue };
        match (stored.element_count() <= MOST_ELEMENTS).then(|| stored.decode()) {
            Some(Tensor::Int(all, _)) => numbers.extend(all.iter().flat_map(|&n| i32::try_from(n))),
            Some(Tensor::Float(all)) if all.len() == 1 || all.iter().all(|x| x.fract() == 0.0) => {
                numbers.extend(all.iter().flat_map(|&x| i32::try_from(x as i64)));
            }
            _ => {}
        }
    }
    numbers
}

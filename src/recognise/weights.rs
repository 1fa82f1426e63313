//! Checks that the weights of layers are finite, and of a size that the file accounts for.

use std::collections::HashSet;
use std::sync::Arc;

use oneplan_layers::Kind;
use oneplan_layers::weight::{Recipe, Weight};

use crate::Refusal;
use crate::error::{Code, Quoted};
use crate::graph::Graph;

/// Small enough to stay in a cache while it is scanned.
const RUN: usize = 1 << 16;

pub struct WeightCheck {
    /// The recipes that have been scanned. Holding them keeps their addresses distinct.
    scanned: (HashSet<*const Recipe>, Vec<Weight>),
    most_elements: usize,
}

impl WeightCheck {
    pub fn new(graph: &Graph) -> Self {
        let bits: usize = graph.files.iter().map(|file| 8 * file.bytes.len()).sum();
        Self { scanned: Default::default(), most_elements: bits.max(1 << 22) }
    }

    pub fn check(&mut self, kind: &Kind) -> Result<(), Box<Refusal>> {
        for weight in kind.weights() {
            if weight.element_count() > self.most_elements {
                let difference = "it uses a weight with more elements than the file has bits";
                return Err(Box::new(Refusal::new(
                    Code::TooLarge,
                    difference,
                    "store the weights themselves in the file",
                )));
            }
            let source = unviewed(weight);
            if !self.scanned.0.insert(Arc::as_ptr(&source.recipe)) {
                continue;
            }
            self.scanned.1.push(source.clone());
            let count = source.element_count();
            let mut runs =
                (0..count).step_by(RUN).map(|at| source.floats_in(at..count.min(at + RUN)));
            if runs.any(|run| !run.iter().fold(true, |all, x| all & x.is_finite())) {
                let name = source.stored().first().map(|stored| Quoted(&stored.name).to_string());
                return Err(Box::new(Refusal::new(
                    Code::BadWeights,
                    format!("its weight {} holds NaN or infinity", name.unwrap_or_default()),
                    "the checkpoint has diverged or overflowed; export a healthy one, in f32",
                )));
            }
        }
        Ok(())
    }
}

/// Scanning what a view shows in the order of storage is much faster than scanning the view.
fn unviewed(weight: &Weight) -> &Weight {
    match &*weight.recipe {
        Recipe::View { source, .. } if matches!(*source.recipe, Recipe::Stored(_)) => source,
        _ => weight,
    }
}

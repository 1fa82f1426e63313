//! Works out ahead of time what a scorer makes of its options alone.
//!
//! The layers that never see the context have only as many results as the option lists have
//! combinations. If those are few, the page looks the results up.

use std::collections::BTreeMap;

use itertools::Itertools;
use oneplan_compute::numeric::Arithmetic;
use oneplan_compute::{Evaluator, Results};
use oneplan_css::{Expr, Scorer};
use oneplan_layers::{Feed, LayerId, Model};
use rayon::prelude::*;

const MOST_ENTRIES: usize = 4096;

/// A layer's rows under every combination.
pub struct Table {
    /// The entry for the current row.
    pub entry: Expr,
    pub channels: Vec<Vec<f32>>,
}

pub type Tables = BTreeMap<LayerId, Table>;

/// The tables that stand in for layers. `usual` holds the inputs of any question.
pub fn tables(model: &Model, dims: &[usize], scorer: &Scorer, usual: &[Vec<i32>]) -> Tables {
    let (layers, rows) = (handed_over(model, scorer), |id: LayerId| model.layers[id].rows.at(dims));
    let sizes = scorer.options.iter().map(|field| field.choices.len());
    let count = sizes.clone().fold(1, usize::saturating_mul);
    let fits = |&id: &LayerId| count.saturating_mul(rows(id)) <= MOST_ENTRIES;
    let Some(&last) = layers.last().filter(|_| layers.iter().all(fits)) else {
        return Tables::new();
    };

    let evaluator = Evaluator::new(model, Arithmetic::Reproducible);
    let combinations = scorer.options.iter().map(|field| &field.choices).multi_cartesian_product();
    let answers: Vec<_> = (combinations.collect_vec().par_iter())
        .map(|choices| {
            let (mut inputs, mut results) = (usual.to_vec(), Results::new());
            for &(input, place, value) in choices.iter().flat_map(|choice| &choice.sets) {
                inputs[input][place] = value;
            }
            let mut answer = Vec::new();
            for id in 0..=last {
                evaluator.advance(Feed { dims, inputs: &inputs }, &mut results);
                answer.extend(results[id].iter().filter(|_| layers.contains(&id)).cloned());
            }
            answer
        })
        .collect();
    if !answers.iter().flatten().flat_map(|rows| rows.iter()).all(|x| x.is_finite()) {
        return Tables::new();
    }

    let number =
        |number: Expr, (option, size): (usize, usize)| number * size + Scorer::pick(option);
    let combination = sizes.enumerate().fold(Expr::from(0), number);
    let table = |(nth, &id): (usize, &LayerId)| {
        let channel =
            |at| answers.iter().flat_map(|answer| answer[nth].column(at)).copied().collect();
        let channels = (0..model.layers[id].width).map(channel).collect();
        (id, Table { entry: combination.clone() * rows(id) + Expr::row(), channels })
    };
    layers.iter().enumerate().map(table).collect()
}

/// The layers that do not depend on the context's lists, but feed a layer that does.
fn handed_over(model: &Model, scorer: &Scorer) -> Vec<LayerId> {
    let choices = scorer.context.iter().flat_map(|field| &field.choices);
    let context = choices.flat_map(|choice| &choice.sets).fold(0, |bits, set| bits | 1 << set.0);
    let sees_context = model.sources().iter().map(|sources| sources & context != 0).collect_vec();
    let seeing = model.layers.iter().zip(&sees_context).filter(|(_, sees)| **sees);
    let operands = seeing.flat_map(|(layer, _)| layer.kind.operands());
    let handed = operands.filter(|&operand| !sees_context[operand]);
    handed.sorted().dedup().collect()
}

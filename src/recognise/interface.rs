//! The inputs and dimensions of a model: their ranges, their bounds, and which is the batch.

use std::collections::BTreeMap;

use itertools::Itertools;
use oneplan_layers::size::{DimId, Size};
use oneplan_layers::{BATCH, Dim, Input, Model};

use super::cover::Cover;
use super::parts::Needs;
use crate::error::{Code, Quoted};
use crate::graph::Graph;
use crate::tidy::{self, Tidy};
use crate::{Error, Result};

/// The batch that a call may bring unless `--dim` says otherwise. Runtimes split large ones.
const MOST_CASES: usize = 1 << 16;
/// One case's result of any layer must fit a storage binding of WebGPU's default size.
const MOST_ELEMENTS: usize = (128 << 20) / size_of::<f32>();

pub fn model(
    graph: &Graph,
    tidy: &Tidy,
    cover: Cover,
    bounds: &BTreeMap<String, usize>,
) -> Result<Model> {
    let Cover { layers, outputs, needs } = cover;
    let inputs = graph.inputs.iter().zip(&tidy.inputs).enumerate().map(|(id, (input, shape))| {
        let (dtype, range) = (input.dtype, tidy.ranges.of(id, input.dtype));
        Input { name: input.name.clone(), dtype, shape: shape.clone(), range }
    });
    let mut model = Model { dims: vec![], inputs: inputs.collect(), layers, outputs, text: None };
    if let Some(output) =
        model.outputs.iter().find(|o| o.shape.iter().any(|size| size.dims().len() > 1))
    {
        return Err(Error::refused(
            Code::UnsupportedInterface,
            format!("an axis of the output {} merges dynamic axes", Quoted(&output.name)),
            "return it without that reshape",
        ));
    }

    let batch = dynamic_batch(&model);
    let others = (0..tidy.dims.list.len()).filter(|&dim| Some(dim) != batch).collect_vec();
    let renumbered = |dim| others.iter().position(|&other| other == dim).map_or(BATCH, |at| at + 1);
    model.sizes_mut().for_each(|size| *size = size.renumbered(renumbered));
    let batch = match batch {
        Some(batch) => bounded(&tidy.dims.list[batch], bounds)?.unwrap_or_else(|| Dim {
            name: tidy.dims.list[batch].names[0].clone(),
            max: MOST_CASES,
        }),
        None => added_batch(&mut model, &needs, &tidy.dims.list),
    };
    model.dims.push(batch);
    let mut unbound = Vec::new();
    for dim in others.iter().map(|&dim| &tidy.dims.list[dim]) {
        match bounded(dim, bounds)? {
            Some(bounded) => model.dims.push(bounded),
            None => unbound.push(&dim.names[0]),
        }
    }
    if !unbound.is_empty() {
        let flags =
            unbound.iter().map(|name| format!("--dim {}=MAX", name.escape_debug())).join(" ");
        return Err(Error::refused(
            Code::BadBound,
            format!(
                "nothing bounds the dynamic axes {}",
                unbound.iter().map(|name| Quoted(name)).join(", ")
            ),
            format!("give the greatest size that you need: {flags}"),
        ));
    }
    check_size(&model)?;
    Ok(model)
}

/// The dimension that leads every output, if no layer looks along it.
fn dynamic_batch(model: &Model) -> Option<DimId> {
    let &[batch] = model.outputs.first()?.shape.first()?.dims() else { return None };
    let has_batch = |size: &Size| size.dims().contains(&batch);
    let only_leads = |shape: &[Size]| !shape.iter().skip(1).any(has_batch);
    let leads = |shape: &[Size]| shape.first().is_some_and(has_batch) && only_leads(shape);
    let mut layers = model.layers.iter();
    let is_independent = model.outputs.iter().all(|output| leads(&output.shape))
        && model.inputs.iter().all(|input| only_leads(&input.shape))
        && layers.all(|layer| !layer.kind.runs().iter().any(has_batch));
    is_independent.then_some(batch)
}

/// Lets a call stack any number of a model's fixed batches, where that keeps them independent.
fn added_batch(model: &mut Model, needs: &Needs, others: &[tidy::Dim]) -> Dim {
    let mut name = "batch".to_owned();
    while others.iter().any(|dim| dim.names.contains(&name)) {
        name.push('_');
    }
    let lead = |shape: &[Size]| shape.first().and_then(Size::fixed).filter(|_| shape.len() > 1);
    let Some(fixed) = lead(&model.outputs[0].shape) else { return Dim { name, max: 1 } };
    let inputs = model.inputs.iter().map(|input| lead(&input.shape) == Some(fixed)).collect_vec();
    let bits: u32 = inputs.iter().positions(|&is_stacked| is_stacked).map(|id| 1 << id).sum();
    let layers = model.sources().iter().map(|sources| sources & bits != 0).collect_vec();
    let stacks = model.outputs.iter().all(|o| layers[o.layer] && lead(&o.shape) == Some(fixed))
        && !needs.shared_inputs.iter().any(|&id| inputs[id])
        && !needs.shared_layers.iter().any(|&id| layers[id]);
    if !stacks {
        return Dim { name, max: 1 };
    }
    let stacked = itertools::chain!(
        model
            .inputs
            .iter_mut()
            .zip(inputs)
            .filter(|(_, has)| *has)
            .map(|(input, _)| &mut input.shape[0]),
        model
            .layers
            .iter_mut()
            .zip(layers)
            .filter(|(_, has)| *has)
            .map(|(layer, _)| &mut layer.rows),
        model.outputs.iter_mut().map(|output| &mut output.shape[0]),
    );
    stacked.for_each(|size| *size = &*size * &Size::dim(BATCH));
    Dim { name, max: (MOST_CASES / fixed).max(1) }
}

/// A dimension with the bound that the user gives, or else the one that the graph implies.
fn bounded(dim: &tidy::Dim, bounds: &BTreeMap<String, usize>) -> Result<Option<Dim>> {
    let name = dim.names[0].clone();
    let given = dim.names.iter().filter_map(|name| bounds.get(name)).min().copied();
    let most = dim.implied_max.unwrap_or(MOST_ELEMENTS);
    if let Some(given) = given.filter(|given| !(1..=most).contains(given)) {
        return Err(Error::refused(
            Code::BadBound,
            format!("the axis {} cannot be {given}: the model takes 1 to {most}", Quoted(&name)),
            "choose a bound in that range",
        ));
    }
    Ok(given.or(dim.implied_max).map(|max| Dim { name, max }))
}

fn check_size(model: &Model) -> Result<()> {
    let mut one_case = model.dims.iter().map(|dim| dim.max).collect_vec();
    one_case[BATCH] = 1;
    let inputs =
        model.inputs.iter().map(|input| input.shape.iter().product::<Size>().at(&one_case));
    let results =
        model.layers.iter().map(|layer| layer.rows.at(&one_case).saturating_mul(layer.width));
    match inputs.chain(results).max() {
        Some(most) if most > MOST_ELEMENTS => Err(Error::refused(
            Code::TooLarge,
            format!("one case needs a tensor of {most} elements, and the limit is {MOST_ELEMENTS}"),
            "lower the bounds with --dim, or export the model for shorter inputs",
        )),
        _ => Ok(()),
    }
}

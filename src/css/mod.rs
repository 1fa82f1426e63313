//! The second target: layers become a page that runs on CSS and fonts, with no script.

mod calibrate;
mod columns;
mod form;
mod inputs;
mod lower;
mod map;
mod passes;
mod refusal;
mod tabulate;
mod vocabulary;

use oneplan_css::{Expr, Writer};
pub use oneplan_css::{File, Sampling};
use oneplan_layers::weight::Weight;
use oneplan_layers::{BATCH, Ids, InputId, Kind, Model};

use self::lower::PageBuilder;
use self::passes::Passes;
use self::refusal::neither;
use crate::{Compiled, Result};
pub use form::{Field, Form};

/// A page where a form's lists make the question for an option scorer, which marks its choice.
pub fn scorer(compiled: &Compiled, form: &Form) -> Result<Vec<File>> {
    const SAMPLES: u64 = 64;
    let (model, bound) = (&compiled.model, form.bound(&compiled.plan, &compiled.stem)?);
    let samples = (0..SAMPLES).map(|seed| form.sample(&compiled.plan, seed));
    let samples: Vec<_> = samples.collect::<Result<_>>()?;
    let tables = tabulate::tables(model, &bound.dims, &bound.scorer, &samples[0]);
    let passes = Passes::of_scorer(model, &bound.dims, tables)?;
    let ranges = calibrate::ranges(model, &bound.dims, samples)?;
    let mut builder = PageBuilder::new(&passes, &ranges, bound.inputs)?;
    let output = model.outputs[0].layer;
    builder.lower(|_| true)?;
    let score = builder.operand(output)?;
    Ok(bound.scorer.page(builder.machine, score)?)
}

/// A page where a causal language model continues a typed prompt, up to its greatest length.
/// `tokenizer` is the text of the model's `tokenizer.json`.
pub fn writer(model: &Model, tokenizer: &str, title: &str) -> Result<Vec<File>> {
    const SAMPLES: usize = 8;
    let size = |(at, dim): (usize, &oneplan_layers::Dim)| if at == BATCH { 1 } else { dim.max };
    let dims: Vec<_> = model.dims.iter().enumerate().map(size).collect();
    let passes = Passes::of_writer(model, &dims)?;
    let output = model.outputs[0].layer;
    let (rows, tokens) = (passes.rows(output), model.layers[output].width);
    let (Kind::Linear { x, matrix, bias }, Some((ids, table))) =
        (&model.layers[output].kind, token_input(model, tokens))
    else {
        return Err(neither("its first output is not a logit for each entry of its embedding"));
    };
    let vocabulary = vocabulary::read(tokenizer, tokens)?;

    // Every other input is a mask, and a text without padding is all ones there.
    let length =
        |input: &oneplan_layers::Input| input.shape.iter().map(|size| size.at(&dims)).product();
    let ones: Vec<_> = model.inputs.iter().map(|input| vec![1; length(input)]).collect();
    let mut random = fastrand::Rng::with_seed(0);
    let sample = |_| {
        let mut inputs = ones.clone();
        inputs[ids].fill_with(|| random.i32(0..tokens as i32));
        inputs
    };
    let ranges = calibrate::ranges(model, &dims, (0..SAMPLES).map(sample).collect())?;
    let inputs = ones.iter().map(|input| vec![Expr::from(1); input.len()]).collect();

    let mut builder = PageBuilder::new(&passes, &ranges, inputs)?;
    let (columns, bias) = columns::of_linear(matrix, bias)?;
    let head = builder.machine.matrix(&columns, &ranges[*x])?;
    let (writer, token) = Writer::new(&mut builder.machine, vocabulary, rows);
    builder.token = Some(token);
    builder.tied = table.is_transpose_of(matrix).then_some(&head);
    builder.lower(|layer| layer != output)?;
    let x = builder.operand(*x)?;
    Ok(writer.page(builder.machine, title, x, &head, &bias)?)
}

/// The one input that is looked up, and its table. It must take all the tokens, and all other
/// inputs must be masks.
fn token_input(model: &Model, tokens: usize) -> Option<(InputId, &Weight)> {
    let mut tables = model.layers.iter().filter_map(|layer| match &layer.kind {
        Kind::Embed { ids: Ids::Input(input), table } => Some((*input, table)),
        _ => None,
    });
    let (ids, table) = tables.next()?;
    let mut conditions = model.conditions();
    let masks_by_token = conditions.any(|condition| condition.inputs().contains(&ids));
    (table.shape[0] == tokens && tables.next().is_none() && !masks_by_token).then_some((ids, table))
}

//! `oneplan inspect`.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use oneplan::error::Quoted;
use oneplan::graph::{Graph, Origin};
use oneplan_layers::size::Size;
use oneplan_layers::weight::Weight;
use oneplan_layers::{Kind, Layer, Model};
use serde_json::{Value, json};

use crate::options::Flags;
use crate::{Verdict, print};

const EXAMPLES: &str = "\
Examples:
  oneplan inspect model.onnx
  oneplan inspect model.onnx --nodes
  oneplan inspect model.onnx --schedule
  oneplan inspect model.onnx --wgsl > readable.wgsl";

/// Show a model's layers, their shapes and parameters, and the nodes behind each
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// Name every node, instead of giving its position in the file
    #[arg(long, group = "view")]
    nodes: bool,
    /// Print the same facts as JSON
    #[arg(long, group = "view")]
    json: bool,
    /// Show the layers that each dispatch computes
    #[arg(long, group = "view")]
    schedule: bool,
    /// Print the plan's WGSL as it is before it is minified
    #[arg(long, group = "view")]
    wgsl: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args) -> Result<Verdict> {
    let graph = oneplan::read::read_file(&args.model)?;
    let (model, schedule) = oneplan::schedule_of(&graph, &args.flags.options())?;
    if args.json {
        print(format_args!("{:#}", describe(&model, &graph)))?;
    } else if args.schedule {
        print(schedule.show(&model))?;
    } else if args.wgsl {
        print(oneplan::emit::readable_wgsl(&schedule)?.trim_end())?;
    } else {
        print([interface(&model, &graph), layers(&model, args.nodes)].join("\n\n"))?;
    }
    Ok(Verdict::Yes)
}

/// How many numbers the layers' weights hold. A weight counts once for each layer that uses it.
pub fn parameters(layers: &[Layer]) -> usize {
    layers.iter().flat_map(|layer| layer.kind.weights()).map(Weight::element_count).sum()
}

fn size(model: &Model, size: &Size) -> String {
    size.spelled(|dim| model.dims[dim].name.escape_debug().to_string())
}

fn shape(model: &Model, shape: &[Size]) -> String {
    format!("[{}]", shape.iter().map(|axis| size(model, axis)).join(", "))
}

fn layer_shape(model: &Model, layer: &Layer) -> String {
    shape(model, &[layer.rows.clone(), layer.width.into()])
}

/// The settings that were read from the graph.
fn settings(model: &Model, layer: &Layer) -> String {
    match &layer.kind {
        Kind::Norm { epsilon, .. } => format!("epsilon {epsilon:e}"),
        Kind::Linear { matrix, .. } if matrix.quantized().is_some() => "quantized".into(),
        Kind::Attention(attention) => {
            let masked = if attention.mask.is_some() { ", masked" } else { "" };
            let (heads, keys, scale) =
                (attention.heads, size(model, &attention.keys), attention.scale);
            format!("{heads} x {keys} keys, scale {scale:.4}{masked}")
        }
        Kind::Dot { scale, .. } => format!("scale {scale:.4}"),
        kind => kind.filler().map(|value| format!("with {value:e}")).unwrap_or_default(),
    }
}

fn interface(model: &Model, graph: &Graph) -> String {
    let mut lines = Vec::new();
    for dim in &model.dims {
        lines.push(format!("dim    {} from 1 to {}", Quoted(&dim.name), dim.max));
    }
    for input in &model.inputs {
        let (name, [least, most]) = (Quoted(&input.name), input.range);
        let kind = format!("{:?}", input.dtype).to_lowercase();
        lines
            .push(format!("input  {name} {kind}{}, {least} to {most}", shape(model, &input.shape)));
    }
    for output in &model.outputs {
        let (name, shape) = (Quoted(&output.name), shape(model, &output.shape));
        lines.push(format!("output {name} f32{shape}, from layer {}", output.layer));
    }
    lines.push(format!("{} layers, {} parameters", model.layers.len(), parameters(&model.layers)));
    lines.extend(model.text.iter().map(|_| "it scores options given as text".into()));
    lines.extend(graph.notes.iter().map(|note| format!("note: {note}")));
    lines.join("\n")
}

fn layers(model: &Model, named: bool) -> String {
    let header = ["layer", "pattern", "reads", "shape", "parameters", "settings", "nodes"];
    let row = |(index, layer): (usize, &Layer)| {
        let nodes = match named {
            true => layer.nodes.iter().map(|node| format!("\n    {node}")).collect(),
            false => runs(&layer.nodes),
        };
        [
            index.to_string(),
            layer.pattern.clone(),
            layer.kind.operands().iter().join(" "),
            layer_shape(model, layer),
            parameters(std::slice::from_ref(layer)).to_string(),
            settings(model, layer),
            nodes,
        ]
    };
    let rows = model.layers.iter().enumerate().map(row);
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..header.len() - 1).filter_map(width).chain([0]).collect();
    let line = |row: &[String; 7]| {
        row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).join("  ")
    };
    rows.iter().map(line).join("\n").lines().map(str::trim_end).join("\n")
}

/// Positions in the file, as in `3-7 12`.
fn runs(nodes: &[Origin]) -> String {
    let single = nodes.iter().map(|node| node.index).sorted().dedup().map(|index| (index, index));
    let runs = single.coalesce(|a, b| if a.1 + 1 == b.0 { Ok((a.0, b.1)) } else { Err((a, b)) });
    runs.map(|(from, to)| if from == to { from.to_string() } else { format!("{from}-{to}") })
        .join(" ")
}

fn describe(model: &Model, graph: &Graph) -> Value {
    let dims = model.dims.iter().map(|dim| json!({"name": dim.name, "max": dim.max}));
    let inputs = model.inputs.iter().map(|input| {
        json!({"name": input.name, "shape": shape(model, &input.shape), "range": input.range})
    });
    let outputs = model.outputs.iter().map(|output| {
        json!({"name": output.name, "shape": shape(model, &output.shape), "layer": output.layer})
    });
    let layers = model.layers.iter().map(|layer| {
        json!({
            "pattern": layer.pattern, "reads": layer.kind.operands(),
            "shape": layer_shape(model, layer),
            "parameters": parameters(std::slice::from_ref(layer)),
            "settings": settings(model, layer), "nodes": layer.nodes,
        })
    });
    json!({
        "dims": Value::from_iter(dims), "inputs": Value::from_iter(inputs),
        "outputs": Value::from_iter(outputs), "parameters": parameters(&model.layers),
        "layers": Value::from_iter(layers), "notes": graph.notes,
    })
}

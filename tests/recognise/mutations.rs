//! The matcher is sound by itself: after any single edit, a model agrees or is refused.

use fastrand::Rng;
use onnx_protobuf::attribute_proto::AttributeType;
use onnx_protobuf::{GraphProto, ModelProto, TensorProto};
use protobuf::Message;

use crate::sketch::{FLOAT, INT64};
use crate::{common, disagreement, read, recognise};

const MODELS: [&str; 9] = [
    "base",
    "post-norm-gelu",
    "explicit-masks",
    "dynamo-opset23",
    "ort-extended",
    "twin-axes",
    "bert",
    "roberta",
    "gpt2",
];

/// Operators that can stand in for each other without breaking the file.
const FAMILIES: [&[&str]; 6] = [
    &["Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "MatMul"],
    &["Relu", "Tanh", "Sigmoid", "Softplus", "Erf", "Sqrt", "Neg", "Abs", "Exp", "Identity"],
    &["Not", "Identity"],
    &["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"],
    &["Reshape", "Expand", "Tile"],
    &["Unsqueeze", "Squeeze", "ReduceSum"],
];

type Edit = fn(&mut GraphProto, usize, &mut Rng) -> Option<String>;
const EDITS: [(&str, Edit); 4] =
    [("operator", operator), ("attribute", attribute), ("constant", constant), ("wire", wire)];

fn operator(graph: &mut GraphProto, at: usize, rng: &mut Rng) -> Option<String> {
    let op = &mut graph.node[at].op_type;
    let family = FAMILIES.iter().find(|family| family.contains(&op.as_str()))?;
    *op = rng.choice(*family).filter(|new| **new != op)?.to_string();
    Some(op.clone())
}

fn attribute(graph: &mut GraphProto, at: usize, rng: &mut Rng) -> Option<String> {
    let attribute = rng.choice(&mut graph.node[at].attribute)?;
    let before = attribute.clone();
    match attribute.type_.enum_value().ok()? {
        AttributeType::INT if attribute.name == "to" => {
            attribute.i = rng.choice([1, 2, 6, 7, 9])?
        }
        AttributeType::INT => attribute.i = rng.i64(-2..3),
        AttributeType::FLOAT => attribute.f = rng.choice([0.0, 0.5, 2.0, -1.0])?,
        AttributeType::INTS => rng.shuffle(&mut attribute.ints),
        AttributeType::STRING if attribute.name == "equation" => {
            let (a, b) = (rng.usize(..attribute.s.len()), rng.usize(..attribute.s.len()));
            attribute.s.swap(a, b);
        }
        _ => return None,
    }
    (*attribute != before)
        .then(|| format!("{}: {:?}", attribute.name, (attribute.i, attribute.f, &attribute.ints)))
}

/// Gives one node its own, changed copy of a small constant.
fn constant(graph: &mut GraphProto, at: usize, rng: &mut Rng) -> Option<String> {
    let slot = rng.choice(0..graph.node[at].input.len())?;
    let name = &graph.node[at].input[slot];
    let node = graph.node.iter().find(|node| node.op_type == "Constant" && node.output[0] == *name);
    let tensor = node.and_then(|node| node.attribute[0].t.as_ref());
    let tensor = tensor.or(graph.initializer.iter().find(|tensor| tensor.name == *name))?;
    let mut tensor = TensorProto { name: "edited".into(), ..tensor.clone() };
    let new = match tensor.data_type {
        FLOAT => rng
            .choice([0.0, 1.0, -1.0, 0.3, -1e4, f32::MIN, f32::NEG_INFINITY])?
            .to_le_bytes()
            .to_vec(),
        INT64 => rng.i64(-2..5).to_le_bytes().to_vec(),
        _ => vec![rng.u8(..2)],
    };
    // Huge numbers among weights only test rounding, so they go into scalars and masks alone.
    let is_mask = tensor.raw_data.iter().all(|&byte| byte == 0);
    if tensor.raw_data.is_empty()
        || (tensor.data_type == FLOAT && tensor.raw_data.len() > 4 && !is_mask)
    {
        return None;
    }
    let mut elements = Vec::from_iter(tensor.raw_data.chunks_exact_mut(new.len()));
    if rng.bool() {
        rng.shuffle(&mut elements);
    }
    elements.first_mut().filter(|old| **old != new)?.copy_from_slice(&new);
    graph.node[at].input[slot] = tensor.name.clone();
    graph.initializer.push(tensor);
    Some(format!("input {slot} gets the bytes {new:?}"))
}

/// Feeds a node from an earlier twin of its source, from its source's source, or crosswise.
fn wire(graph: &mut GraphProto, at: usize, rng: &mut Rng) -> Option<String> {
    let slot = rng.choice(0..graph.node[at].input.len())?;
    let inputs = graph.node[at].input.clone();
    let source = graph.node.iter().find(|node| node.output.contains(&inputs[slot]));
    let new = match (rng.u8(..4), source) {
        (0, _) => {
            graph.node[at].input.rotate_left(1);
            return (graph.node[at].input != inputs).then(|| "rotated".into());
        }
        (_, None) => rng.choice(&graph.input)?.name.clone(),
        (1, Some(source)) => rng.choice(&source.input)?.clone(),
        (_, Some(source)) => {
            let twins = graph.node[..at].iter().filter(|node| node.op_type == source.op_type);
            rng.choice(Vec::from_iter(twins))?.output[0].clone()
        }
    };
    graph.node[at].input[slot].clone_from(&new);
    (new != inputs[slot]).then(|| format!("input {slot} from {new:?}"))
}

/// `ONEPLAN_EDITS` sets how many edits of each kind each model gets.
#[test]
fn a_model_with_one_edit_agrees_or_is_refused() {
    let count = std::env::var("ONEPLAN_EDITS").map_or(40, |text| text.parse().unwrap());
    let mut wrong = Vec::new();
    for name in MODELS {
        let (mut agreed, mut refused) = (0, 0);
        let original =
            ModelProto::parse_from_bytes(&std::fs::read(common::model(name)).unwrap()).unwrap();
        for (kind, edit) in EDITS {
            let mut rng = Rng::with_seed(11);
            for seed in 0..count {
                let mut edited = original.clone();
                let graph = edited.graph.as_mut().unwrap();
                let (at, change) = std::iter::repeat_with(|| {
                    let at = rng.usize(..graph.node.len());
                    Some((at, edit(graph, at, &mut rng)?))
                })
                .find_map(|attempt| attempt)
                .unwrap();
                let what =
                    format!("{name}, {kind} of node {at} ({}): {change}", graph.node[at].op_type);
                let layers = read(edited.write_to_bytes().unwrap())
                    .and_then(|graph| Ok((recognise(&graph)?, graph)));
                match layers.map(|(model, graph)| disagreement(&graph, &model, seed)) {
                    Ok(None) => agreed += 1,
                    Ok(Some(difference)) => wrong.push(format!("{what}\n  {difference:.300}")),
                    Err(_) => refused += 1,
                }
            }
        }
        println!("{name}: {agreed} edits agreed, and {refused} were refused");
        assert!(agreed > count / 8 && refused > count, "the edits should have both outcomes");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs the zoo"]
fn the_zoo_near_misses_agree_or_are_refused_by_the_matcher_alone() {
    let mut agreed = 0;
    for path in common::models_in(&common::zoo("near-miss")) {
        let graph = crate::read_file(&path);
        match recognise(&graph) {
            Ok(model) => {
                assert_eq!(disagreement(&graph, &model, 1), None, "{path:?}");
                agreed += 1;
            }
            Err(oneplan::Error::Refused(refusal)) => {
                // The zoo's edits add one node, or change an attribute of one.
                let node = refusal.node.as_ref().unwrap();
                assert!(&*node.name == "added" || &*node.op == "Softmax", "{refusal}");
            }
            Err(error) => panic!("{path:?}: {error}"),
        }
    }
    assert!(agreed > 0, "some of the edits leave layers that oneplan knows");
}

//! Faults that a recogniser or a driver might make, and the checks that must catch them.

use std::collections::BTreeSet;

use oneplan::emit::readable_wgsl;
use oneplan::graph::Graph;
use oneplan::schedule::schedule;
use oneplan::{Options, self_check, tidy};
use oneplan_format::Plan;
use oneplan_layers::scalar::Binary;
use oneplan_layers::weight::Weight;
use oneplan_layers::{Attention, Condition, Formula, Function, Ids, Kind, MapWeight, Model};
use oneplan_runtime::{Error, Player};
use serde_json::Value;

use crate::common::{self, edit_wgsl, emitted, gpu, sketch};
use crate::user::Folder;

/// Every kind of layer, at a dynamic length.
pub const EVERY_KIND: &str = "ids = Input {n,length}
    words = Gather [50,16] ids
    shape = Shape ids \n length = Gather shape 1 \n places = Range 0 length 1
    table = Gather [300,16] places \n placed = Add words table
    padded = Equal ids 0 \n real = Not padded \n ones = Cast real to=7
    running = CumSum ones 1 \n rank = Mul running ones \n counted = Gather [301,16] rank
    sum = Add placed counted
    x = LayerNormalization sum [16] [16]
    scores = Einsum x x equation=bqd,bkd->bqk \n scaled = Mul scores 0.3
    keys = Unsqueeze padded {1} \n masked = Where keys -1e30 scaled
    shares = Softmax masked axis=2 \n read = MatMul shares x
    product = MatMul read [16,16] \n biased = Add product [16] \n bent = Tanh biased
    column = Unsqueeze padded {2} \n filled = Where column 0.25 bent
    flags = Cast real to=1 \n weights = Unsqueeze flags {2} \n kept = Mul x weights
    total = ReduceSum kept {1} keepdims=0 \n count = ReduceSum weights {1} keepdims=0
    floored = Max count 1.0 \n mean = Div total floored
    squares = Mul mean mean \n norm = ReduceSum squares {1} \n root = Sqrt norm
    least = Max root 0.000001 \n unit = Div mean least
    first = Gather x 0 axis=1 \n both = Add unit first \n classes = Softmax both axis=1
    pairs = Mul classes both \n dot = ReduceSum pairs {1}
    all = ReduceMean filled axes={1} keepdims=0 \n more = Mul all both \n other = ReduceSum more {1}
    y = Add dot other";

/// Layers that differ a little from this one.
fn faults(kind: &Kind) -> Vec<Kind> {
    let off = |weight: &Weight| weight.combined(Binary::Mul, &tidy::scalar(1.1));
    let (mut faulty, mut others) = (kind.clone(), Vec::new());
    match &mut faulty {
        Kind::Embed { ids: Ids::Input(_), table } => *table = off(table),
        Kind::Embed { ids: Ids::Count { counted, .. }, .. } => *counted = Condition::Always(true),
        Kind::Map(map) if map.filler().is_some() => map.conditions[0] = Condition::Always(true),
        Kind::Map(map) => match (&mut map.weights[..], &mut map.operands[..]) {
            ([MapWeight::Table { table: weight, .. } | MapWeight::Vector(weight)], _) => {
                *weight = off(weight);
            }
            (_, [a, b]) => *a = *b,
            _ => map.formula = Function::Mul.of([map.formula.clone(), Formula::Number(1.1)]),
        },
        Kind::Norm { epsilon, .. } => *epsilon += 0.5,
        Kind::Linear { bias: bias @ Some(_), .. } => *bias = None,
        Kind::Linear { matrix, .. } => *matrix = off(matrix),
        Kind::Attention(attention) => {
            others.push(Kind::Attention(Attention { mask: None, ..attention.clone() }));
            attention.scale *= 1.1;
        }
        Kind::Mean { counted: counted @ Some(_), .. } => *counted = None,
        Kind::Mean { floor, .. } => *floor = 999.0,
        Kind::First { x, length } => {
            faulty = Kind::Mean { x: *x, length: length.clone(), counted: None, floor: 1.0 };
        }
        Kind::Dot { scale, .. } => *scale *= 1.1,
        Kind::Softmax { length, .. } => *length = (length.factor() / 2).into(),
        Kind::UnitLength { floor, .. } => *floor = 9.0,
    }
    [faulty].into_iter().chain(others).collect()
}

/// The model with each fault in each layer, and the pattern of that layer.
fn faulty(model: &Model) -> Vec<(&str, Model)> {
    let mut all = Vec::new();
    for (id, layer) in model.layers.iter().enumerate() {
        // A softmax ignores what a bias adds to all its keys alike, so that is no fault.
        let is_key = |kind: &Kind| matches!(kind, Kind::Attention(it) if it.key == id);
        let has_bias = matches!(layer.kind, Kind::Linear { bias: Some(_), .. });
        if has_bias && model.layers.iter().any(|layer| is_key(&layer.kind)) {
            continue;
        }
        for kind in faults(&layer.kind) {
            let mut model = model.clone();
            model.layers[id].kind = kind;
            all.push((&*layer.pattern, model));
        }
    }
    all
}

fn layers(graph: &Graph) -> Model {
    oneplan::check(graph, &Options::default()).unwrap_or_else(|error| panic!("{error}"))
}

fn passes_self_check(graph: &Graph, model: &Model) -> bool {
    self_check(graph, model, &schedule(model, &Default::default()).unwrap()).is_ok()
}

/// Whether `verify` finds that every generated case agrees. The plan's probes must pass.
fn passes_verify(plan: &Plan, files: &[Vec<u8>]) -> bool {
    let folder = Folder::with(&[]);
    plan.files.iter().zip(files).for_each(|(file, bytes)| folder.write(&file.path, bytes));
    folder.write("model.plan.json", plan.to_json().to_string());
    let ran = folder.run("verify model.plan.json --json");
    let report: Value = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{}", ran.err));
    assert_eq!(ran.code == Some(0), report["ok"] == true);
    report["agreeing"] == report["cases"]
}

fn passes_probe(plan: &Plan, files: &[Vec<u8>]) -> bool {
    match Player::load(gpu(), plan.clone(), files).unwrap().wake() {
        Err(Error::Probe { .. }) => false,
        other => other.map(|()| true).unwrap(),
    }
}

fn only(variant: usize, plan: &Plan) -> Plan {
    Plan { variants: vec![plan.variants[variant].clone()], ..plan.clone() }
}

#[test]
fn the_self_check_catches_a_fault_in_any_layer() {
    let read = |name| oneplan::read::read_file(&common::model(name)).unwrap();
    for graph in [sketch::graph(EVERY_KIND), read("base"), read("roberta"), read("gpt2")] {
        let model = layers(&graph);
        let faulty = faulty(&model);
        let missed =
            faulty.iter().enumerate().filter(|(_, (_, model))| passes_self_check(&graph, model));
        let missed = Vec::from_iter(missed.map(|(fault, (name, _))| (fault, name)));
        assert!(missed.is_empty(), "{}: {missed:?}", graph.files[0].path);
    }
}

#[test]
fn verify_and_the_probe_catch_a_fault_in_every_kind_of_layer() {
    let graph = sketch::graph(EVERY_KIND);
    let model = layers(&graph);
    let (sound, files) = emitted(&graph, &model);
    let last = sound.variants.len() - 1;
    assert!(passes_verify(&sound, &files));
    let mut kinds = BTreeSet::new();
    for (name, faulty) in faulty(&model).into_iter().filter(|(name, _)| kinds.insert(*name)) {
        let (plan, files) = emitted(&graph, &faulty);
        let mut plan = only(last, &plan);
        assert!(!passes_verify(&plan, &files), "verify misses a fault in {name}");
        plan.variants[0].probe = sound.variants[last].probe.clone();
        assert!(!passes_probe(&plan, &files), "the probe misses a fault in {name}");
    }
    assert_eq!(kinds.len(), 14, "{kinds:?}");
}

#[test]
fn a_driver_that_stops_a_loop_after_one_turn_is_caught_in_every_variant() {
    let graph = sketch::graph(EVERY_KIND);
    let model = layers(&graph);
    let short = Options { bounds: [("length".into(), 4)].into(), ..Options::default() };
    let weak_probe = oneplan::compile(&graph, &short).unwrap().plan.variants.remove(0).probe;
    let code = readable_wgsl(&schedule(&model, &Default::default()).unwrap()).unwrap();
    for (kernel, turn) in [("attention", "start += CHUNK"), ("mean", "position += SPLITS")] {
        let (mut plan, mut files) = emitted(&graph, &model);
        edit_wgsl(&mut plan, &mut files, |_| code.replace(turn, &format!("{turn} + 9999")));
        for variant in 0..plan.variants.len() {
            assert!(!passes_probe(&only(variant, &plan), &files), "{kernel} in variant {variant}");
        }
        plan.variants.iter_mut().for_each(|variant| variant.probe = weak_probe.clone());
        assert!(!passes_verify(&plan, &files), "{kernel}");
    }
}

#[test]
fn a_probe_samples_no_constant() {
    for name in ["base", "no-encoder", "twin-axes"] {
        let plan = oneplan::compile_file(common::model(name), &Options::default()).unwrap().plan;
        for probe in plan.variants.iter().map(|variant| &variant.probe) {
            assert!(probe.dims[0] > 1 && probe.samples.len() > 2, "{name}");
            assert!(
                probe.samples.iter().all(|&(_, value)| value != 0.0 && value.abs() < 1e3),
                "{name}"
            );
        }
    }
}

#[test]
fn a_probe_meets_both_outcomes_of_a_mask_that_is_compared_with_one() {
    let text = "ids = Input {n,9} \n mask = Input {n,9} \n x = Gather [9] ids
        real = Equal mask 1 \n y = Where real x 0.25";
    let plan = oneplan::compile(&sketch::graph(text), &Options::default()).unwrap().plan;
    let masks = plan.variants[0].probe.inputs(&plan).remove(1);
    assert_eq!(BTreeSet::from_iter(masks), [0, 1].into());
}

/// Each of these makes `hidden` true only for some inputs, and the layers below ignore it.
const RARE: [(&str, &str); 6] = [
    ("an id", "x = Cast ids to=1 \n hidden = Equal x 29173.0"),
    ("an id's neighbour", "x = Sub ids 29173 \n far = Abs x \n hidden = Equal far 1"),
    ("a second case", "n = Gather shape 0 \n hidden = Greater n 1"),
    ("padding on the left", "x = Slice ids {0} {1} {1} \n hidden = Equal x 0"),
    ("padding on the right", "x = Slice ids {-1} {9999} {1} \n hidden = Equal x 0"),
    (
        "a window",
        "length = Gather shape 1 \n places = Range 0 length 1 \n hidden = Greater places 1500",
    ),
];

#[test]
fn the_self_check_and_verify_reach_what_only_rare_inputs_show() {
    let options = Options { bounds: [("length".into(), 2000)].into(), ..Options::default() };
    for (about, lines) in RARE {
        let graph = sketch::graph(&format!(
            "ids = Input {{n,length}} \n shape = Shape ids \n plain = Gather [30000] ids
            {lines} \n y = Where hidden 9.0 plain"
        ));
        let mut simplified = graph.clone();
        let plain = graph.nodes.iter().find(|node| &*node.origin.name == "plain").unwrap();
        simplified.outputs[0].value = plain.outputs[0];
        simplified.prune();
        let model = oneplan::check(&simplified, &options).unwrap();
        assert!(!passes_self_check(&graph, &model), "the self-check misses {about}");
        let (plan, files) = emitted(&graph, &model);
        assert!(!passes_verify(&plan, &files), "verify misses {about}");
    }
}

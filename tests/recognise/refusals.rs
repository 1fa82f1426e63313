//! A refusal names its cause.

use oneplan::{Code, Error, Refusal};

use crate::{common, sketch};

const EMBEDDED: &str = "ids = Input {n,4} \n x = Gather [9,6] ids";

fn refusal(text: &str) -> Refusal {
    match crate::recognise(&sketch::graph(text)) {
        Err(Error::Refused(refusal)) => *refusal,
        other => panic!("not refused: {:?}\n{text}", other.map(|model| model.layers)),
    }
}

fn culprit(refusal: &Refusal) -> &str {
    &refusal.node.as_ref().unwrap().name
}

#[test]
fn a_number_that_could_overflow_is_no_layer_scale() {
    let scaled = |by| format!("{EMBEDDED} \n scaled = Mul x {by} \n y = Tanh scaled");
    assert!(crate::recognise(&sketch::graph(&scaled("-3.0"))).is_ok());
    assert_eq!(culprit(&refusal(&scaled("-3.4e38"))), "scaled");
}

#[test]
fn the_first_node_without_a_pattern_is_blamed_and_not_the_sound_ones_around_it() {
    let found = refusal(&format!(
        "{EMBEDDED} \n a = MatMul x [6,6] \n odd = Exp a \n b = MatMul x [6,6] \n both = Mul odd b
        c = MatMul both [6,6] \n later = Abs c \n y = MatMul later [6,2]"
    ));
    assert_eq!((culprit(&found), found.code), ("odd", Code::UnsupportedLayer));
    assert_eq!(found.closest_pattern, None);
    assert_eq!(found.difference, "no pattern accounts for Exp of the layer `linear`");
}

#[test]
fn a_known_gap_is_named() {
    let gaps = [
        (
            "RMS norms",
            "s = Mul x x \n m = ReduceMean s axes={2} \n e = Add m 0.001 \n r = Sqrt e
            y = Div x r \n out = MatMul y [6,2]",
        ),
        (
            "a bias on attention scores",
            "s = Einsum x x equation=bqd,bkd->bqk \n b = Add s [4,4] \n p = Softmax b axis=2
            y = MatMul p x",
        ),
        (
            "the cosine",
            "a = ReduceMean x axes={1} \n ax = Mul a x \n dot = ReduceSum ax {2}
            aa = Mul a a \n la = ReduceSum aa {2} \n xx = Mul x x \n lx = ReduceSum xx {2}
            both = Mul la lx \n root = Sqrt both \n least = Max root 0.001 \n y = Div dot least",
        ),
    ];
    for (feature, nodes) in gaps {
        let found = refusal(&format!("{EMBEDDED} \n {nodes}"));
        assert!(culprit(&found) == "y" && found.missing[0].starts_with(feature), "{found}");
    }
    assert_eq!(gaps.len(), oneplan::recognise::Library::built_in().unwrap().missing.len());
}

#[test]
fn a_constant_causal_mask_may_have_any_size_and_any_negative_number() {
    for (length, hidden) in [(4, -9999.0), (4, -2.5), (1025, -1e9), (1500, -9999.0)] {
        let graph = sketch::graph(&format!(
            "ids = Input {{1,{length}}} \n x = Gather [9,2] ids
            all = Expand {hidden:?} {{{length},{length}}} \n mask = Trilu all 1
            s = Einsum x x equation=bqd,bkd->bqk \n b = Add s mask \n p = Softmax b axis=2
            y = MatMul p x"
        ));
        let model = crate::recognise(&graph).unwrap_or_else(|error| panic!("{length}: {error}"));
        assert_eq!(crate::disagreement(&graph, &model, 1), None);
    }
}

#[test]
fn a_slice_from_the_end_is_taken_only_if_it_is_the_whole_axis() {
    let sliced = |axis: usize| {
        format!(
            "ids = Input {{n,slots}} \n x = Gather [9,6] ids \n shape = Shape ids
            size = Gather shape {{{axis}}} \n back = Neg size
            y = Slice x back {{9999999999}} {{1}}"
        )
    };
    sketch::accepted(&sliced(1));
    assert_eq!(refusal(&sliced(0)).code, Code::DynamicSize);
}

#[test]
fn the_compilers_own_bug_is_called_that() {
    let (graph, other) =
        (sketch::graph(EMBEDDED), sketch::graph(&format!("{EMBEDDED} \n y = Tanh x")));
    let model = crate::recognise(&other).unwrap();
    let schedule = oneplan::schedule::schedule(&model, &Default::default()).unwrap();
    let message = oneplan::self_check(&graph, &model, &schedule).unwrap_err().to_string();
    assert!(message.starts_with("oneplan has a bug") && message.contains("code: compiler-bug"));
}

/// The snapshot holds, for each file, all that its user is told.
#[test]
#[ignore = "needs the zoo"]
fn zoo_families_and_heads_compile_or_say_what_they_lack() {
    let mut verdicts = String::new();
    for folder in ["families/decoders", "families/encoders", "families/images", "heads"] {
        for path in common::models_in(&common::zoo(folder)) {
            let graph = oneplan::read::read_file(&path);
            let verdict = graph.and_then(|graph| oneplan::check(&graph, &Default::default()));
            let verdict = verdict.map_or_else(|error| error.to_string(), |_| "supported".into());
            verdicts += &format!("{}: {verdict}\n\n", path.file_stem().unwrap().display());
        }
    }
    insta::assert_snapshot!("zoo", verdicts);
}

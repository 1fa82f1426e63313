//! Dimensions, ranges and text, as recognition works them out.

use std::collections::BTreeMap;

use oneplan_layers::{Model, Role};

use crate::sketch::{accepted, graph, refusal};
use crate::{common, read_file, recognise};

fn dims(model: &Model) -> Vec<(&str, usize)> {
    model.dims.iter().map(|dim| (dim.name.as_str(), dim.max)).collect()
}

const POSITIONS: &str = "ids = Input {n,length}
    x = Gather [9,4] ids
    shape = Shape ids
    length = Gather shape 1
    places = Range 0 length 1
    table = Gather [6,4] places
    y = Add x table";

#[test]
fn the_batch_needs_no_bound_and_a_table_implies_one() {
    let model = accepted(POSITIONS);
    assert_eq!(dims(&model), [("n", 65536), ("length", 6)]);
    assert_eq!(model.inputs[0].range, [0, 8]);
}

#[test]
fn a_fixed_batch_can_be_stacked() {
    for (name, fixed) in [("base", 1), ("twin-axes", 4)] {
        let model = recognise(&read_file(&common::model(name))).unwrap();
        assert_eq!(dims(&model), [("batch", 65536 / fixed)]);
        assert!(model.inputs.iter().all(|input| input.shape[0].at(&[5]) == 5 * fixed));
    }
}

#[test]
fn a_given_bound_may_lower_the_implied_one_but_not_raise_it() {
    let with = |max| {
        oneplan::recognise::recognise(&graph(POSITIONS), &BTreeMap::from([("length".into(), max)]))
    };
    assert_eq!(with(4).unwrap().dims[1].max, 4);
    assert!(with(7).unwrap_err().to_string().contains("the model takes 1 to 6"));
}

#[test]
fn a_refusal_lists_every_unbound_axis() {
    let message = refusal("ids = Input {n,rows,columns} \n y = Gather [9,4] ids");
    assert!(message.contains("--dim rows=MAX --dim columns=MAX"), "{message}");
}

#[test]
fn an_axis_that_a_layer_looks_along_is_not_the_batch() {
    let message = refusal("ids = Input {n} \n x = Gather [9] ids \n y = Softmax x axis=0");
    assert!(message.contains("--dim n=MAX"), "{message}");
}

#[test]
fn axes_that_must_be_equal_become_one() {
    let model = accepted(
        "a = Input {n,2} \n b = Input {m,2} \n x = Gather [9,4] a \n z = Gather [9,4] b \n y = Add x z",
    );
    assert_eq!(dims(&model), [("n", 65536)]);
}

#[test]
fn a_reshape_that_contradicts_a_dynamic_axis_is_named() {
    let message =
        refusal("ids = Input {1,length} \n x = Gather [9,4] ids \n y = Reshape x {5,2,2}");
    assert!(
        message.contains("\"Reshape\"") && message.contains("contradicts a dynamic axis"),
        "{message}"
    );
}

#[test]
fn a_mask_that_is_used_as_a_number_may_only_be_0_or_1() {
    let text = "ids = Input {2,3} \n mask = Input {2,3} \n x = Gather [9] ids
        one = Cast mask to=1 \n off = Less one 0.5 \n y = Where off 0.25 x";
    assert_eq!(accepted(text).inputs[1].range, [0, 1]);
    assert_eq!(accepted(&text.replace("Cast mask", "Cast ids")).inputs[0].range, [0, 8]);
}

#[test]
fn text_roles_come_from_the_wiring() {
    use Role::{Context, ContextMask, Options, OptionsMask, Slots};
    let roles = |name| recognise(&read_file(&common::model(name))).unwrap().text;
    assert_eq!(roles("anonymous"), Some(vec![Context, Options, Slots]));
    assert_eq!(
        roles("explicit-masks"),
        Some(vec![Context, ContextMask, Options, OptionsMask, Slots])
    );
    assert_eq!(accepted(POSITIONS).text, None);
}

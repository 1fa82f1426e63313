//! Different spellings of the same mathematics become the same layers.

use oneplan_layers::{Attention, Hidden, Kind, Model};

use crate::sketch::{accepted, refusal};

fn patterns(model: &Model) -> Vec<&str> {
    model.layers.iter().map(|layer| layer.pattern.as_str()).collect()
}

/// Attention over `ids`, given nodes that make `masked` from `scores`.
fn attention(mask: &str) -> String {
    format!(
        "ids = Input {{batch,4}}
         x = Gather [9,4] ids
         scores = Einsum x x equation=bqd,bkd->bqk
         keys = Unsqueeze ids {{1}}
         {mask}
         shares = Softmax masked axis=-1
         y = MatMul shares x"
    )
}

fn hidden(model: &Model) -> Hidden {
    match &model.layers.last().unwrap().kind {
        Kind::Attention(Attention { mask: Some(mask), .. }) => mask.hidden,
        other => panic!("{other:?}"),
    }
}

#[test]
fn masks_agree_however_they_are_spelled() {
    let shifted = [
        "pad = Equal keys 0 \n bias = Where pad -100.0 0.0",
        "real = Greater keys 0 \n one = Cast real to=1 \n pad = Sub 1.0 one \n bias = Mul pad -100.0",
        "real = Cast keys to=9 \n one = Cast real to=1 \n pad = Sub one 1.0 \n bias = Div pad 0.01",
        "pad = LessOrEqual keys 0 \n one = Cast pad to=1 \n bias = Mul -100.0 one",
        "pad = Greater 1 keys \n bias = Where pad -100.0 0.0",
    ];
    for mask in shifted {
        let model = accepted(&attention(&format!("{mask} \n masked = Add bias scores")));
        assert_eq!(hidden(&model), Hidden::Shifted(-100.0), "{mask}");
    }
}

#[test]
fn a_mask_of_minus_infinity_must_leave_a_key() {
    let bare = "pad = Equal keys 0 \n masked = Where pad -inf scores";
    assert!(refusal(&attention(bare)).contains("the model then gives NaN"));
    let first_stays = "place = Range 0 4 1 \n later = Greater place 0 \n pad = Equal keys 0
        hide = And pad later \n masked = Where hide -inf scores";
    assert_eq!(hidden(&accepted(&attention(first_stays))), Hidden::Excluded);
}

#[test]
fn causal_masks_agree_however_they_are_spelled() {
    let places =
        "n = Shape ids \n length = Gather n 1 \n k = Range 0 length 1 \n q = Unsqueeze k {1}";
    let spellings = [
        "seen = LessOrEqual k q \n masked = Where seen scores -inf",
        "late = Less q k \n pad = Equal keys 0 \n hide = Or late pad \n masked = Where hide -9.0 scores",
        "s = Shape scores \n all = Expand -1e9 s \n bias = Trilu all 1 upper=1 \n masked = Add scores bias",
    ];
    for (mask, length) in itertools::iproduct!(spellings, ["4", "slots"]) {
        let text = attention(&format!("{places} \n {mask}"))
            .replace("batch,4", &format!("batch,{length}"));
        let model = accepted(&text);
        let Kind::Attention(attention) = &model.layers[1].kind else { panic!("{text}") };
        assert!(attention.mask.as_ref().unwrap().causal, "{text}");
    }
    for wrong in ["seen = LessOrEqual q k", "seen = Less k q", "seen = Greater k q"] {
        refusal(&attention(&format!("{places} \n {wrong} \n masked = Where seen scores -9.0")));
    }
}

#[test]
fn a_slice_of_a_fused_projection_is_a_projection() {
    let fused =
        "ids = Input {2,3} \n x = Gather [9,4] ids \n p = MatMul x [4,12] \n all = Add p [12]";
    let slices = [
        "y = Slice all {4} {8} {2}",
        "parts = Reshape all {2,3,3,4} \n y = Gather parts 1 axis=2",
        "heads = Reshape all {2,3,2,3,2} \n y = Gather heads -1 axis=3",
    ];
    for slice in slices {
        let model = accepted(&format!("{fused} \n {slice}"));
        assert_eq!((patterns(&model), model.layers[1].width), (vec!["embedding", "linear"], 4));
    }
}

#[test]
fn a_spelled_out_softmax_is_a_softmax() {
    let text = "ids = Input {2,3} \n x = Gather [9,3] ids \n top = ReduceMax x axes={2}
        low = Sub x top \n e = Exp low \n total = ReduceSum e {2} \n y = Div e total";
    assert_eq!(patterns(&accepted(text)), ["embedding", "class-softmax"]);
    refusal(&text.replace("axes={2}", "axes={1}"));
}

#[test]
fn a_reshape_that_crosses_axes_is_not_a_transpose() {
    let start = "ids = Input {2,3} \n x = Gather [9,2] ids \n t = Transpose x perm={0,2,1}";
    accepted(&format!("{start} \n back = Transpose t perm={{0,2,1}} \n y = Add x back"));
    let crossed = refusal(&format!("{start} \n back = Reshape t {{2,3,2}} \n y = Add x back"));
    assert!(crossed.contains("regroups elements across unrelated axes"), "{crossed}");
}

#[test]
fn a_long_chain_of_scalings_is_covered_without_deep_recursion() {
    let chain = (0..3000).map(|n| format!("x{} = Mul x{n} -1.0 \n", n + 1)).collect::<String>();
    accepted(&format!("ids = Input {{1,2}} \n x0 = Gather [9,2] ids \n {chain}"));
}

#[test]
fn too_many_layers_are_refused() {
    let chain = (0..5000).map(|n| format!("x{} = Relu x{n} \n", n + 1)).collect::<String>();
    let message = refusal(&format!("ids = Input {{1,2}} \n x0 = Gather [9,2] ids \n {chain}"));
    assert!(message.contains("more than 4096 layers"), "{message}");
}

#[test]
fn weights_that_are_not_finite_or_not_in_the_file_are_refused() {
    let start = "ids = Input {2,3} \n x = Gather [9,4] ids";
    let infinite = refusal(&format!("{start} \n w = Div [4,4] 0.0 \n y = MatMul x w"));
    assert!(infinite.contains("holds NaN or infinity"), "{infinite}");
    let huge = refusal(&format!("{start} \n w = Expand [4,1] {{4,8000000}} \n y = MatMul x w"));
    assert!(huge.contains("more elements than the file has bits"), "{huge}");
    let overflowing = "w = Expand [4,1] {1099511627776,2147483648,4,4} \n y = MatMul x w";
    assert!(refusal(&format!("{start} \n {overflowing}")).contains("operator \"Expand\""));
    let folded = "w = Expand [4,1] {4,900000000} \n s = ReduceSum w {1} \n y = MatMul x s";
    assert!(refusal(&format!("{start} \n {folded}")).contains("far larger than the model's file"));
}

//! The numbers and sizes at which WGSL and WebGPU are known to go wrong.

use oneplan::layers::{BATCH, Formula, Hidden, Kind, Mask};
use oneplan::scalar::Unary;
use oneplan::schedule::schedule;
use oneplan::size::Size;

use crate::build::{Builder, ENTRIES, present};

#[test]
fn activations_stay_finite_far_from_zero() {
    let mut b = Builder::new(0);
    let (ids, table) = (b.input(&[30.into()]), b.floats(&[ENTRIES, 8], 1000.0));
    let x = b.look_up(ids, table);
    for function in [Unary::Tanh, Unary::Erf, Unary::Sigmoid, Unary::Softplus] {
        b.activate(x, function);
    }
    b.like(x, Kind::Softmax { x, length: 8.into() });
    b.check(&[&[1]]);
}

#[test]
fn a_norm_is_accurate_when_its_row_lies_near_800() {
    let mut b = Builder::new(1);
    let (ids, table) = (b.input(&[30.into()]), b.floats(&[ENTRIES, 64], 4.0));
    let x = b.look_up(ids, table);
    let formula = Formula::Add(Formula::X.into(), Formula::Number(800.0).into());
    let x = b.like(x, Kind::Activation { x, formula });
    let x = b.norm(x);
    b.linear(x, 16);
    b.check(&[&[2]]);
}

#[test]
fn a_query_that_sees_no_key_gets_what_its_kind_of_mask_says() {
    let (mut b, length) = (Builder::new(2), Size::from(70));
    let [ids, mask] = [(); 2].map(|()| b.input(std::slice::from_ref(&length)));
    let x = b.embed(ids, 8);
    for hidden in [Hidden::Excluded, Hidden::Replaced(f32::MIN), Hidden::Shifted(f32::MIN)] {
        b.attend(
            [x; 3],
            [&length; 2],
            2,
            Some(Mask { visible: present(mask), causal: false, hidden }),
        );
    }
    let mut call = b.call(&[2]);
    // The second case sees only keys in its last chunk.
    call.inputs[mask][..70 + 66].fill(0);
    b.check_calls(&[call]);
}

#[test]
fn rows_and_heads_may_outgrow_workgroup_memory() {
    let (mut b, length) = (Builder::new(3), Size::from(3));
    let ids = b.input(std::slice::from_ref(&length));
    let x = b.embed(ids, 4301);
    let x = b.norm(x);
    let x = b.attend([x; 3], [&length; 2], 1, None);
    let x = b.norm(x);
    b.linear(x, 5);
    b.check(&[&[2]]);
}

#[test]
fn no_dispatch_or_buffer_exceeds_the_default_limits_at_any_batch_that_a_variant_holds() {
    let mut b = Builder::new(4);
    let length = b.dim(512);
    let ids = b.input(&[length]);
    let x = b.embed(ids, 512);
    b.block(x, ids, 8, true);
    for variant in b.compile().0.variants {
        assert!(variant.limits.is_empty() && variant.buffers.iter().all(|&size| size <= 128 << 20));
        for length in [1, 5, 512] {
            let dims = [variant.batch.at(&[1, length]), length];
            let mut counts = variant.dispatches.iter().flat_map(|dispatch| &dispatch.3);
            assert!(counts.all(|count| count.at(&dims) <= 65_535));
        }
    }
}

#[test]
fn a_case_too_large_for_the_defaults_asks_for_limits_and_one_too_large_for_any_is_refused() {
    let long = |length| {
        let mut b = Builder::new(5);
        let length = b.dim(length);
        let ids = b.input(&[length]);
        let x = b.embed(ids, 1024);
        b.output(x);
        b.model.dims[BATCH].max = 1;
        b
    };
    let (plan, _) = long(40_000).compile();
    assert_eq!(plan.variants.last().unwrap().limits["maxStorageBufferBindingSize"], 40_000 * 4096);
    let b = long(1 << 40);
    assert!(schedule(&b.model, &b.options).unwrap_err().to_string().contains("--dim"));
}

//! The numbers and sizes at which WGSL and WebGPU are known to go wrong.

use oneplan::schedule::schedule;
use oneplan_layers::size::Size;
use oneplan_layers::{BATCH, Formula, Function, Hidden, Kind, Mask};

use crate::build::{Builder, ENTRIES, X, present};

#[test]
fn activations_stay_finite_far_from_zero() {
    let mut b = Builder::new(0);
    let (ids, table) = (b.input(&[30.into()]), b.floats(&[ENTRIES, 8], 1000.0));
    let x = b.look_up(ids, table);
    for function in [Function::Tanh, Function::Erf, Function::Sigmoid, Function::Softplus] {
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
    let formula = Function::Add.of([X, Formula::Number(800.0)]);
    let x = b.map(formula, [x]);
    let x = b.norm(x);
    b.linear(x, 16);
    b.check(&[&[2]]);
}

#[test]
fn a_constant_row_is_normalised_to_zeros() {
    for width in [3, 42] {
        let mut b = Builder::new(6);
        let ids = b.input(&[9.into()]);
        let table = b.floats(&[ENTRIES, 1], 30.0).broadcast(&[ENTRIES, width]);
        let x = b.look_up(ids, table);
        let gain = b.floats(&[width], 1.0);
        let x = b.like(x, Kind::Norm { x, gain, shift: None, epsilon: 1e-12 });
        b.output(x);
        b.linear(x, 4);
        let call = b.call(&[2]);
        assert_eq!(b.answer(&call)[..18 * width], vec![0.0; 18 * width]);
        b.check_calls(&[call]);
    }
}

#[test]
fn a_tiny_result_of_an_activation_is_accurate_enough_to_be_scaled_up() {
    use Function::{Erf, Sigmoid, Softplus, Tanh};
    let mut b = Builder::new(7);
    let ids = b.input(&[30.into()]);
    let tiny = [(Tanh, 1e-6, 0.0), (Erf, 1e-6, 0.0), (Sigmoid, 2.0, -20.0), (Softplus, 2.0, -20.0)];
    let at_the_seam = [(Tanh, 0.5, 0.0), (Erf, 0.5, 0.0), (Softplus, 3.0, 0.0)];
    for (function, spread, centre) in tiny.into_iter().chain(at_the_seam) {
        let table = b.floats(&[ENTRIES, 4], spread);
        let x = b.look_up(ids, table);
        let shifted = Function::Add.of([X, Formula::Number(centre)]);
        let x = b.map(function.of([shifted]), [x]);
        b.like(x, Kind::UnitLength { x, floor: 1e-12 });
    }
    b.check(&[&[1]]);
}

#[test]
fn a_large_call_is_shared_out_among_submits() {
    let mut b = Builder::new(8);
    let length = b.dim(512);
    let ids = b.input(&[length]);
    let x = b.embed(ids, 384);
    (0..2).fold(x, |x, _| b.block(x, ids, 12, false));
    let (plan, _) = b.compile();
    assert!(plan.variants[0].submits.is_none());
    let submits = plan.variants.last().unwrap().submits.as_ref().unwrap();
    // Two blocks of 12 * 384^2 weights, and attention, on each of 8,192 tokens: 35 billion products.
    assert_eq!([[1, 512], [16, 512]].map(|dims| submits.at(&dims)), [1, 5]);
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
        assert!(
            variant.limits.iter().all(|(name, &least)| name.contains("Workgroup") && least <= 256)
        );
        assert!(variant.buffers.iter().all(|&size| size <= 128 << 20));
        for length in [1, 5, 512] {
            let dims = [variant.batch.at(&[1, length]), length];
            let mut counts = variant.dispatches.iter().flat_map(|dispatch| &dispatch.workgroups);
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

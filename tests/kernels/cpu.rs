//! The CPU player skips rows, reuses results and shares tasks out. None of that may show.

use oneplan_format::Call;
use oneplan_layers::size::Size;
use oneplan_layers::{Hidden, Kind, Mask};
use oneplan_runtime::Player;

use crate::build::{Builder, present};
use crate::common::flattened;
use crate::graphs::{random, scorer};

fn answer(player: &mut Player, call: &Call, threads: usize) -> Vec<f32> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    flattened(pool.install(|| player.run_blocking(call)).unwrap())
}

/// Plays calls that each differ from the last in one input, or in none. The evaluator computes
/// every row afresh on one thread, by the same sums, so the two must agree to the last bit.
fn check_changes(b: &mut Builder, dims: &[usize], threads: usize) {
    let (mut player, mut call) = (b.on_cpu(), b.call(dims));
    for turn in 0..8 {
        let (input, mut other) = (b.rng.usize(..=call.inputs.len()), b.call(dims));
        if let Some(elements) = other.inputs.get_mut(input) {
            let kept = if b.rng.bool() { elements.len() } else { b.rng.usize(..elements.len()) };
            elements[kept..].fill(0);
            call.inputs[input] = elements.clone();
        }
        assert!(answer(&mut player, &call, threads) == b.answer(&call), "turn {turn} at {dims:?}");
    }
}

#[test]
fn random_graphs_give_the_same_bits_on_any_threads_in_any_batch_after_any_call() {
    let seeds = std::env::var("ONEPLAN_GRAPHS").map_or(24, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let (mut b, longest) = random(seed);
        let (batch, threads) = (b.rng.usize(1..10), b.rng.usize(1..6));
        check_changes(&mut b, &[batch, longest], threads);
    }
}

#[test]
fn a_scorer_reuses_one_tower_only_while_it_holds() {
    for (batch, threads) in [(1, 1), (1, 3), (4, 2), (40, 3)] {
        let mut b = Builder::new(batch as u64);
        scorer(&mut b, 48, 2, 1, [30, 5, 9].map(Size::from));
        check_changes(&mut b, &[batch], threads);
    }
}

#[test]
fn a_kept_result_is_computed_again_when_more_of_its_rows_are_read() {
    let (mut b, length) = (Builder::new(0), Size::from(20));
    let [ids, mask] = [(); 2].map(|()| b.input(std::slice::from_ref(&length)));
    let x = b.embed(ids, 8);
    let x = b.linear(x, 8);
    let mean = Kind::Mean { x, length, counted: Some(present(mask)), floor: 1.0 };
    b.layer(mean, Size::dim(0), 8);
    let (mut player, mut call) = (b.on_cpu(), b.call(&[1]));
    for counted in [3, 2, 11, 20, 0, 1] {
        call.inputs[mask] = (0..20).map(|row| i32::from(row < counted)).collect();
        assert_eq!(answer(&mut player, &call, 1), b.answer(&call), "{counted} rows");
    }
}

#[test]
fn long_rows_in_many_tasks_agree_with_the_gpu_under_every_mask() {
    let (mut b, length) = (Builder::new(1), Size::from(330));
    let [ids, mask] = [(); 2].map(|()| b.input(std::slice::from_ref(&length)));
    let x = b.embed(ids, 40);
    for hidden in [Hidden::Excluded, Hidden::Replaced(-1e9), Hidden::Shifted(-2.0)] {
        for causal in [false, true] {
            b.attend(
                [x; 3],
                [&length; 2],
                2,
                Some(Mask { visible: present(mask), causal, hidden }),
            );
        }
    }
    let mut call = b.call(&[2]);
    // The first case is padded on the left, so its first causal queries see no key.
    call.inputs[mask][..37].fill(0);
    call.inputs[mask][330] = 1;
    b.check_calls(&[call]);
}

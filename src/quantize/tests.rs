//! Rounding, judged on products that are computed directly.

use fastrand::Rng;
use ndarray::{Array2, Axis, s};

use super::encoding::{Encoding, largest};
use super::feedback::{Feedback, Moments};
use super::round::pack;

const INT4: Encoding = Encoding::Int4 { block: 32 };

fn random(rng: &mut Rng, rows: usize, columns: usize) -> Array2<f32> {
    Array2::from_shape_simple_fn((rows, columns), || rng.f32() + rng.f32() - 1.0)
}

/// Rows that lie close to a few directions, as a trained model's activations do.
fn correlated(rng: &mut Rng, rows: usize, depth: usize) -> Array2<f32> {
    random(rng, rows, 8).dot(&random(rng, 8, depth)) + random(rng, rows, depth) * 0.1
}

fn feedback(inputs: &Array2<f32>, original: Option<&Array2<f32>>) -> Option<Feedback> {
    let mut moments = Moments::new(inputs.ncols());
    moments.add(inputs.view(), original.map(|original| original.view()));
    moments.feedback(0.001)
}

fn rounded(weights: &Array2<f32>, encoding: Encoding, feedback: Option<&Feedback>) -> Array2<f32> {
    pack(weights.view(), encoding, feedback).decoded(weights.view())
}

fn norm(matrix: Array2<f32>) -> f32 {
    matrix.pow2().sum().sqrt()
}

#[test]
fn every_weight_lands_near_itself_at_any_size_and_magnitude() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (depth, channels) = (rng.usize(1..100), rng.usize(1..70));
        let mut weights = random(&mut rng, depth, channels) * 10f32.powi(rng.i32(-20..20));
        weights.column_mut(0).fill(0.0);
        weights[[depth / 2, channels / 2]] *= 1e5;
        for (encoding, levels) in [(INT4, 8.0), (Encoding::Int8, 127.0)] {
            let errors = rounded(&weights, encoding, None) - &weights;
            for (errors, weights) in errors.columns().into_iter().zip(weights.columns()) {
                let blocks = |line: ndarray::ArrayView1<f32>| -> Vec<f32> {
                    line.axis_chunks_iter(Axis(0), encoding.block(depth)).map(largest).collect()
                };
                for (error, extreme) in blocks(errors).into_iter().zip(blocks(weights)) {
                    assert!(error <= 2.2 * extreme / levels, "seed {seed}, {encoding}");
                }
            }
        }
    }
}

#[test]
fn an_outlier_wastes_no_int8_codes() {
    let mut weights = random(&mut Rng::with_seed(4), 300, 40);
    weights[[7, 33]] = 100.0;
    let errors = rounded(&weights, Encoding::Int8, None) - &weights;
    // Rounding to steps of s leaves an RMS error of s / sqrt(12).
    let step = norm(errors.slice(s![.., 33..34]).to_owned()) * (12.0f32 / 300.0).sqrt();
    assert!(step < 1.2 * 101.0 / 254.0, "{step}");
}

#[test]
fn feedback_lowers_the_error_on_inputs_that_it_has_not_seen() {
    for (seed, encoding) in [(0, INT4), (1, Encoding::Int8), (2, Encoding::Int4 { block: 256 })] {
        let mut rng = Rng::with_seed(seed);
        let (mut weights, inputs) = (random(&mut rng, 150, 37), correlated(&mut rng, 2000, 150));
        weights.column_mut(5).fill(0.0);
        let (seen, unseen) =
            (inputs.slice(s![..1500, ..]).to_owned(), inputs.slice(s![1500.., ..]));
        let careful = rounded(&weights, encoding, feedback(&seen, None).as_ref());
        assert_eq!(largest(careful.column(5)), 0.0);
        let error = |rounded: Array2<f32>| norm(unseen.dot(&(rounded - &weights)));
        assert!(error(careful) < 0.3 * error(rounded(&weights, encoding, None)), "{encoding}");
    }
}

#[test]
fn feedback_makes_up_for_distorted_inputs() {
    let mut rng = Rng::with_seed(3);
    let (weights, original) = (random(&mut rng, 70, 9), random(&mut rng, 4000, 70));
    let inputs = &original + &original.dot(&random(&mut rng, 70, 70)) * 0.03;
    let error = |original_seen| {
        let rounded = rounded(&weights, Encoding::Int8, feedback(&inputs, original_seen).as_ref());
        norm(inputs.dot(&rounded) - original.dot(&weights))
    };
    assert!(error(Some(&original)) < 0.1 * error(None));
}

#[test]
fn inputs_that_say_nothing_give_no_feedback() {
    for value in [0.0, 1e30, f32::NAN] {
        assert!(feedback(&Array2::from_elem((4, 3), value), None).is_none());
    }
}

#[test]
fn f16_is_not_offered_outside_its_range() {
    let holds = [0.0, 1e-7, 0.5, 65504.0, 7e4, f32::INFINITY].map(|x| Encoding::F16.holds(x));
    assert_eq!(holds, [true, false, true, true, false, false]);
}

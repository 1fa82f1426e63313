//! The shared arithmetic, against plain loops and `f64`.

use fastrand::Rng;
use ndarray::{Array2, s};
use oneplan::graph::slice_range;
use oneplan::product::{Panels, matmul};
use oneplan::reference::Interpreter;
use oneplan_compute::numeric::{Arithmetic, RUN_TERMS, rows};
use oneplan_layers::tensor::{Dtype, Tensor};

use crate::common::{assert_close, sketch};

#[test]
fn products_agree_with_the_plain_loop_and_the_reproducible_one_exactly() {
    let mut random = Rng::with_seed(1);
    let small = std::iter::repeat_with(|| [0; 3].map(|_| random.usize(..40))).take(60);
    for [m, k, n] in small.chain([[70, 300, 410], [410, 300, 70]]).collect::<Vec<_>>() {
        let mut matrix = |shape| Array2::from_shape_simple_fn(shape, || random.f32() - 0.5);
        let (a, b) = (matrix((m, 2 * k)), matrix((n, k)));
        let (a, b) = (a.slice(s![..;-1, ..;2]), b.t());
        let element = |(i, j)| {
            let terms = Vec::from_iter((0..k).map(|l| a[(i, l)] * b[(l, j)]));
            terms.chunks(RUN_TERMS).map(|run| run.iter().sum::<f32>()).sum::<f32>()
        };
        let expected = Array2::from_shape_fn((m, n), element);
        assert_eq!(matmul(a, b, Arithmetic::Reproducible), expected);
        for fast in [matmul(a, b, Arithmetic::Fast), Panels::new(b).times(a)] {
            assert_close(fast.as_slice().unwrap(), expected.as_slice().unwrap());
        }
    }
}

#[test]
fn a_large_first_term_does_not_swallow_a_long_sum() {
    // Each small term is under half a unit in the last place of the first.
    let a = Array2::from_shape_fn((30, 3072), |(_, term)| if term == 0 { 3000.0 } else { 1e-4 });
    let b = Array2::ones((3072, 40));
    for arithmetic in [Arithmetic::Fast, Arithmetic::Reproducible] {
        let sums = matmul(a.view(), b.view(), arithmetic);
        assert!(sums.iter().all(|sum| (sum - 3000.3071).abs() < 0.02), "{arithmetic:?}");
    }
}

#[test]
fn the_functions_keep_their_stated_accuracy() {
    for x in (-86_000..88_700).map(|step| step as f32 / 1000.0) {
        assert!((f64::from(rows::exp(x)) / f64::from(x).exp() - 1.0).abs() < 3e-7, "exp({x})");
        let x = x / 16.0;
        assert!((f64::from(rows::erf(x)) - libm::erf(x.into())).abs() < 5e-7, "erf({x})");
        let is_near =
            |found: f32, exact: f64, error| (f64::from(found) - exact).abs() <= error * exact.abs();
        assert!(is_near(rows::tanh(x), f64::from(x).tanh(), 1e-6), "tanh({x})");
        assert!(is_near(rows::sigmoid(x), 1.0 / (1.0 + f64::from(-x).exp()), 5e-7), "sigmoid({x})");
    }
    let extremes = [f32::NEG_INFINITY, f32::MIN, -1000.0, 0.0, 1000.0, f32::INFINITY];
    assert_eq!(extremes.map(rows::exp), extremes.map(f32::exp));
    assert_eq!(extremes.map(rows::erf), extremes.map(libm::erff));
    assert_eq!(extremes.map(rows::tanh), extremes.map(f32::tanh));
    assert_eq!(extremes.map(rows::sigmoid), [0.0, 0.0, 0.0, 0.5, 1.0, 1.0]);
    assert!([rows::exp, rows::erf, rows::tanh, rows::sigmoid].iter().all(|f| f(f32::NAN).is_nan()));
}

#[test]
fn softmax_of_masked_rows_is_as_onnx_defines_it() {
    let softmax = |mut row: [f32; 2]| {
        rows::softmax(&mut row);
        row
    };
    assert_eq!(softmax([f32::MIN, f32::MIN]), [0.5, 0.5]);
    assert_eq!(softmax([f32::NEG_INFINITY, f32::MIN]), [0.0, 1.0]);
    assert!(softmax([f32::NEG_INFINITY; 2]).iter().all(|weight| weight.is_nan()));
}

#[test]
fn slices_clamp_at_the_ends_of_i64() {
    assert_eq!(slice_range(i64::MIN, i64::MAX, 2, 5), (0, 3));
    assert_eq!(slice_range(i64::MAX, i64::MIN, -2, 5), (4, 3));
    assert_eq!(slice_range(-1, i64::MIN, i64::MIN, 5), (4, 1));
    assert_eq!(slice_range(3, 1, 1, 5).1, 0);
}

#[test]
fn integers_survive_storing() {
    use Dtype::{Bool, I4, I8, I16, I32, I64, U2, U4, U8, U16, U32, U64};
    let mut random = Rng::with_seed(2);
    for dtype in [Bool, U2, I4, U4, I8, U8, I16, U16, I32, U32, I64, U64] {
        let tensor =
            Tensor::ints(&[3, 5], (0..15).map(|_| dtype.wrap(random.i64(..))).collect(), dtype);
        assert_eq!(tensor.to_stored().bytes.len(), (15 * dtype.bits()).div_ceil(8));
        assert_eq!(tensor.to_stored().decode(), tensor);
    }
}

#[test]
fn a_constant_row_is_its_own_mean_however_the_norm_is_spelled() {
    let rows = "ids = Input {1,50} \n one = Gather [50,1] ids \n wide = Expand one {1,50,42} \n x = Mul wide 30.0";
    let fused = "y = LayerNormalization x [42] epsilon=1e-12";
    let spelled = "mean = ReduceMean x axes={2} \n y = Sub x mean";
    for norm in [fused, spelled] {
        let interpreter = Interpreter::new(&sketch::graph(&format!("{rows} \n {norm}"))).unwrap();
        let outputs = interpreter.run(&[Tensor::ints(&[1, 50], (0..50).collect(), Dtype::I64)]);
        assert_eq!(outputs.unwrap(), [Tensor::floats(&[1, 50, 42], vec![0.0; 2100])], "{norm}");
    }
}

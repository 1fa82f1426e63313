use fastrand::Rng;
use itertools::Itertools;

use super::{Recipe, ViewAxis, Weight};
use crate::scalar::Binary;
use crate::tensor::{Dtype, Tensor};

fn ints(shape: &[usize], dtype: Dtype, values: impl IntoIterator<Item = i64>) -> Weight {
    let values = values.into_iter().take(shape.iter().product()).collect();
    Tensor::ints(shape, values, dtype).to_stored().into()
}

fn floats(shape: &[usize], values: impl IntoIterator<Item = f32>) -> Weight {
    let values = values.into_iter().take(shape.iter().product()).collect();
    Tensor::floats(shape, values).to_stored().into()
}

fn transposed(matrix: &Weight) -> Weight {
    matrix.view(0, &matrix.axes().into_iter().rev().collect_vec())
}

/// The definition of a view, with no cleverness.
fn naive(source: &[f32], offset: usize, axes: &[ViewAxis]) -> Vec<f32> {
    let Some((outer, inner)) = axes.split_first() else { return vec![source[offset]] };
    (0..outer.size).flat_map(|i| naive(source, offset + i * outer.stride, inner)).collect()
}

/// A reshape, then a slice, a broadcast and a transpose; or any walk that stays in bounds.
fn random_view(rng: &mut Rng, count: usize) -> (usize, Vec<ViewAxis>) {
    let (mut offset, mut axes, mut stride) = (0, Vec::new(), 1);
    if rng.u8(..4) == 0 {
        let mut room = count - 1;
        for size in (0..rng.usize(..4)).map(|_| rng.usize(2..7)).collect_vec() {
            axes.push(ViewAxis { size, stride: rng.usize(..=room / (size - 1)) });
            room -= (size - 1) * axes[axes.len() - 1].stride;
        }
        return (rng.usize(..=room), axes);
    }
    while stride < count {
        let left = count / stride;
        let size =
            rng.choice((2..=left).filter(|&d| left.is_multiple_of(d)).collect_vec()).unwrap();
        let (start, hop) =
            if rng.u8(..4) == 0 { (rng.usize(..size), rng.usize(1..3)) } else { (0, 1) };
        offset += start * stride;
        axes.insert(0, ViewAxis { size: (size - start).div_ceil(hop), stride: stride * hop });
        stride *= size;
    }
    axes.extend(rng.bool().then(|| ViewAxis { size: rng.usize(1..4), stride: 0 }));
    if rng.bool() {
        rng.shuffle(&mut axes);
    }
    (offset, axes)
}

#[test]
fn views_of_views_equal_the_naive_walk() {
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let count = rng.choice([1, 24, 60, 96, 210, 720]).unwrap();
        let dtype = rng.choice([Dtype::F32, Dtype::I16, Dtype::I4, Dtype::U2]).unwrap();
        let values = (0..count).map(|_| dtype.wrap(rng.i64(-9999..9999))).collect_vec();
        let mut expected = values.iter().map(|&value| value as f32).collect_vec();
        let mut weight = match dtype {
            Dtype::F32 => floats(&[count], expected.clone()),
            _ => ints(&[count], dtype, values),
        };
        for _ in 0..4 {
            let (offset, axes) = random_view(&mut rng, expected.len());
            (weight, expected) = (weight.view(offset, &axes), naive(&expected, offset, &axes));
            if rng.u8(..4) == 0 {
                weight = weight.cast(Dtype::F32).combined(Binary::Add, &floats(&[], [1.0]));
                expected.iter_mut().for_each(|value| *value += 1.0);
            }
            assert_eq!(weight.floats(), expected, "seed {seed}");
            let start = rng.usize(..=expected.len());
            let run = start..rng.usize(start..=expected.len());
            assert_eq!(weight.floats_in(run.clone()), expected[run], "seed {seed}");
        }
    }
}

#[test]
fn gathers_and_choices_follow_their_operands() {
    let (table, indices) = (floats(&[3], [0.5, -1.5, 4.0]), ints(&[4], Dtype::U2, [2, 0, 0, 1]));
    let gathered = Weight::new(vec![4], Dtype::F32, Recipe::Gather { table, indices });
    assert_eq!(gathered.floats(), [4.0, 0.5, 0.5, -1.5]);
    assert_eq!(
        gathered.cast(Dtype::I8).evaluate(),
        Tensor::ints(&[4], vec![4, 0, 0, -1], Dtype::I8)
    );
    assert_eq!(gathered.cast(Dtype::Bool).floats(), [1.0; 4]);

    let flags = ints(&[4], Dtype::Bool, [1, 0, 1, 0]);
    let choice = Recipe::Where(flags, gathered, floats(&[], [9.0]).broadcast(&[4]));
    let chosen = Weight::new(vec![4], Dtype::F32, choice);
    assert_eq!(chosen.floats(), [4.0, 9.0, 0.5, 9.0]);
    assert_eq!(chosen.stored().len(), 4);
}

/// One value for each `block` columns of each row, spread over the columns.
fn blocked([rows, columns]: [usize; 2], block: usize, value: impl Fn(usize) -> f32) -> Weight {
    let blocks = columns.div_ceil(block);
    let padded = floats(&[rows, blocks, 1], (0..).map(value)).broadcast(&[rows, blocks, block]);
    padded.view(
        0,
        &[ViewAxis { size: rows, stride: blocks * block }, ViewAxis { size: columns, stride: 1 }],
    )
}

#[test]
fn packed_matrices_are_read_as_codes_and_blocks() {
    let shape = [6, 37];
    for (block, dtype) in [4, 16, 37].into_iter().cartesian_product([Dtype::I8, Dtype::U4]) {
        let plain = ints(&shape, dtype, (0..16).cycle())
            .cast(Dtype::F32)
            .combined(Binary::Sub, &blocked(shape, block, |i| (i % 3) as f32))
            .combined(Binary::Mul, &blocked(shape, block, |i| 0.5 + i as f32))
            .combined(Binary::Div, &floats(&[], [4.0]));
        for (weight, block) in [(transposed(&plain), [block, 1]), (plain, [1, block])] {
            let read = weight.quantized().unwrap();
            assert_eq!(read.block, block);
            assert_eq!(read.range, if dtype == Dtype::I8 { [-128, 127] } else { [0, 15] });
            let (scale, zero) = (read.scale.floats(), read.zero.unwrap().floats());
            let value = |(i, code): (usize, f32)| {
                let (k, n) = (i / weight.shape[1], i % weight.shape[1]);
                let at = k / block[0] * read.scale.shape[1] + n / block[1];
                (code - zero[at]) * scale[at]
            };
            let values = read.codes.floats().into_iter().enumerate().map(value);
            assert_eq!(values.collect_vec(), weight.floats());
        }
    }
}

#[test]
fn computed_codes_are_judged_by_their_values() {
    let wide = ints(&[2, 200], Dtype::I32, 0..);
    let scaled = |codes: &Weight| codes.cast(Dtype::F32).combined(Binary::Mul, &floats(&[], [2.0]));
    let constant = |value| ints(&[], Dtype::I32, [value]);
    let trits = wide.combined(Binary::Mod, &constant(3)).combined(Binary::Sub, &constant(1));
    let read = scaled(&trits).quantized().unwrap();
    assert_eq!((read.range, read.block, read.scale.floats()), ([-1, 1], [2, 200], vec![2.0]));

    assert!(scaled(&wide).quantized().is_none());
    assert!(scaled(&floats(&[2, 2], [1.0; 4])).quantized().is_none());
    assert!(scaled(&trits).combined(Binary::Sub, &floats(&[], [1.0])).quantized().is_none());
}

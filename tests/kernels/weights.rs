//! Weights in every storage, from recipe to kernel.

use oneplan::schedule::Precision;
use oneplan_layers::scalar::{Binary, Unary};
use oneplan_layers::tensor::{Dtype, Stored, Tensor};
use oneplan_layers::weight::{Recipe, ViewAxis, Weight};
use oneplan_layers::{Hidden, Kind, Mask};

use crate::build::{Builder, ENTRIES, present};
use crate::common::edit_wgsl;

fn integers(b: &mut Builder, shape: &[usize], dtype: Dtype) -> Weight {
    let values = (0..shape.iter().product()).map(|_| dtype.wrap(b.rng.i64(0..256))).collect();
    b.place(Tensor::ints(shape, values, dtype).to_stored())
}

fn halves(b: &mut Builder, shape: &[usize]) -> Weight {
    halves_within(b, shape, 0.5)
}

fn halves_within(b: &mut Builder, shape: &[usize], spread: f32) -> Weight {
    let draw = |_| half::f16::from_f32((2.0 * b.rng.f32() - 1.0) * spread);
    let values = (0..shape.iter().product()).map(draw);
    let bytes = values.flat_map(half::f16::to_le_bytes).collect();
    let stored =
        Stored { name: "".into(), dtype: Dtype::F16, shape: shape.to_vec(), bytes, place: None };
    b.place(stored).cast(Dtype::F32)
}

fn transposed(matrix: &Weight) -> Weight {
    matrix.view(0, &[matrix.axes()[1], matrix.axes()[0]])
}

fn scalar(value: i64, dtype: Dtype) -> Weight {
    Weight::from(Tensor::ints(&[], vec![value], Dtype::I64).to_stored()).cast(dtype)
}

/// Repeats each element of `blocks` over its block of a matrix.
fn expanded(blocks: &Weight, block: [usize; 2], shape: [usize; 2]) -> Weight {
    let [down, across] = blocks.axes()[..] else { panic!("not a matrix") };
    let [high, wide] = block.map(|size| ViewAxis { size, stride: 0 });
    let pitch = across.size * block[1];
    let crop = [ViewAxis { size: shape[0], stride: pitch }, ViewAxis { size: shape[1], stride: 1 }];
    blocks.view(0, &[down, high, across, wide]).view(0, &crop)
}

fn quantized(b: &mut Builder, shape: [usize; 2], dtype: Dtype, block: [usize; 2]) -> Weight {
    let blocks = [0, 1].map(|axis| shape[axis].div_ceil(block[axis]));
    let codes = transposed(&integers(b, &[shape[1], shape[0]], dtype)).cast(Dtype::F32);
    let zero = expanded(&integers(b, &blocks, dtype).cast(Dtype::F32), block, shape);
    let scale = expanded(&b.floats(&blocks, 0.5 / (1 << dtype.bits()) as f32), block, shape);
    codes.combined(Binary::Sub, &zero).combined(Binary::Mul, &scale)
}

/// Uses matrices from `make` as a table, side by side, after attention and one after another.
fn check_everywhere(
    b: &mut Builder,
    width: usize,
    make: impl Fn(&mut Builder, [usize; 2]) -> Weight,
) -> u32 {
    let ids = b.input(&[5.into()]);
    let table = make(b, [ENTRIES, width]);
    let x = b.look_up(ids, table);
    let multiply = |b: &mut Builder, x, columns| {
        let matrix = make(b, [b.width(x), columns]);
        b.multiply(x, matrix)
    };
    let projections = [(); 3].map(|()| multiply(b, x, width));
    let mask = Mask { visible: present(ids), causal: false, hidden: Hidden::Excluded };
    let x = b.attend(projections, [&5.into(), &5.into()], 2, Some(mask));
    [width, 70, width].into_iter().fold(x, |x, columns| multiply(b, x, columns));
    b.check(&[&[2]]).load.buffers.iter().sum()
}

#[test]
fn quantized_weights_stay_packed_whatever_their_blocks() {
    let floats = check_everywhere(&mut Builder::new(0), 64, |b, shape| b.floats(&shape, 0.2));
    let formats = [
        (64, Dtype::I8, [999, 999], 0.3),
        (64, Dtype::U8, [999, 1], 0.35),
        (64, Dtype::U4, [32, 1], 0.25),
        (42, Dtype::I4, [1, 999], 0.25),
        (42, Dtype::I8, [1, 16], 0.5),
        (42, Dtype::U4, [10, 3], 0.4),
    ];
    for (width, dtype, block, share) in formats {
        println!("{dtype:?} in blocks of {block:?}");
        let make = |b: &mut _, shape| quantized(b, shape, dtype, block);
        let bytes = check_everywhere(&mut Builder::new(1), width, make);
        assert!(bytes as f32 <= share * floats as f32, "{bytes} bytes against {floats}");
    }
}

#[test]
fn floats_take_half_the_room_if_they_are_stored_so_or_that_is_asked_for() {
    let floats = |b: &mut Builder, shape: [usize; 2]| b.floats(&shape, 0.2);
    let whole = check_everywhere(&mut Builder::new(0), 42, floats);
    let stored = check_everywhere(&mut Builder::new(0), 42, |b, shape| halves(b, &shape));
    let mut b = Builder::new(0);
    b.options.precision = Precision::F16;
    assert_eq!(check_everywhere(&mut b, 42, floats), stored);
    assert!(stored < whole * 6 / 10);
}

#[test]
fn every_finite_half_widens_exactly_on_the_cpu() {
    let mut b = Builder::new(0);
    let finite = (0..=u16::MAX).filter(|&bits| half::f16::from_bits(bits).is_finite());
    let (shape, bytes) =
        (vec![1, finite.clone().count()], finite.clone().flat_map(u16::to_le_bytes));
    let stored =
        Stored { name: "".into(), dtype: Dtype::F16, shape, bytes: bytes.collect(), place: None };
    let (ids, matrix) = (b.input(&[1.into()]), b.place(stored).cast(Dtype::F32));
    let x = b.look_up(ids, scalar(1, Dtype::F32).broadcast(&[ENTRIES, 1]));
    let width = matrix.shape[1];
    b.layer(Kind::Linear { x, matrix, bias: None }, b.rows(x), width);
    let (mut player, call) = (b.on_cpu(), b.call(&[1]));
    let expected = Vec::from_iter(finite.map(|bits| half::f16::from_bits(bits).to_f32()));
    assert!(player.run_blocking(&call).unwrap()[0].data == expected);
}

#[test]
fn subnormal_halves_survive_a_device_that_flushes_them() {
    const FLUSHING: &str = "
        fn flushed(v: vec2f) -> vec2f { return select(v, vec2f(), abs(v) < vec2f(1. / 16384)); }
        fn unpack_flushing(bits: u32) -> vec2f { return flushed(unpack2x16float(bits)); }
        fn pack_flushing(v: vec2f) -> u32 { return pack2x16float(flushed(v)); }";
    let mut b = Builder::new(2);
    let (ids, table) = (b.input(&[30.into()]), halves_within(&mut b, &[ENTRIES, 8], 1e-4));
    let x = b.look_up(ids, table);
    b.like(x, Kind::UnitLength { x, floor: 1e-12 });
    let (mut plan, mut files) = b.compile();
    edit_wgsl(&mut plan, &mut files, |code| {
        code.replace("pack2x16float", "pack_flushing") + FLUSHING
    });
    let call = b.call(&[2]);
    b.check_plan(&plan, &files, &[call]);
}

#[test]
fn codes_at_their_zero_point_are_exactly_zero() {
    let mut b = Builder::new(3);
    let (ids, shape) = (b.input(&[30.into()]), [ENTRIES, 8]);
    let codes = b.place(Tensor::ints(&shape, vec![77; ENTRIES * 8], Dtype::U8).to_stored());
    let centred = codes.cast(Dtype::F32).combined(Binary::Sub, &scalar(77, Dtype::F32));
    let table = centred.combined(Binary::Mul, &b.floats(&[8], 0.1));
    assert!(table.quantized().is_some());
    let x = b.look_up(ids, table);
    b.like(x, Kind::UnitLength { x, floor: 1e-12 });
    b.check(&[&[2]]);
}

#[test]
fn a_matrix_beyond_the_range_of_f16_is_not_narrowed() {
    let mut b = Builder::new(0);
    b.options.precision = Precision::F16;
    let (ids, table) = (b.input(&[9.into()]), b.floats(&[ENTRIES, 8], 1e6));
    b.look_up(ids, table);
    b.check(&[&[2]]);
}

#[test]
fn every_operator_of_a_recipe_gives_on_the_gpu_what_it_gives_on_the_cpu() {
    use Binary::*;
    let mut b = Builder::new(4);
    let (ids, shape) = (b.input(&[40.into()]), vec![ENTRIES, 6]);
    let new = |dtype, recipe| Weight::new(shape.clone(), dtype, recipe);
    let [x, y] = [(); 2].map(|()| integers(&mut b, &shape, Dtype::I8));
    let small = integers(&mut b, &shape, Dtype::U2);
    let unsigned = integers(&mut b, &shape, Dtype::U8);
    let (float, three) = (x.cast(Dtype::F32), scalar(3, Dtype::F32));
    let flag = new(Dtype::Bool, Recipe::Binary(Less, x.clone(), y.clone()));

    let on_integers = [Add, Mul, Div, Mod, Remainder, Min, BitwiseAnd, BitwiseXor];
    let mut tables = on_integers.map(|op| x.combined(op, &y)).to_vec();
    tables.extend([ShiftLeft, ShiftRight].map(|op| unsigned.combined(op, &small.cast(Dtype::U8))));
    tables.extend([Mod, Remainder, Pow, Max].map(|op| float.combined(op, &three)));
    let thirds = float.combined(Div, &three);
    tables.extend(
        [Unary::Floor, Unary::Round, Unary::Tanh]
            .map(|op| new(Dtype::F32, Recipe::Unary(op, thirds.clone()))),
    );
    tables.push(new(Dtype::I8, Recipe::Where(flag, x.clone(), y)));
    tables.push(new(Dtype::F32, Recipe::Gather { table: b.floats(&[4], 1.0), indices: small }));
    let (wide, large) = (x.cast(Dtype::I64), scalar(1 << 40, Dtype::I64));
    tables.push(wide.combined(Mul, &large).combined(Mod, &scalar(1001, Dtype::I64)));
    for table in tables {
        b.look_up(ids, table.cast(Dtype::F32));
    }
    b.check(&[&[1]]);
}

#[test]
fn a_table_larger_than_one_binding_works_within_the_default_limits() {
    const WIDTH: usize = 1000;
    const LAST: i32 = 34_000;
    let mut b = Builder::new(5);
    let (ids, table) = (b.input(&[4.into()]), b.floats(&[LAST as usize + 1, WIDTH], 1.0));
    b.model.dims[0].max = 1;
    b.model.inputs[ids].range[1] = LAST;
    b.look_up(ids, table);
    let mut call = b.call(&[1]);
    let straddling = (128 << 20) / (4 * WIDTH as i32);
    call.inputs[ids] = vec![0, straddling, straddling + 1, LAST];
    let plan = b.check_calls(&[call]);
    assert_eq!(plan.load.buffers.len(), 2);
    assert!(plan.load.buffers.iter().chain(&plan.load.staging).all(|&size| size <= 128 << 20));
}

//! Whole models: the two families, and random graphs of every kind of layer.

use oneplan::emit::readable_wgsl;
use oneplan::schedule::schedule;
use oneplan_format::Plan;
use oneplan_layers::size::Size;
use oneplan_layers::{
    BATCH, Condition, Formula, Function, Hidden, Ids, Kind, LayerId, MapWeight, Mask, Role, Test,
};

use crate::build::{Builder, X, present, unless};
use crate::common::{TOLERANCE, edit_wgsl, flattened, players};

/// An option scorer, with a context of `lengths[0]` and `lengths[1]` options of `lengths[2]`.
pub fn scorer(b: &mut Builder, width: usize, heads: usize, depth: usize, lengths: [Size; 3]) {
    let [length, slots, letters] = &lengths;
    let inputs = [&lengths[..1], &lengths[1..], &lengths[1..2]].map(|axes| b.input(axes));
    b.model.text = Some(vec![Role::Context, Role::Options, Role::Slots]);
    let table = b.floats(&[256, width], 1.0);
    let [context, options] = [(0, length, depth), (1, letters, 1)].map(|(input, period, depth)| {
        let x = b.look_up(inputs[input], table.clone());
        let x = b.with(
            x,
            Function::Add,
            MapWeight::Table { table: table.clone(), period: period.clone() },
        );
        (0..depth).fold(x, |x, _| b.block(x, inputs[input], heads, true))
    });
    let mean =
        Kind::Mean { x: options, length: letters.clone(), counted: Some(present(1)), floor: 1.0 };
    let options = b.layer(mean, &Size::dim(BATCH) * slots, width);
    let [context, options] = [context, options].map(|x| b.norm(x));
    let projections = [options, context, context].map(|x| b.linear(x, width));
    let mask = Mask { visible: present(0), causal: false, hidden: Hidden::Replaced(f32::MIN) };
    let read = b.attend(projections, [slots, length], 1, Some(mask));
    let x = b.layer(Kind::Dot { a: projections[0], b: read, scale: 0.1 }, b.rows(read), 1);
    b.fill(x, present(2), f32::MIN);
}

#[test]
fn a_scorer_takes_three_dispatches_a_block_and_shares_them_between_its_towers() {
    let mut b = Builder::new(1);
    scorer(&mut b, 32, 2, 3, [12, 3, 5].map(Size::from));
    let plan = b.check(&[&[1], &[3], &[20]]);
    assert!(plan.variants[0].dispatches.len() <= 3 * 3 + 4);
}

#[test]
fn repeated_options_are_reused_and_changed_ones_are_not() {
    let mut b = Builder::new(2);
    let lengths = [b.dim(20), b.dim(5), b.dim(70)];
    scorer(&mut b, 16, 2, 2, lengths);
    let mut calls = vec![b.call(&[2, 9, 3, 6])];
    for changed in [0, 1, 2, 0, 0, 1] {
        let mut call = calls.last().unwrap().clone();
        call.inputs[changed] = b.call(&[2, 9, 3, 6]).inputs.remove(changed);
        calls.push(call);
    }
    calls.push(b.call(&[1, 20, 5, 70]));
    let plan = b.check_calls(&calls);
    assert!(
        plan.variants.iter().all(|v| v.dispatches.iter().any(|dispatch| dispatch.when == Some(2)))
    );
}

#[test]
fn skipping_tiles_of_padding_changes_no_answer() {
    let mut b = Builder::new(4);
    scorer(&mut b, 16, 2, 1, [6, 5, 150].map(Size::from));
    let mut calls = [(); 3].map(|()| b.call(&[2]));
    for call in &mut calls[1..] {
        for option in call.inputs[1].chunks_mut(150) {
            let (start, length) = (b.rng.usize(..150), b.rng.usize(..3));
            (0..150)
                .filter(|at| !(start..start + length).contains(at))
                .for_each(|at| option[at] = 0);
        }
    }
    b.check_calls(&calls);

    // If a kernel that skips a tile also spoils the memory that all kernels share, just the calls
    // with padding go wrong.
    let (mut plan, mut files) = b.compile();
    plan.variants.drain(..plan.variants.len() - 1);
    plan.variants[0].probe.samples = vec![(0, 0.0)];
    plan.tolerance = f32::MAX;
    let skip = "if row + 1 == min(first + ROWS, end) {";
    let spoil = format!("{skip} for (var n = 0u; n < 99999; n++) {{ scratch[n] = vec4f(9); }}");
    let code = readable_wgsl(&schedule(&b.model, &b.options).unwrap()).unwrap();
    assert!(code.contains(skip));
    edit_wgsl(&mut plan, &mut files, |_| code.replace(skip, &spoil));
    let mut player = players(&plan, &files).remove(0);
    let mut is_right = |call| {
        let found = flattened(player.run_blocking(call).unwrap());
        b.answer(call).into_iter().zip(found).all(|(a, b)| Plan::error(a, b) <= TOLERANCE)
    };
    assert_eq!([is_right(&calls[0]), is_right(&calls[1])], [true, false]);
}

#[test]
fn an_encoder_serves_every_length_in_memory_that_is_linear_in_it() {
    let scratch = |longest: usize| {
        let mut b = Builder::new(3);
        b.model.dims[BATCH].max = 1;
        let length = b.dim(longest);
        let ids = b.input(std::slice::from_ref(&length));
        let x = b.embed(ids, 24);
        let x = b.norm(x);
        (0..2).fold(x, |x, _| b.block(x, ids, 2, false));
        b.check(&[&[1, 1], &[1, 65], &[1, 300]]).variants.last().unwrap().buffers[2]
    };
    assert!(scratch(4096) <= 2 * scratch(2048));
}

#[test]
fn a_model_compiles_to_the_same_bytes_every_time() {
    let [first, second] = [(); 2].map(|()| random(7).0.compile());
    assert!(first == second);
}

#[test]
fn random_graphs_agree_with_the_evaluator() {
    let seeds = std::env::var("ONEPLAN_GRAPHS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let (mut b, longest) = random(seed);
        let length = b.rng.usize(1..=longest);
        b.check(&[&[1, longest], &[2, length], &[5, 1]]);
    }
}

const WIDTHS: [usize; 10] = [1, 3, 8, 16, 19, 24, 42, 64, 100, 288];

/// A graph over an input of one dynamic length and a shared one of a fixed length.
pub fn random(seed: u64) -> (Builder, usize) {
    let mut b = Builder::new(seed);
    let longest = [1, 7, 33, 70][b.rng.usize(..4)];
    let (length, fixed) = (b.dim(longest), Size::from(b.rng.usize(1..10)));
    let (ids, shared) =
        (b.input(std::slice::from_ref(&length)), b.shared_input(std::slice::from_ref(&fixed)));
    let width = WIDTHS[b.rng.usize(..WIDTHS.len())];
    let mut graph = Graph { tokens: vec![b.embed(ids, width)], length, shared: (shared, fixed), b };
    for _ in 0..graph.b.rng.usize(3..12) {
        let back = graph.b.rng.usize(..6).saturating_sub(3).min(graph.tokens.len() - 1);
        let next = graph.grow(graph.tokens[graph.tokens.len() - 1 - back]);
        graph.tokens.push(next);
        match graph.b.rng.u8(..12) {
            0 => graph.b.output(next),
            1 | 2 => graph.pool(next),
            _ => {}
        }
    }
    (graph.b, longest)
}

/// A smooth formula of two operands, in which roots and divisors keep away from 0.
fn random_formula(rng: &mut fastrand::Rng, depth: usize) -> Formula {
    use Function::*;
    let (choice, number) = (if depth == 0 { 0 } else { rng.u8(..8) }, rng.f32());
    let mut part = || random_formula(rng, depth - 1);
    let positive = |x| Add.of([Softplus.of([x]), Formula::Number(0.5)]);
    match choice {
        0 => Formula::Operand(usize::from(number < 0.5)),
        1 => Add.of([part(), Formula::Number(number)]),
        2 => Mul.of([part(), Tanh.of([part()])]),
        3 => Max.of([part(), part()]),
        4 => Sqrt.of([positive(part())]),
        5 => Reciprocal.of([positive(part())]),
        6 => Where.of([IsNaN.of([part()]), part(), part()]),
        _ => Relu.of([part()]),
    }
}

struct Graph {
    b: Builder,
    /// The layers with a row for each token.
    tokens: Vec<LayerId>,
    length: Size,
    shared: (usize, Size),
}

impl Graph {
    fn width(&mut self) -> usize {
        WIDTHS[self.b.rng.usize(..WIDTHS.len())]
    }

    fn condition(&mut self) -> Condition {
        let starts = Test::Starts { period: self.length.clone() };
        match self.b.rng.u8(..3) {
            0 => present(0),
            1 => unless(Test::Below { input: 0, value: 7 }),
            _ => Condition::If {
                test: starts,
                then: Condition::Always(true).into(),
                otherwise: present(0).into(),
            },
        }
    }

    fn grow(&mut self, x: LayerId) -> LayerId {
        let (own, width, kept, length) =
            (self.b.width(x), self.width(), self.condition(), self.length.clone());
        let b = &mut self.b;
        let peers: Vec<_> = self.tokens.iter().copied().filter(|&y| b.width(y) == own).collect();
        let peer = peers[b.rng.usize(..peers.len())];
        let table = b.floats(&[75, own], 1.0);
        match b.rng.u8(..18) {
            0 => b.add(peer, x),
            1 => b.norm(x),
            2 => b.linear(x, width),
            3 => {
                let hidden = b.linear(x, width * 3);
                let hidden = b.map(Function::Mul.of([X, Function::Erf.of([X])]), [hidden]);
                let branch = b.linear(hidden, own);
                b.add(branch, peer)
            }
            4 => b.activate(x, [Function::Sigmoid, Function::Tanh, Function::Softplus][width % 3]),
            5 => b.with(x, Function::Add, MapWeight::Table { table, period: length }),
            6 => b.fill(x, kept, -2.5),
            7 => b.like(x, Kind::UnitLength { x, floor: 0.5 }),
            8 => b.layer(Kind::Dot { a: x, b: peer, scale: 1.0 / own as f32 }, b.rows(x), 1),
            9 => b.like(
                x,
                Kind::Softmax { x, length: if width % 2 == 0 { own.into() } else { length } },
            ),
            10 => {
                let ids = Ids::Count { counted: kept, length, offset: 1 };
                let positions = b.like(x, Kind::Embed { ids, table });
                b.add(x, positions)
            }
            11 => {
                let (heads, is_pre_norm) =
                    ([1, 2, 3].into_iter().rfind(|heads| own % heads == 0), b.rng.bool());
                b.block(x, 0, heads.unwrap(), is_pre_norm)
            }
            12 => {
                let [gate, up] = [(); 2].map(|()| b.linear(x, width));
                let gate = b.activate(gate, Function::Sigmoid);
                let hidden = b.map(Function::Mul.of([X, Formula::Operand(1)]), [gate, up]);
                let (branch, gain) = (b.linear(hidden, own), b.floats(&[own], 1.0));
                let scaled = b.with(branch, Function::Mul, MapWeight::Vector(gain));
                b.add(peer, scaled)
            }
            13 | 14 => {
                let formula = random_formula(&mut b.rng, 3);
                b.map(Function::Add.of([formula, Formula::Operand(1)]), [x, peer])
            }
            _ => self.attention(x, kept),
        }
    }

    fn attention(&mut self, x: LayerId, visible: Condition) -> LayerId {
        let (heads, sizes) = (self.b.rng.usize(1..4), [self.width(), self.width()]);
        let b = &mut self.b;
        let (context, keys, visible) = match b.rng.u8(..3) {
            0 => (b.embed(self.shared.0, 8), &self.shared.1, present(self.shared.0)),
            _ => (x, &self.length, visible),
        };
        let hidden = [Hidden::Excluded, Hidden::Replaced(f32::MIN), Hidden::Shifted(-3.0)];
        let (hidden, causal) = (hidden.get(b.rng.usize(..4)), b.rng.bool());
        let mask = hidden.map(|&hidden| Mask { visible, causal, hidden });
        let operands = [(x, sizes[0]), (context, sizes[0]), (context, sizes[1])];
        let operands = operands.map(|(x, size)| b.linear(x, heads * size));
        b.attend(operands, [&self.length, keys], heads, mask)
    }

    fn pool(&mut self, x: LayerId) {
        let (length, counted, width) = (self.length.clone(), self.condition(), self.width());
        let kind = match self.b.rng.u8(..3) {
            0 => Kind::First { x, length },
            1 => Kind::Mean { x, length, counted: None, floor: 0.0 },
            _ => Kind::Mean { x, length, counted: Some(counted), floor: 1e-9 },
        };
        let pooled = self.b.layer(kind, Size::dim(BATCH), self.b.width(x));
        if self.b.rng.bool() {
            self.b.linear(pooled, width);
        }
    }
}

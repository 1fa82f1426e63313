//! Whatever a model computes from its ids, it agrees on every id in its range, or is refused.

use fastrand::Rng;
use oneplan::reference::Interpreter;
use oneplan_compute::Evaluator;
use oneplan_compute::numeric::Arithmetic;
use oneplan_layers::Model;
use oneplan_layers::tensor::{Dtype, Tensor};

use crate::sketch::graph;
use crate::{common, recognise};

const ENTRIES: i64 = 300;

/// The ONNX numbers of float, uint8, int8, uint16, int16, int32, int64, float16 and double.
const NUMBERS: [i32; 9] = [1, 2, 3, 4, 5, 6, 7, 10, 11];
const BOOL: i32 = 9;
const COMPARISONS: [&str; 5] = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"];

/// A model that blanks the rows for which `lines` make `hidden` true. `other` indexes no table.
fn masking(lines: &str, looks_up_first: bool) -> String {
    let look_up = format!("rows = Gather [{ENTRIES},2] ids");
    let [before, after] = if looks_up_first { [&look_up, ""] } else { ["", &look_up] };
    format!(
        "ids = Input {{n,1}} \n other = Input {{n,1}} \n {before} \n {lines} \n {after}
        column = Unsqueeze hidden {{2}} \n y = Where column 0.5 rows"
    )
}

/// The layers of a sketch, checked on every id, or nothing if it is refused.
fn checked(text: &str) -> Option<Model> {
    let graph = graph(text);
    let model = recognise(&graph).ok()?;
    assert_eq!(model.inputs[0].range, [0, ENTRIES as i32 - 1], "{text}");
    let [least, most] = model.inputs[1].range;
    let interpreter = Interpreter::new(&graph).unwrap();
    let ids = Vec::from_iter(0..ENTRIES as i32);
    let others =
        [vec![0; ids.len()], vec![1; ids.len()], Vec::from_iter(ids.iter().map(|id| id - 9))];
    for other in others {
        let inputs = [ids.clone(), other.into_iter().map(|n| n.clamp(least, most)).collect()];
        let tensor = |all: &Vec<i32>| {
            Tensor::ints(&[all.len(), 1], all.iter().map(|&n| n.into()).collect(), Dtype::I64)
        };
        let expected = interpreter.run(&inputs.each_ref().map(tensor));
        let Ok([Tensor::Float(expected)]) = expected.as_deref() else { panic!("{text}") };
        let found = Evaluator::new(&model, Arithmetic::Fast).run(&[ids.len()], &inputs).remove(0);
        let wrong =
            expected.iter().zip(&found).position(|(a, b)| (a - b).abs() > common::TOLERANCE);
        assert_eq!(wrong.map(|at| at / 2), None, "this id is wrong in {text}");
    }
    Some(model)
}

/// Writes the nodes of a random expression.
struct Expression {
    rng: Rng,
    lines: Vec<String>,
}

impl Expression {
    fn node(&mut self, node: String) -> String {
        let name = format!("v{}", self.lines.len());
        self.lines.push(format!("{name} = {node}"));
        name
    }

    fn constant(&mut self, kind: i32) -> String {
        let choices = [0, 1, 2, 3, 100, 102, 128, 256, -1, self.rng.i64(0..ENTRIES), 1 << 33];
        let number = self.rng.choice(choices).unwrap();
        let constant = self.node(format!("Cast {number} to={kind}"));
        if self.rng.u8(..6) > 0 {
            return constant;
        }
        let shape = self.node("Shape ids".into());
        self.node(format!("Expand {constant} {shape}"))
    }

    fn operand(&mut self, kind: i32, depth: u32) -> String {
        if self.rng.u8(..4) == 0 { self.number(kind, depth) } else { self.constant(kind) }
    }

    fn number(&mut self, kind: i32, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            let input = if self.rng.u8(..6) == 0 { "other" } else { "ids" };
            return if kind == 7 {
                input.into()
            } else {
                self.node(format!("Cast {input} to={kind}"))
            };
        };
        let node = match self.rng.u8(..10) {
            0 | 1 => {
                let from = self.rng.choice(NUMBERS).unwrap();
                format!("Cast {} to={kind}", self.number(from, depth))
            }
            2 => format!("Cast {} to={kind}", self.truth(depth)),
            3 => {
                format!("{} {}", self.rng.choice(["Abs", "Neg"]).unwrap(), self.number(kind, depth))
            }
            4 => {
                let (x, y) = (self.number(kind, depth), self.constant(kind));
                format!("Where {} {x} {y}", self.truth(depth))
            }
            _ => {
                let op =
                    self.rng.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"]).unwrap();
                let mut operands = [self.number(kind, depth), self.operand(kind, depth)];
                self.rng.shuffle(&mut operands);
                format!("{op} {} {}", operands.join(" "), if op == "Mod" { "fmod=1" } else { "" })
            }
        };
        self.node(node)
    }

    fn truth(&mut self, depth: u32) -> String {
        let kind = if self.rng.bool() { 7 } else { self.rng.choice(NUMBERS).unwrap() };
        let node = match (self.rng.u8(..8), depth.checked_sub(1)) {
            (0, _) => format!("Cast {} to={BOOL}", self.number(kind, depth)),
            (1, Some(depth)) => format!("Not {}", self.truth(depth)),
            (2, Some(depth)) => {
                let op = self.rng.choice(["And", "Or", "Xor"]).unwrap();
                format!("{op} {} {}", self.truth(depth), self.truth(depth))
            }
            _ => {
                let mut operands = [self.number(kind, depth), self.operand(kind, depth)];
                self.rng.shuffle(&mut operands);
                format!("{} {}", self.rng.choice(COMPARISONS).unwrap(), operands.join(" "))
            }
        };
        self.node(node)
    }
}

/// `ONEPLAN_EXPRESSIONS` sets how many are tried.
#[test]
fn a_random_expression_over_ids_agrees_on_every_id_or_is_refused() {
    let count = std::env::var("ONEPLAN_EXPRESSIONS").map_or(2000, |text| text.parse().unwrap());
    let (mut masks, mut refused) = (0, 0);
    for seed in 0..count {
        let mut expression = Expression { rng: Rng::with_seed(seed), lines: Vec::new() };
        let truth = expression.truth(seed as u32 % 4);
        let lines = format!("{} \n hidden = Identity {truth}", expression.lines.join("\n"));
        match checked(&masking(&lines, expression.rng.bool())) {
            Some(model) => masks += u64::from(model.layers.len() > 1),
            None => refused += 1,
        }
    }
    println!("of {count} expressions, {masks} became masks and {refused} were refused");
    assert!(masks > count / 5 && refused > count / 50);
}

#[test]
fn the_usual_spellings_of_a_test_of_ids_compile() {
    let spellings = [
        "x = Cast ids to=1 \n hidden = Equal x 102.0",
        "x = Cast ids to=5 \n id = Cast 102 to=5 \n hidden = Equal x id",
        "x = Sub ids 101 \n far = Abs x \n hidden = LessOrEqual far 1",
        "x = Mod ids 100 \n hidden = Equal x 2",
        "x = Div ids 100 \n hidden = Equal x 1",
    ];
    for (lines, looks_up_first) in itertools::iproduct!(spellings, [true, false]) {
        assert_eq!(checked(&masking(lines, looks_up_first)).expect(lines).layers.len(), 2);
    }
}

#[test]
fn an_assumption_stays_when_the_test_that_needed_it_drops_out() {
    let lines = "x = Cast other to=1 \n hidden = Equal x 102.0";
    assert_eq!(checked(&masking(lines, true)).unwrap().inputs[1].range, [0, 1]);
}

/// bfloat16 holds 257 as 256, which computing in `f32` would miss.
#[test]
fn a_float_that_rounds_ids_is_refused() {
    let lines = "x = Cast ids to=16 \n id = Cast 256 to=16 \n hidden = Equal x id";
    let refusal = crate::sketch::refusal(&masking(lines, true));
    assert!(refusal.contains("as integers"), "{refusal}");
}

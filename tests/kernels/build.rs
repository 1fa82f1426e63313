//! Builds layer graphs with seeded weights, and plays them against the CPU's evaluator.

use fastrand::Rng;
use oneplan::emit::{Artifacts, emit};
use oneplan::schedule::{Options, schedule};
use oneplan_compute::Evaluator;
use oneplan_compute::numeric::Arithmetic;
use oneplan_format::{Call, File, Plan};
use oneplan_layers::size::Size;
use oneplan_layers::tensor::{Dtype, Place, Stored, Tensor};
use oneplan_layers::weight::Weight;
use oneplan_layers::{
    Attention, BATCH, Condition, Dim, Formula, Function, Hidden, Ids, Input, InputId, Kind, Layer,
    LayerId, Map, MapWeight, Mask, Model, Output, Test,
};
use oneplan_runtime::Player;

use crate::common::translate::translate;
use crate::common::{assert_close, flattened, players};

/// The entries of every embedding table.
pub const ENTRIES: usize = 11;

/// A map's first operand.
pub const X: Formula = Formula::Operand(0);

pub struct Builder {
    pub model: Model,
    pub rng: Rng,
    pub options: Options,
    /// The file that the weights lie in.
    file: Vec<u8>,
}

impl Builder {
    pub fn new(seed: u64) -> Self {
        let dims = vec![Dim { name: "batch".into(), max: 65_536 }];
        let model = Model { dims, inputs: vec![], layers: vec![], outputs: vec![], text: None };
        Self { model, rng: Rng::with_seed(seed), options: Options::default(), file: vec![0] }
    }

    pub fn dim(&mut self, max: usize) -> Size {
        self.model.dims.push(Dim { name: format!("dim{}", self.model.dims.len()), max });
        Size::dim(self.model.dims.len() - 1)
    }

    /// An input with a batch axis before the given ones.
    pub fn input(&mut self, axes: &[Size]) -> InputId {
        self.shared_input(&[&[Size::dim(BATCH)], axes].concat())
    }

    pub fn shared_input(&mut self, shape: &[Size]) -> InputId {
        let (name, range) = (format!("input{}", self.model.inputs.len()), [0, ENTRIES as i32 - 1]);
        self.model.inputs.push(Input { name, dtype: Dtype::I32, shape: shape.to_vec(), range });
        self.model.inputs.len() - 1
    }

    /// Puts a tensor in the file, at whatever alignment that gives it.
    pub fn place(&mut self, stored: Stored) -> Weight {
        self.file.resize(self.file.len() + self.rng.usize(0..4), 0xff);
        let place = Some(Place { file: 0, offset: self.file.len() });
        self.file.extend_from_slice(&stored.bytes);
        Stored { place, ..stored }.into()
    }

    pub fn floats(&mut self, shape: &[usize], spread: f32) -> Weight {
        let values = (0..shape.iter().product()).map(|_| (self.rng.f32() * 2.0 - 1.0) * spread);
        let stored = Tensor::floats(shape, values.collect()).to_stored();
        self.place(stored)
    }

    pub fn rows(&self, x: LayerId) -> Size {
        self.model.layers[x].rows.clone()
    }

    pub fn width(&self, x: LayerId) -> usize {
        self.model.layers[x].width
    }

    pub fn layer(&mut self, kind: Kind, rows: Size, width: usize) -> LayerId {
        self.model.layers.push(Layer { kind, rows, width, pattern: String::new(), nodes: vec![] });
        self.model.layers.len() - 1
    }

    /// A layer of the same size as `x`.
    pub fn like(&mut self, x: LayerId, kind: Kind) -> LayerId {
        self.layer(kind, self.rows(x), self.width(x))
    }

    pub fn look_up(&mut self, input: InputId, table: Weight) -> LayerId {
        let (rows, width) = (self.model.inputs[input].shape.iter().product(), table.shape[1]);
        self.layer(Kind::Embed { ids: Ids::Input(input), table }, rows, width)
    }

    pub fn embed(&mut self, input: InputId, width: usize) -> LayerId {
        let table = self.floats(&[ENTRIES, width], 1.0);
        self.look_up(input, table)
    }

    pub fn map<const N: usize>(&mut self, formula: Formula, operands: [LayerId; N]) -> LayerId {
        self.like(operands[0], Kind::Map(Map::new(formula, operands)))
    }

    pub fn add(&mut self, a: LayerId, b: LayerId) -> LayerId {
        self.map(Function::Add.of([X, Formula::Operand(1)]), [a, b])
    }

    /// Combines a layer with a weight.
    pub fn with(&mut self, x: LayerId, function: Function, weight: MapWeight) -> LayerId {
        let map = Map::new(function.of([X, Formula::Weight(0)]), [x]);
        self.like(x, Kind::Map(Map { weights: vec![weight], ..map }))
    }

    pub fn fill(&mut self, x: LayerId, kept: Condition, value: f32) -> LayerId {
        let map = Map::new(Function::Where.of([Formula::Holds(0), X, Formula::Number(value)]), [x]);
        self.like(x, Kind::Map(Map { conditions: vec![kept], ..map }))
    }

    pub fn norm(&mut self, x: LayerId) -> LayerId {
        let [gain, shift] = [1.0, 0.3].map(|spread| self.floats(&[self.width(x)], spread));
        self.like(x, Kind::Norm { x, gain, shift: Some(shift), epsilon: 1e-2 })
    }

    pub fn multiply(&mut self, x: LayerId, matrix: Weight) -> LayerId {
        let width = matrix.shape[1];
        let bias = (self.rng.u8(..4) > 0).then(|| self.floats(&[width], 0.3));
        self.layer(Kind::Linear { x, matrix, bias }, self.rows(x), width)
    }

    pub fn linear(&mut self, x: LayerId, width: usize) -> LayerId {
        let matrix = self.floats(&[self.width(x), width], 1.5 / (self.width(x) as f32).sqrt());
        self.multiply(x, matrix)
    }

    pub fn activate(&mut self, x: LayerId, function: Function) -> LayerId {
        self.map(function.of([X]), [x])
    }

    pub fn attend(
        &mut self,
        [query, key, value]: [LayerId; 3],
        lengths: [&Size; 2],
        heads: usize,
        mask: Option<Mask>,
    ) -> LayerId {
        let [queries, keys] = lengths.map(Size::clone);
        let scale = ((self.width(key) / heads) as f32).powf(-0.5);
        let attention = Attention { query, key, value, queries, keys, heads, scale, mask };
        self.layer(Kind::Attention(attention), self.rows(query), self.width(value))
    }

    /// An encoder block over the ids of `input` that are not 0.
    pub fn block(
        &mut self,
        mut x: LayerId,
        input: InputId,
        heads: usize,
        is_pre_norm: bool,
    ) -> LayerId {
        let (width, length) =
            (self.width(x), self.model.inputs[input].shape.last().unwrap().clone());
        for is_attention in [true, false] {
            let inner = if is_pre_norm { self.norm(x) } else { x };
            let inner = if is_attention {
                let projections = [(); 3].map(|()| self.linear(inner, width));
                let mask =
                    Mask { visible: present(input), causal: false, hidden: Hidden::Excluded };
                self.attend(projections, [&length, &length], heads, Some(mask))
            } else {
                let hidden = self.linear(inner, 4 * width);
                self.activate(hidden, Function::Relu)
            };
            let branch = self.linear(inner, width);
            let sum = self.add(x, branch);
            x = if is_pre_norm { sum } else { self.norm(sum) };
        }
        x
    }

    pub fn output(&mut self, layer: LayerId) {
        let rows = self.rows(layer);
        let axes = rows.dims().iter().map(|&dim| Size::dim(dim));
        let shape = axes.chain([rows.factor().into(), self.width(layer).into()]).collect();
        let name = format!("output{}", self.model.outputs.len());
        self.model.outputs.push(Output { name, shape, layer });
    }

    /// The plan and all its files.
    pub fn compile(&mut self) -> (Plan, Vec<Vec<u8>>) {
        let (plan, files, _) = self.emit();
        translate(str::from_utf8(&files[1]).unwrap());
        (plan, files)
    }

    pub fn on_cpu(&mut self) -> Player {
        let (plan, files, layers) = self.emit();
        Player::load_on_cpu(plan, &files, &layers).unwrap()
    }

    /// Each layer that nothing reads becomes an output.
    fn emit(&mut self) -> (Plan, Vec<Vec<u8>>, Vec<u8>) {
        let layers = &self.model.layers;
        let read: Vec<_> = layers.iter().flat_map(|layer| layer.kind.operands()).collect();
        for layer in (0..layers.len()).filter(|layer| !read.contains(layer)) {
            if self.model.outputs.iter().all(|output| output.layer != layer) {
                self.output(layer);
            }
        }
        let sources = vec![File::describing("model.onnx", &self.file)];
        let emitted = schedule(&self.model, &self.options)
            .and_then(|schedule| emit(&self.model, &schedule, "model", sources));
        let Artifacts { plan, files, layers } = emitted.unwrap_or_else(|error| panic!("{error}"));
        let files = files.into_iter().map(|file| file.1);
        (plan, [self.file.clone()].into_iter().chain(files).collect(), layers)
    }

    /// Random ids, of which a third are padding.
    pub fn call(&mut self, dims: &[usize]) -> Call {
        let mut id = || self.rng.i32(-4..ENTRIES as i32).max(0);
        let ids = |input: &Input| {
            (0..input.shape.iter().product::<Size>().at(dims)).map(|_| id()).collect()
        };
        let inputs = self.model.inputs.iter().map(ids).collect();
        Call { dims: dims.iter().map(|&size| size as u32).collect(), inputs }
    }

    /// Plays a random call of each size on every variant that holds it, and on the CPU.
    pub fn check(&mut self, sizes: &[&[usize]]) -> Plan {
        let calls: Vec<_> = sizes.iter().map(|dims| self.call(dims)).collect();
        self.check_calls(&calls)
    }

    /// The evaluator's outputs, end to end.
    pub fn answer(&self, call: &Call) -> Vec<f32> {
        let dims: Vec<_> = call.dims.iter().map(|&size| size as usize).collect();
        Evaluator::new(&self.model, Arithmetic::Fast).run(&dims, &call.inputs).concat()
    }

    pub fn check_calls(&mut self, calls: &[Call]) -> Plan {
        let (plan, files) = self.compile();
        self.check_plan(&plan, &files, calls);
        let mut player = self.on_cpu();
        for call in calls {
            assert_close(&flattened(player.run_blocking(call).unwrap()), &self.answer(call));
        }
        plan
    }

    pub fn check_plan(&self, plan: &Plan, files: &[Vec<u8>], calls: &[Call]) {
        let answers: Vec<_> = calls.iter().map(|call| self.answer(call)).collect();
        let last = plan.variants.last().unwrap();
        assert!(calls.iter().all(|call| last.batch.at(&call.dims) > 0), "a call fits no variant");
        for mut player in players(plan, files) {
            let variant = player.plan().variants[0].clone();
            for (call, expected) in calls.iter().zip(&answers) {
                if variant.batch.at(&call.dims) == 0 {
                    continue;
                }
                let found = player
                    .run_blocking(call)
                    .unwrap_or_else(|error| panic!("{}: {error}", variant.name));
                let found = flattened(found);
                assert_eq!(found.len(), expected.len());
                for (index, (&found, &expected)) in found.iter().zip(expected).enumerate() {
                    assert!(
                        Plan::error(expected, found) <= plan.tolerance,
                        "{} at {:?}: element {index} is {found}, expected {expected}",
                        variant.name,
                        call.dims,
                    );
                }
            }
        }
    }
}

pub fn unless(test: Test) -> Condition {
    let [then, otherwise] = [false, true].map(|holds| Condition::Always(holds).into());
    Condition::If { test, then, otherwise }
}

/// The rows whose id is not 0.
pub fn present(input: InputId) -> Condition {
    unless(Test::Equals { input, value: 0 })
}

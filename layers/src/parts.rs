//! Lists the parts of layers, whatever their kind.

use std::collections::BTreeSet;

use crate::model::{Attention, Condition, Ids, InputId, Kind, Layer, LayerId, Model, Test};
use crate::size::Size;
use crate::weight::Weight;

impl Model {
    /// For each layer, the inputs that it depends on.
    pub fn sources(&self) -> Vec<BTreeSet<InputId>> {
        let mut sources: Vec<BTreeSet<InputId>> = Vec::new();
        for layer in &self.layers {
            let mut own =
                BTreeSet::from_iter(layer.kind.condition().into_iter().flat_map(Condition::inputs));
            if let Kind::Embed { ids: Ids::Input(input), .. } = layer.kind {
                own.insert(input);
            }
            own.extend(layer.kind.operands().into_iter().flat_map(|operand| &sources[operand]));
            sources.push(own);
        }
        sources
    }

    /// Whether an input chooses the entries of some table.
    pub fn looks_up(&self, input: InputId) -> bool {
        let mut kinds = self.layers.iter().map(|layer| &layer.kind);
        kinds.any(|kind| matches!(kind, Kind::Embed { ids, .. } if *ids == Ids::Input(input)))
    }

    pub fn sizes_mut(&mut self) -> impl Iterator<Item = &mut Size> {
        let inputs = self.inputs.iter_mut().flat_map(|input| &mut input.shape);
        let outputs = self.outputs.iter_mut().flat_map(|output| &mut output.shape);
        let layers = self.layers.iter_mut();
        let layers =
            layers.flat_map(|layer| layer.kind.runs_mut().into_iter().chain([&mut layer.rows]));
        inputs.chain(outputs).chain(layers)
    }
}

impl Layer {
    /// About how many multiplications each of its rows takes.
    pub fn work_per_row(&self) -> Size {
        let depth = match &self.kind {
            Kind::Linear { matrix, .. } => matrix.shape[0].into(),
            Kind::Attention(attention) => &attention.keys * &2.into(),
            _ => Size::ONE,
        };
        &depth * &self.width.into()
    }
}

impl Kind {
    /// The layers that this one reads.
    pub fn operands(&self) -> Vec<LayerId> {
        match *self {
            Self::Embed { .. } => vec![],
            Self::AddPositions { x, .. }
            | Self::Norm { x, .. }
            | Self::Linear { x, .. }
            | Self::Activation { x, .. }
            | Self::Mean { x, .. }
            | Self::First { x, .. }
            | Self::Fill { x, .. }
            | Self::Softmax { x, .. }
            | Self::UnitLength { x, .. } => vec![x],
            Self::Add { a, b } | Self::Dot { a, b, .. } => vec![a, b],
            Self::Attention(Attention { query, key, value, .. }) => vec![query, key, value],
        }
    }

    pub fn weights(&self) -> Vec<&Weight> {
        match self {
            Self::Embed { table, .. } | Self::AddPositions { table, .. } => vec![table],
            Self::Norm { gain: first, shift: second, .. }
            | Self::Linear { matrix: first, bias: second, .. } => {
                [first].into_iter().chain(second).collect()
            }
            _ => vec![],
        }
    }

    /// Its table or matrix.
    pub fn matrix_mut(&mut self) -> Option<&mut Weight> {
        match self {
            Self::Embed { table, .. } | Self::AddPositions { table, .. } => Some(table),
            Self::Linear { matrix, .. } => Some(matrix),
            _ => None,
        }
    }

    pub fn condition(&self) -> Option<&Condition> {
        match self {
            Self::Embed { ids: Ids::Count { counted, .. }, .. } => Some(counted),
            Self::Attention(attention) => attention.mask.as_ref().map(|mask| &mask.visible),
            Self::Mean { counted, .. } => counted.as_ref(),
            Self::Fill { kept, .. } => Some(kept),
            _ => None,
        }
    }

    /// The length of each run of rows or elements within which their place matters.
    pub fn runs_mut(&mut self) -> Vec<&mut Size> {
        let (mut runs, condition) = match self {
            Self::Embed { ids: Ids::Count { counted, length, .. }, .. } => {
                (vec![length], Some(counted))
            }
            Self::Attention(Attention { queries, keys, mask, .. }) => {
                (vec![queries, keys], mask.as_mut().map(|mask| &mut mask.visible))
            }
            Self::Mean { length, counted, .. } => (vec![length], counted.as_mut()),
            Self::Fill { kept, .. } => (vec![], Some(kept)),
            Self::AddPositions { period: length, .. }
            | Self::First { length, .. }
            | Self::Softmax { length, .. } => (vec![length], None),
            _ => (vec![], None),
        };
        runs.extend(condition.into_iter().flat_map(Condition::periods_mut));
        runs
    }
}

impl Condition {
    pub fn tests(&self) -> Vec<&Test> {
        let Self::If { test, then, otherwise } = self else { return vec![] };
        [vec![test], then.tests(), otherwise.tests()].concat()
    }

    pub fn inputs(&self) -> Vec<InputId> {
        let input = |test: &Test| match *test {
            Test::Equals { input, .. } | Test::Below { input, .. } => Some(input),
            Test::Starts { .. } => None,
        };
        self.tests().into_iter().filter_map(input).collect()
    }

    fn periods_mut(&mut self) -> Vec<&mut Size> {
        let Self::If { test, then, otherwise } = self else { return vec![] };
        let own = if let Test::Starts { period } = test { Some(period) } else { None };
        own.into_iter().chain(then.periods_mut()).chain(otherwise.periods_mut()).collect()
    }
}

//! The one description of each kind of layer: what it reads, and how.
//!
//! Liveness, fusion, quantizing, the checks and the CSS target's passes follow from it. No arm
//! here has a `..`, so rustc points at a new field as it does at a new kind.

use crate::condition::{Condition, InputId};
use crate::map::{LayerId, Map, MapWeight};
use crate::model::{Attention, Ids, Kind, Mask};
use crate::size::Size;
use crate::weight::Weight;

/// The parts of a layer, borrowed either to read or to change.
pub struct Description<W, C, S> {
    pub operands: Vec<Operand>,
    pub weights: Vec<(WeightUse, W)>,
    /// The input whose elements choose entries of its table.
    pub ids: Option<InputId>,
    pub conditions: Vec<C>,
    /// The length of each run of rows or elements within which their place matters.
    pub runs: Vec<S>,
    /// About how many multiplications each element of its result takes.
    pub work: Size,
    /// Whether its result, as an output, is read as scores to choose among and not as a vector.
    pub gives_scores: bool,
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub layer: LayerId,
    pub access: Access,
}

/// Which rows of an operand go into one row of its reader.
#[derive(Clone, Debug)]
pub enum Access {
    OwnRow,
    /// The first of a run.
    First {
        length: Size,
    },
    /// The counted ones of a run, which are added up.
    Summed {
        length: Size,
        counted: Option<Condition>,
    },
    /// All of a run, each multiplied with the reader's query.
    Keys(Attended),
    /// All of a run, each weighed by the reader.
    Values(Attended),
    /// A run of elements, which may begin and end anywhere among as many rows as the reader's.
    Elements,
}

/// Each `queries` rows of the reader share `keys` rows of the operand.
#[derive(Clone, Debug)]
pub struct Attended {
    pub queries: Size,
    pub keys: Size,
    pub heads: usize,
    pub mask: Option<Mask>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightUse {
    /// The first operand is multiplied by it.
    Matrix,
    /// Rows are looked up in it.
    Table,
    /// It has a number for each column.
    Vector,
}

/// One text for both kinds of borrowing, so that the two cannot disagree.
macro_rules! describe {
    ($kind:expr) => {{
        use Access::{Elements, First, Keys, OwnRow, Summed, Values};
        use WeightUse::{Matrix, Table, Vector};
        let it = Description::default();
        match $kind {
            Kind::Embed { ids: Ids::Input(input), table } => {
                Description { ids: Some(*input), ..it }.weights(Table, [table])
            }
            Kind::Embed { ids: Ids::Count { counted, length, offset: _ }, table } => {
                it.weights(Table, [table]).conditions([counted]).runs([length])
            }
            Kind::Map(map) => {
                let it = Description { gives_scores: map.filler().is_some(), ..it };
                let Map { formula: _, operands, weights, conditions } = map;
                let it = operands.iter().fold(it, |it, &x| it.reads(x, OwnRow));
                IntoIterator::into_iter(weights).fold(it.conditions(conditions), |it, weight| {
                    match weight {
                        MapWeight::Vector(vector) => it.weights(Vector, [vector]),
                        MapWeight::Table { table, period } => {
                            it.weights(Table, [table]).runs([period])
                        }
                    }
                })
            }
            Kind::Norm { x, gain, shift, epsilon: _ } => {
                it.reads(*x, OwnRow).weights(Vector, [gain]).weights(Vector, shift)
            }
            Kind::Linear { x, matrix, bias } => {
                let it = Description { work: matrix.shape[0].into(), gives_scores: true, ..it };
                it.reads(*x, OwnRow).weights(Matrix, [matrix]).weights(Vector, bias)
            }
            Kind::Attention(attention) => {
                let Attention { query, key, value, queries, keys, heads, scale: _, mask } =
                    attention;
                let run = Attended {
                    queries: queries.clone(),
                    keys: keys.clone(),
                    heads: *heads,
                    mask: mask.clone(),
                };
                let masks = IntoIterator::into_iter(mask);
                Description { work: &run.keys * &2.into(), ..it }
                    .reads(*query, OwnRow)
                    .reads(*key, Keys(run.clone()))
                    .reads(*value, Values(run))
                    .conditions(masks.map(|Mask { visible, causal: _, hidden: _ }| visible))
                    .runs([queries, keys])
            }
            Kind::Mean { x, length, counted, floor: _ } => {
                let access = Summed { length: length.clone(), counted: counted.clone() };
                it.reads(*x, access).conditions(counted).runs([length])
            }
            Kind::First { x, length } => {
                it.reads(*x, First { length: length.clone() }).runs([length])
            }
            Kind::Dot { a, b, scale: _ } => {
                Description { gives_scores: true, ..it }.reads(*a, OwnRow).reads(*b, OwnRow)
            }
            Kind::Softmax { x, length } => {
                Description { gives_scores: true, ..it }.reads(*x, Elements).runs([length])
            }
            Kind::UnitLength { x, floor: _ } => it.reads(*x, OwnRow),
        }
    }};
}

impl Kind {
    pub fn describe(&self) -> Description<&Weight, &Condition, &Size> {
        describe!(self)
    }

    pub fn describe_mut(&mut self) -> Description<&mut Weight, &mut Condition, &mut Size> {
        describe!(self)
    }
}

impl<W, C, S> Default for Description<W, C, S> {
    fn default() -> Self {
        let (operands, weights, conditions, runs) = Default::default();
        Self {
            operands,
            weights,
            ids: None,
            conditions,
            runs,
            work: Size::ONE,
            gives_scores: false,
        }
    }
}

impl<W, C, S> Description<W, C, S> {
    fn reads(mut self, layer: LayerId, access: Access) -> Self {
        self.operands.push(Operand { layer, access });
        self
    }

    fn weights(mut self, usage: WeightUse, weights: impl IntoIterator<Item = W>) -> Self {
        self.weights.extend(weights.into_iter().map(|weight| (usage, weight)));
        self
    }

    fn conditions(mut self, conditions: impl IntoIterator<Item = C>) -> Self {
        self.conditions.extend(conditions);
        self
    }

    fn runs(mut self, runs: impl IntoIterator<Item = S>) -> Self {
        self.runs.extend(runs);
        self
    }
}

impl Access {
    /// The rows that a reader of `rows` rows expects. `None` if those are not whole runs.
    pub fn rows(&self, rows: &Size) -> Option<Size> {
        match self {
            Self::OwnRow | Self::Elements => Some(rows.clone()),
            Self::First { length } | Self::Summed { length, .. } => Some(rows * length),
            Self::Keys(run) | Self::Values(run) => {
                Some(&rows.divided_by(&run.queries)? * &run.keys)
            }
        }
    }
}

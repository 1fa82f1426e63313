//! The tidy graph: a few operations over axes that have an identity, with no layout operators.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use ndarray::arr0;
use oneplan_layers::scalar::Unary;
use oneplan_layers::size::Size;
use oneplan_layers::tensor::Tensor;
use oneplan_layers::weight::{ViewAxis, Weight};

use super::layout::{Digit, Layout, Place, merged};
use crate::graph::NodeId;

/// An index into an [`Algebra`]. A term's operands have lower ids than it has.
pub type TermId = usize;

/// Terms, each stored once however often the model computes it.
#[derive(Debug, Default)]
pub struct Algebra {
    terms: Vec<(Term, NodeId)>,
    ids: HashMap<Term, TermId>,
    weights: Vec<Weight>,
    /// The node that new terms are credited to.
    pub(super) origin: NodeId,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub operation: Operation,
    /// The axes of the result, rows before features, whatever order the model kept them in.
    pub axes: Vec<Axis>,
    /// The axes that a sum or a pick consumes.
    hidden: Vec<Axis>,
    /// Each operand, and where every axis and then every hidden axis steps in it.
    operands: Vec<(TermId, Vec<Option<Place>>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub size: Size,
    pub kind: AxisKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AxisKind {
    /// It descends from this axis of some input.
    Row(usize),
    /// It descends from weights alone.
    Feature,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Input(usize),
    /// A function of an input's element, as its result for each value from 0. No pattern has one,
    /// but further operators may make a mask of it.
    Listed(usize, Vec<Number>),
    /// An index into the algebra's weights. A dynamic axis reads the start of the weight's axis.
    Weight(usize),
    /// A dynamic size, as a number.
    Extent(Size),
    /// The index along its one axis.
    Position,
    /// Whether the index along its one axis is 0.
    Starts,
    /// Whether an element of an input passes a test.
    Passes(usize, Test),
    /// Whether its first operand is at most its second. Both are a `Position`.
    NotAfter,
    /// The entry whose index has bit `i` set if operand `i`, one of those three tests, holds.
    /// Every mask takes this form, however it was spelled. With no operands it is a number.
    Table(Vec<Number>),

    Add,
    Mul,
    Max,
    Apply(Unary),
    /// Condition, then, otherwise.
    Select,
    /// Of its operand, over the hidden axes.
    Sum,
    /// Of its operand, over the hidden axes.
    Greatest,
    /// Its first operand, at the index along the hidden axes that its second gives.
    Pick,
    /// Of its first operand, along the `Position` that is its second.
    Softmax,
    /// Of its first operand, along the `Position` that is its second.
    RunningSum,
    /// Something that no pattern can name, described for the refusal if an output needs it.
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Equals(i32),
    Below(i32),
}

/// Compares by bits, so that terms can be hashed.
#[derive(Clone, Copy, Debug)]
pub struct Number(pub f64);

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// A term, seen through a layout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub term: TermId,
    pub layout: Layout,
}

impl View {
    /// Broadcasts to a shape that is known to be compatible.
    pub fn expanded(&self, shape: &[Size]) -> Self {
        Self { term: self.term, layout: self.layout.expanded(shape) }
    }

    /// The view with a length of 1 for each dimension along which it repeats.
    pub fn distinct(&self) -> Self {
        let mut distinct = self.clone();
        let repeating = (0..self.layout.dims.len()).filter(|&dim| self.layout.repeats(dim));
        repeating.for_each(|dim| distinct.layout.dims[dim].clear());
        distinct
    }
}

impl Operation {
    /// Whether the operands have one more dimension than the result: their last.
    pub fn consumes_a_dim(&self) -> bool {
        matches!(self, Self::Sum | Self::Greatest | Self::Pick)
    }
}

impl std::ops::Index<TermId> for Algebra {
    type Output = Term;

    fn index(&self, term: TermId) -> &Term {
        &self.terms[term].0
    }
}

impl Algebra {
    /// The node that first computed a term.
    pub fn origin_of(&self, term: TermId) -> NodeId {
        self.terms[term].1
    }

    /// A term with a dimension for each of its axes.
    pub fn whole(&self, term: TermId) -> View {
        let shape = Vec::from_iter(self[term].axes.iter().map(|axis| axis.size.clone()));
        View { term, layout: Layout::dense(&shape) }
    }

    /// Whether a view reads each element of its term once, and in order.
    pub fn is_whole(&self, view: &View) -> bool {
        merged(view.layout.digits()) == self.whole(view.term).layout.dims.concat()
    }

    /// A term's operands, in the dimensions of a view of it, and then any dimension it consumes.
    pub fn operands(&self, view: &View) -> Vec<View> {
        let term = &self[view.term];
        let mut dims = view.layout.dims.clone();
        if term.operation.consumes_a_dim() {
            let hidden = term.hidden.iter().zip(term.axes.len()..);
            dims.push(hidden.map(|(axis, index)| Digit::whole(index, &axis.size)).collect());
        }
        let operand = |(term, places): &(TermId, Vec<Option<Place>>)| {
            let through = |outer: &Place| {
                let inner = places[outer.axis].as_ref()?;
                Some(Place { axis: inner.axis, stride: &inner.stride * &outer.stride })
            };
            let digit = |Digit { size, place }: &Digit| Digit {
                size: size.clone(),
                place: place.as_ref().and_then(through),
            };
            let dims = dims.iter().map(|digits| digits.iter().map(digit).collect()).collect();
            View { term: *term, layout: Layout { dims } }
        };
        term.operands.iter().map(operand).collect()
    }

    pub fn as_number(&self, term: TermId) -> Option<f64> {
        match &self[term].operation {
            Operation::Table(entries) if entries.len() == 1 => Some(entries[0].0),
            _ => None,
        }
    }

    /// The constant that a view shows. A dynamic dimension shows all that the weight holds.
    pub fn as_weight(&self, view: &View) -> Option<Weight> {
        let weight = match self[view.term].operation {
            Operation::Weight(index) => self.weights[index].clone(),
            _ => scalar(self.as_number(view.term)? as f32),
        };
        let axes = weight.axes();
        let step = |digit: &Digit| {
            let Some(place) = &digit.place else {
                return Some(ViewAxis { size: digit.size.fixed()?, stride: 0 });
            };
            let (axis, stride) = (axes[place.axis], place.stride.fixed()?);
            let is_whole_axis = digit.size == self[view.term].axes[place.axis].size;
            let size = digit.size.fixed().or(is_whole_axis.then_some(axis.size))?;
            Some(ViewAxis { size, stride: stride * axis.stride })
        };
        let (mut steps, mut shape) = (Vec::new(), Vec::new());
        for digits in &view.layout.dims {
            if digits.iter().skip(1).any(|digit| digit.size.fixed().is_none()) {
                return None;
            }
            let own = digits.iter().map(step).collect::<Option<Vec<_>>>()?;
            shape.push(own.iter().map(|step| step.size).product());
            steps.extend(own);
        }
        Some(weight.view(0, &steps).reshaped(shape))
    }

    pub(super) fn number(&mut self, value: f64, shape: &[Size]) -> View {
        let term = self.leaf(Operation::Table(vec![Number(value)]), &[]).term;
        View { term, layout: Layout::repeating(shape) }
    }

    /// Shows a weight in `shape`, which may put a dynamic size in place of a longer axis.
    pub(super) fn weight(&mut self, weight: &Weight, shape: &[Size]) -> View {
        let kept = weight.shape.iter().zip(shape).filter(|(_, size)| **size != Size::ONE);
        self.weights.push(weight.reshaped(kept.map(|(&length, _)| length).collect()));
        self.leaf(Operation::Weight(self.weights.len() - 1), shape)
    }

    /// A term with no operands.
    pub(super) fn leaf(&mut self, operation: Operation, shape: &[Size]) -> View {
        let has_rows = matches!(
            operation,
            Operation::Input(_) | Operation::Listed(..) | Operation::Passes(..)
        );
        let kind = |dim| if has_rows { AxisKind::Row(dim) } else { AxisKind::Feature };
        let dims = shape.iter().enumerate().filter(|(_, size)| **size != Size::ONE);
        let axes = dims.map(|(dim, size)| Axis { size: size.clone(), kind: kind(dim) }).collect();
        let term = self.intern(Term { operation, axes, hidden: vec![], operands: vec![] });
        View { term, layout: Layout::dense(shape) }
    }

    /// Applies an operation to views of one shape. Fails if their digits cannot be aligned.
    pub(super) fn apply(&mut self, operation: Operation, operands: &[View]) -> Option<View> {
        let layouts = Layout::aligned(operands.iter().map(|view| view.layout.clone()))?;
        let mut dims = layouts[0].dims.clone();
        let kept = dims.len() - usize::from(operation.consumes_a_dim());

        // A digit along which every operand repeats needs no axis: the result repeats too.
        let mut spots = Vec::new();
        for (dim, digits) in dims.iter_mut().enumerate() {
            for (index, digit) in digits.iter_mut().enumerate() {
                let kinds = operands.iter().zip(&layouts).filter_map(|(view, layout)| {
                    let place = layout.dims[dim][index].place.as_ref()?;
                    Some(self[view.term].axes[place.axis].kind)
                });
                let kind = kinds.min().or((dim == kept).then_some(AxisKind::Feature));
                let axis = kind.map(|kind| Axis { size: digit.size.clone(), kind });
                spots.extend(axis.map(|axis| (dim, index, axis)));
                digit.place = None;
            }
        }
        let result_axes = spots.partition_point(|(dim, ..)| *dim < kept);
        spots[..result_axes].sort_by_key(|(.., axis)| axis.kind);
        for (number, (dim, index, axis)) in spots.iter().enumerate() {
            dims[*dim][*index] = Digit::whole(number, &axis.size);
        }
        dims.truncate(kept);

        let places = |layout: &Layout| {
            spots.iter().map(|(dim, index, _)| layout.dims[*dim][*index].place.clone()).collect()
        };
        let operands = operands.iter().map(|view| view.term).zip(layouts.iter().map(places));
        let operands = operands.collect();
        let mut axes = Vec::from_iter(spots.into_iter().map(|(.., axis)| axis));
        let hidden = axes.split_off(result_axes);
        let term = self.intern(Term { operation, axes, hidden, operands });
        Some(View { term, layout: Layout { dims } })
    }

    fn intern(&mut self, term: Term) -> TermId {
        *self.ids.entry(term).or_insert_with_key(|term| {
            self.terms.push((term.clone(), self.origin));
            self.terms.len() - 1
        })
    }
}

/// A float constant of rank 0.
pub fn scalar(value: f32) -> Weight {
    Tensor::Float(arr0(value).into_dyn().into_shared()).to_stored().into()
}

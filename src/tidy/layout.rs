//! How an ONNX tensor's dimensions walk the axes of the term that holds its numbers.
//!
//! Each dimension is a number in mixed radix, and each digit of it steps along one axis of the
//! term, or along none if the tensor repeats. Reshapes, transposes and broadcasts only regroup
//! digits, so they leave no trace in the algebra, and no axis is ever mistaken for its twin.

use std::cmp::Reverse;

use oneplan_layers::size::Size;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The digits of each dimension, most significant first. No digit has size 1.
    pub dims: Vec<Vec<Digit>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digit {
    pub size: Size,
    /// `None` if the tensor repeats along this digit.
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub axis: usize,
    pub stride: Size,
}

impl Digit {
    pub fn whole(axis: usize, size: &Size) -> Self {
        Self { size: size.clone(), place: Some(Place { axis, stride: Size::ONE }) }
    }

    /// The digits of a dimension along which a tensor repeats.
    pub fn repeating(size: &Size) -> Vec<Self> {
        Vec::from_iter((*size != Size::ONE).then(|| Self { size: size.clone(), place: None }))
    }

    /// Sorts digits of one axis from the most significant to the least.
    pub fn significance(&self) -> impl Ord + use<> {
        Reverse(self.place.as_ref().map(|place| (place.stride.dims().len(), place.stride.factor())))
    }

    /// Where the next more significant digit of the same axis would be.
    fn place_above(&self) -> Option<Place> {
        let place = self.place.as_ref()?;
        Some(Place { axis: place.axis, stride: &place.stride * &self.size })
    }
}

impl Layout {
    /// Gives each dimension an axis of its own, in order. Dimensions of size 1 need none.
    pub fn dense(shape: &[Size]) -> Self {
        let mut axes = 0..;
        let mut digit = |size| Some(Digit::whole(axes.next()?, size));
        let dims = shape.iter().map(|size| match *size == Size::ONE {
            true => vec![],
            false => Vec::from_iter(digit(size)),
        });
        Self { dims: dims.collect() }
    }

    pub fn repeating(shape: &[Size]) -> Self {
        Self { dims: shape.iter().map(Digit::repeating).collect() }
    }

    pub fn shape(&self) -> Vec<Size> {
        self.dims.iter().map(|digits| extent(digits)).collect()
    }

    pub fn digits(&self) -> impl Iterator<Item = &Digit> {
        self.dims.iter().flatten()
    }

    /// Whether the tensor repeats along the whole of a dimension.
    pub fn repeats(&self, dim: usize) -> bool {
        self.dims[dim].iter().all(|digit| digit.place.is_none())
    }

    /// Fails if a new dimension would cut across the term's axes.
    pub fn reshaped(&self, shape: &[Size]) -> Option<Self> {
        let mut rest = merged(self.digits());
        rest.reverse();
        let mut dim = |size: &Size| {
            let (mut digits, mut needed) = (Vec::new(), size.clone());
            while needed != Size::ONE {
                let next = &rest.last()?.size;
                let size = if needed.divided_by(next).is_some() { next } else { &needed }.clone();
                digits.push(take(&mut rest, &size)?);
                needed = needed.divided_by(&size)?;
            }
            Some(digits)
        };
        let dims = shape.iter().map(&mut dim).collect::<Option<_>>()?;
        rest.is_empty().then_some(Self { dims })
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        Self { dims: order.iter().map(|&dim| self.dims[dim].clone()).collect() }
    }

    /// Broadcasts to a shape that is known to be compatible.
    pub fn expanded(&self, shape: &[Size]) -> Self {
        let mut expanded = Self::repeating(shape);
        for (dim, own) in expanded.dims.iter_mut().rev().zip(self.dims.iter().rev()) {
            if !own.is_empty() {
                dim.clone_from(own);
            }
        }
        expanded
    }

    /// Splits the digits of layouts of one shape until they all have the same sizes.
    pub fn aligned(layouts: impl IntoIterator<Item = Self>) -> Option<Vec<Self>> {
        let mut layouts = Vec::from_iter(layouts);
        for dim in 0..layouts.first()?.dims.len() {
            let mut rests = Vec::new();
            for layout in &mut layouts {
                let digits = std::mem::take(&mut layout.dims[dim]);
                rests.push(Vec::from_iter(merged(&digits).into_iter().rev()));
            }
            while !rests[0].is_empty() {
                let next = || rests.iter().filter_map(|rest| rest.last()).map(|digit| &digit.size);
                let divides_all = |size: &&Size| next().all(|own| own.divided_by(size).is_some());
                let size = next().find(divides_all)?.clone();
                for (layout, rest) in layouts.iter_mut().zip(&mut rests) {
                    layout.dims[dim].push(take(rest, &size)?);
                }
            }
        }
        Some(layouts)
    }
}

pub fn extent(digits: &[Digit]) -> Size {
    digits.iter().map(|digit| &digit.size).product()
}

/// The same walk in the fewest digits.
pub fn merged<'a>(digits: impl IntoIterator<Item = &'a Digit>) -> Vec<Digit> {
    let mut merged: Vec<Digit> = Vec::new();
    for digit in digits {
        match merged.last_mut() {
            Some(last) if last.place == digit.place_above() => {
                *last = Digit { size: &last.size * &digit.size, place: digit.place.clone() };
            }
            _ => merged.push(digit.clone()),
        }
    }
    merged
}

/// Takes a digit of `size` off the significant end of a stack, splitting the top one if need be.
fn take(stack: &mut Vec<Digit>, size: &Size) -> Option<Digit> {
    let top = stack.pop()?;
    let minor = Digit { size: top.size.divided_by(size)?, place: top.place };
    let major = Digit { size: size.clone(), place: minor.place_above() };
    stack.extend((minor.size != Size::ONE).then_some(minor));
    Some(major)
}

//! Sizes that may depend on the dimensions that a call chooses.

use serde::{Deserialize, Serialize};
use std::ops::Mul;

/// An index into the model's list of dimensions.
pub type DimId = usize;

/// A constant times a product of dimensions, such as `8 * batch * length`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Size {
    factor: usize,
    /// Sorted, so that equal products compare equal.
    dims: Vec<DimId>,
}

impl Size {
    pub const ONE: Self = Self { factor: 1, dims: Vec::new() };

    pub fn dim(dim: DimId) -> Self {
        Self { factor: 1, dims: vec![dim] }
    }

    pub fn factor(&self) -> usize {
        self.factor
    }

    pub fn dims(&self) -> &[DimId] {
        &self.dims
    }

    /// The size, if no call can change it.
    pub fn fixed(&self) -> Option<usize> {
        self.dims.is_empty().then_some(self.factor)
    }

    /// The size when dimension `d` is `dims[d]`.
    pub fn at(&self, dims: &[usize]) -> usize {
        self.dims.iter().fold(self.factor, |size, &dim| size.saturating_mul(dims[dim]))
    }

    /// The quotient, if it is whole for every call.
    pub fn divided_by(&self, divisor: &Self) -> Option<Self> {
        if self.factor.checked_rem(divisor.factor)? != 0 {
            return None;
        }
        let mut dims = self.dims.clone();
        for dim in &divisor.dims {
            dims.remove(dims.binary_search(dim).ok()?);
        }
        Some(Self { factor: self.factor / divisor.factor, dims })
    }

    pub fn renumbered(&self, new_id: impl Fn(DimId) -> DimId) -> Self {
        self.dims.iter().fold(self.factor.into(), |size, &dim| &size * &Self::dim(new_id(dim)))
    }

    /// Spells the size, given the name of each dimension.
    pub fn spelled(&self, name: impl Fn(DimId) -> String) -> String {
        let factor = (self.factor != 1 || self.dims.is_empty()).then(|| self.factor.to_string());
        let dims = self.dims.iter().map(|&dim| name(dim));
        factor.into_iter().chain(dims).collect::<Vec<_>>().join("*")
    }
}

impl From<usize> for Size {
    fn from(factor: usize) -> Self {
        Self { factor, dims: Vec::new() }
    }
}

impl Mul<&Size> for &Size {
    type Output = Size;

    /// Saturates, so that an absurd size fails a later limit instead of wrapping.
    fn mul(self, other: &Size) -> Size {
        let mut dims = [&self.dims[..], &other.dims].concat();
        dims.sort_unstable();
        Size { factor: self.factor.saturating_mul(other.factor), dims }
    }
}

impl<'a> std::iter::Product<&'a Size> for Size {
    fn product<I: Iterator<Item = &'a Size>>(sizes: I) -> Self {
        sizes.fold(Self::ONE, |product, size| &product * size)
    }
}

//! The dynamic dimensions of a model, and what its nodes require of them.

use std::collections::BTreeMap;

use oneplan_layers::size::{DimId, Size};

use super::tidier::check_shape;
use super::trouble::{Tidied, Trouble};
use crate::error::{Code, Quoted};

#[derive(Clone, Debug)]
pub struct Dim {
    /// Every name that the inputs give it.
    pub names: Vec<String>,
    /// The greatest size that the graph can take, if it implies one.
    pub implied_max: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Dims {
    pub list: Vec<Dim>,
    /// For each name that was found to be another's twin, that other name.
    twins: BTreeMap<String, String>,
}

impl Dims {
    pub(super) fn named(&mut self, name: &str) -> Size {
        let first = self.twins.get(name).map_or(name, String::as_str);
        let id = self.list.iter().position(|dim| dim.names[0] == first).unwrap_or_else(|| {
            self.list.push(Dim { names: vec![first.to_owned()], implied_max: None });
            self.list.len() - 1
        });
        if !self.list[id].names.iter().any(|known| known == name) {
            self.list[id].names.push(name.to_owned());
        }
        Size::dim(id)
    }

    /// A fresh start in which two dimensions are one.
    pub(super) fn joining(mut self, a: DimId, b: DimId) -> Self {
        let kept = &self.list[a.min(b)].names[0];
        let joined = self.list[a.max(b)].names.iter();
        self.twins.extend(joined.map(|name| (name.clone(), kept.clone())));
        self.restarted()
    }

    /// A fresh start that knows which dimensions are one.
    pub(super) fn restarted(self) -> Self {
        Self { list: Vec::new(), twins: self.twins }
    }

    /// Bounds the dimension in `size`, if any, so that `size` never exceeds `most`.
    pub fn bound(&mut self, size: &Size, most: usize) -> Option<()> {
        match *size.dims() {
            _ if size.factor() > most => return None,
            [] => {}
            [dim] => {
                let (max, implied) = (most / size.factor(), &mut self.list[dim].implied_max);
                *implied = Some(implied.map_or(max, |known| known.min(max)));
            }
            _ => return None,
        }
        Some(())
    }

    pub fn spelled(&self, size: &Size) -> String {
        size.spelled(|dim| Quoted(&self.list[dim].names[0]).to_string())
    }

    pub(super) fn require_equal(&self, a: &Size, b: &Size) -> Tidied<()> {
        if a == b {
            return Ok(());
        }
        let swaps = |x: DimId, y: DimId| a * &Size::dim(y) == b * &Size::dim(x);
        let mut pairs = itertools::iproduct!(a.dims(), b.dims());
        if let Some((&x, &y)) = pairs.find(|&(&x, &y)| x != y && swaps(x, y)) {
            return Err(Trouble::SameDims(x, y));
        }
        let sizes = format!("{} and {}", self.spelled(a), self.spelled(b));
        if a.fixed().is_some() && b.fixed().is_some() {
            return Err(format!("the sizes {sizes} must be equal").into());
        }
        Err(Trouble::new(
            Code::DynamicSize,
            format!("it needs the sizes {sizes} to be equal, which contradicts a dynamic axis"),
            "the exporter kept the example's size here: export with dynamo=True, or with a fixed \
             size for that axis, and give axes that are always equal the same name",
        ))
    }

    /// The shape that two shapes broadcast to.
    pub(super) fn broadcast(&self, a: &[Size], b: &[Size]) -> Tidied<Vec<Size>> {
        let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
        let mut shape = long.to_vec();
        for (size, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
            if *size == Size::ONE {
                size.clone_from(other);
            } else if *other != Size::ONE {
                self.require_equal(size, other)?;
            }
        }
        check_shape(&shape)?;
        Ok(shape)
    }
}

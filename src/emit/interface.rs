//! A model's dimensions, inputs and outputs as the plan declares them.

use oneplan_format::{Dim, Element, Extent, Input, Output};
use oneplan_layers::size::Size;
use oneplan_layers::{self as layers, Model};

use crate::error::{Code, Error, Quoted, Result};

pub fn dims(model: &Model) -> Vec<Dim> {
    let max = |dim: &layers::Dim| u32::try_from(dim.max).unwrap_or(u32::MAX);
    model.dims.iter().map(|dim| Dim { name: dim.name.clone(), max: max(dim) }).collect()
}

pub fn inputs(model: &Model) -> Result<Vec<Input>> {
    let input = |layers::Input { name, shape, range, .. }: &layers::Input| {
        let shape = extents(name, shape)?;
        Ok(Input { name: name.clone(), shape, range: *range, element: Element::I32 })
    };
    model.inputs.iter().map(input).collect()
}

pub fn outputs(model: &Model) -> Result<Vec<Output>> {
    let output = |layers::Output { name, shape, .. }: &layers::Output| {
        Ok(Output { name: name.clone(), shape: extents(name, shape)? })
    };
    model.outputs.iter().map(output).collect()
}

fn extents(name: &str, shape: &[Size]) -> Result<Vec<Extent>> {
    let extent = |size: &Size| match *size.dims() {
        [] => Ok(Extent::Fixed(size.factor() as u32)),
        [dim] => Ok(Extent::Scaled(size.factor() as u32, dim)),
        _ => Err(Error::refused(
            Code::UnsupportedInterface,
            format!("an axis of {} is a product of dynamic axes", Quoted(name)),
            "keep those axes apart when exporting",
        )),
    };
    shape.iter().map(extent).collect()
}

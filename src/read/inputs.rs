//! The declared inputs of a model.

use oneplan_layers::tensor::Dtype;

use super::{constants, proto};
use crate::error::{Code, Quoted};
use crate::graph::Extent;
use crate::{Error, Result};

pub fn declared(input: &proto::ValueInfo) -> Result<(Dtype, Vec<Extent>)> {
    let what = format!("input {}", Quoted(&input.name));
    let tensor = input.declared.as_ref().and_then(|declared| declared.tensor.as_ref());
    let Some(proto::TensorType { data_type, shape: Some(shape) }) = tensor else {
        return Err(Error::refused(
            Code::UnsupportedInterface,
            format!("{what} is not declared as a tensor of known rank"),
            "export the model with example inputs, so that each input has a shape",
        ));
    };
    // Some converters write -1 for an axis of any length.
    let fixed = |dim: &proto::Dimension| dim.value.filter(|&size| size >= 0);
    let smallest: Vec<_> = shape.dims.iter().map(|dim| fixed(dim).unwrap_or(1)).collect();
    let sizes = constants::shape(&smallest, &what)?;
    let extent = |(axis, dim)| match fixed(dim) {
        Some(_) => Extent::Fixed(sizes[axis]),
        None if dim.name.is_empty() => Extent::Named(format!("{}.{axis}", input.name)),
        None => Extent::Named(dim.name.clone()),
    };
    Ok((
        constants::dtype((*data_type).into())?,
        shape.dims.iter().enumerate().map(extent).collect(),
    ))
}

//! A `TensorProto`, wherever it keeps its numbers, as a [`Stored`] constant.

use bytes::Bytes;
use oneplan_layers::tensor::{Dtype, Stored, packed};
use prost::Message;

use super::faults::{malformed, too_large};
use super::files::Files;
use super::proto;
use crate::error::{Code, Quoted};
use crate::graph::limits;
use crate::{Error, Result};

/// The type with a `TensorProto.DataType` code.
pub fn dtype(code: i64) -> Result<Dtype> {
    Ok(match code {
        1 => Dtype::F32,
        2 => Dtype::U8,
        3 => Dtype::I8,
        4 => Dtype::U16,
        5 => Dtype::I16,
        6 => Dtype::I32,
        7 => Dtype::I64,
        9 => Dtype::Bool,
        10 => Dtype::F16,
        11 => Dtype::F64,
        12 => Dtype::U32,
        13 => Dtype::U64,
        16 => Dtype::Bf16,
        21 => Dtype::U4,
        22 => Dtype::I4,
        25 => Dtype::U2,
        _ => {
            let kind = match code {
                8 => "string",
                14 | 15 => "complex",
                17..=20 | 23 | 24 | 27 | 28 => "a float of 8 bits or fewer",
                26 => "int2",
                _ => "unknown",
            };
            return Err(Error::refused(
                Code::UnsupportedOperator,
                format!("element type {code} ({kind}) is not supported"),
                "export with f32 or f16 weights and integer inputs; `oneplan quantize` shrinks it",
            ));
        }
    })
}

pub fn header(encoded: &Bytes) -> Result<proto::Tensor> {
    proto::Tensor::decode(encoded.clone()).map_err(|_| malformed("a tensor does not decode"))
}

/// A shape whose elements can be counted and addressed. `what` names its owner.
pub fn shape(dims: &[i64], what: &str) -> Result<Vec<usize>> {
    const MOST_ELEMENTS: usize = isize::MAX as usize / size_of::<i64>();
    if dims.len() > limits::RANK {
        return Err(too_large("axes in a tensor", limits::RANK));
    }
    let shape: Option<Vec<_>> = dims.iter().map(|&size| usize::try_from(size).ok()).collect();
    shape.filter(|shape| limits::elements_within(shape, MOST_ELEMENTS).is_some()).ok_or_else(|| {
        malformed(format!("{what} has the shape {dims:?}, which is negative or overflows"))
    })
}

pub fn stored(encoded: &Bytes, files: &mut Files) -> Result<Stored> {
    let tensor = header(encoded)?;
    let what = format!("tensor {}", Quoted(&tensor.name));
    let (dtype, shape) = (dtype(tensor.data_type.into())?, shape(&tensor.dims, &what)?);
    let count: usize = shape.iter().product();
    let needed = count / 8 * dtype.bits() + (count % 8 * dtype.bits()).div_ceil(8);

    let (bytes, place) = if tensor.is_external {
        files.external(&tensor, needed).map(|(bytes, place)| (bytes, Some(place)))?
    } else {
        let bytes = tensor.raw_data.or_else(|| typed(encoded, dtype, count));
        let bytes = bytes.ok_or_else(|| {
            malformed(format!("{what} has the shape {shape:?}, which contradicts its data"))
        })?;
        let place = files.place_in_model(&bytes);
        (bytes, place)
    };
    if bytes.len() != needed {
        let found = bytes.len();
        return Err(malformed(format!(
            "{what} has the shape {shape:?}, which takes {needed} bytes, but its data has {found}"
        )));
    }
    Ok(Stored { name: tensor.name.into(), dtype, shape, bytes, place })
}

/// The typed field of a tensor, in the layout of `raw_data`.
fn typed(encoded: &Bytes, dtype: Dtype, count: usize) -> Option<Bytes> {
    // A key and a varint take at most 11 bytes; the rest allows for names and documentation.
    if encoded.len() > count.saturating_mul(11).saturating_add(1 << 20) {
        return None;
    }
    if dtype == Dtype::F32
        && let Ok(proto::PackedFloats { runs }) = Message::decode(encoded.clone())
        && let [run] = &runs[..]
    {
        return Some(run.clone());
    }
    let fields = proto::TypedFields::decode(encoded.clone()).ok()?;
    // Narrower codes share a byte, and each byte is one entry.
    let bits = dtype.bits().max(8);
    let bytes = match dtype {
        Dtype::F32 => packed(fields.float_data.iter().map(|value| value.to_bits().into()), bits),
        Dtype::F64 => packed(fields.double_data.iter().map(|value| value.to_bits() as i64), bits),
        Dtype::I64 => packed(fields.int64_data.into_iter(), bits),
        Dtype::U32 | Dtype::U64 => packed(fields.uint64_data.iter().map(|&v| v as i64), bits),
        Dtype::Bool => packed(fields.int32_data.iter().map(|&value| (value != 0).into()), bits),
        _ => packed(fields.int32_data.into_iter().map(i64::from), bits),
    };
    Some(bytes.into())
}

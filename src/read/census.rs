//! Measures a file before decoding it, without allocating.
//!
//! Two bytes of protobuf can decode to a hundred times as many, so the size of a file does not
//! bound the memory that decoding takes.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::proto;

#[derive(Default)]
pub struct Census {
    pub nodes: usize,
    /// An estimate of the decoded size, without text and tensor data.
    pub structure_bytes: usize,
}

pub enum Flaw {
    /// A field of the outermost message ends this many bytes after the file does.
    CutShort(u64),
    Garbled,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Model,
    Graph,
    Function,
    Node,
    Attribute,
    Tensor,
    SparseTensor,
    ValueInfo,
    Type,
    TensorType,
    TensorShape,
    Numbers,
    TensorData,
    Other,
}

impl Field {
    /// What a tag of this message holds, as in [`proto`]. No message contains its own kind.
    fn child(self, tag: u32) -> Self {
        match (self, tag) {
            (Self::Model, 7) => Self::Graph,
            (Self::Model, 25) => Self::Function,
            (Self::Graph, 1) | (Self::Function, 7) => Self::Node,
            (Self::Graph | Self::Attribute, 5) | (Self::SparseTensor, 1) => Self::Tensor,
            (Self::Graph, 11 | 12) => Self::ValueInfo,
            (Self::Graph, 15) => Self::SparseTensor,
            (Self::Node, 5) | (Self::Function, 11) => Self::Attribute,
            (Self::Attribute, 7 | 8) | (Self::Tensor, 1) => Self::Numbers,
            (Self::Tensor, 4 | 5 | 7 | 10 | 11) => Self::TensorData,
            (Self::ValueInfo, 2) => Self::Type,
            (Self::Type, 1) => Self::TensorType,
            (Self::TensorType, 2) => Self::TensorShape,
            _ => Self::Other,
        }
    }

    fn decoded_bytes(self, encoded: usize) -> usize {
        match self {
            Self::Function => size_of::<proto::Function>(),
            Self::Node => size_of::<proto::Node>(),
            Self::Attribute => size_of::<proto::Attribute>(),
            Self::Tensor | Self::SparseTensor => size_of::<proto::Tensor>(),
            Self::ValueInfo => size_of::<proto::ValueInfo>(),
            Self::Numbers => encoded.max(1).saturating_mul(size_of::<i64>()),
            Self::TensorData => 0,
            _ => size_of::<proto::Opset>(),
        }
    }
}

impl Census {
    /// Stops counting once the structure exceeds `most_bytes`.
    pub fn of(model: &[u8], most_bytes: usize) -> Result<Self, Flaw> {
        let mut census = Self::default();
        census.count(Field::Model, model, most_bytes)?;
        Ok(census)
    }

    fn count(&mut self, message: Field, mut rest: &[u8], most_bytes: usize) -> Result<(), Flaw> {
        while !rest.is_empty() && self.structure_bytes <= most_bytes {
            let (tag, payload) = next_field(&mut rest).map_err(|flaw| match message {
                Field::Model => flaw,
                _ => Flaw::Garbled,
            })?;
            let field = message.child(tag);
            self.nodes += usize::from(field == Field::Node);
            self.structure_bytes =
                self.structure_bytes.saturating_add(field.decoded_bytes(payload.len()));
            if !matches!(field, Field::Numbers | Field::TensorData | Field::Other) {
                self.count(field, payload, most_bytes)?;
            }
        }
        Ok(())
    }
}

/// Splits off one field. A varint has no payload.
fn next_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, &'a [u8]), Flaw> {
    let ends_in_a_varint = |bytes: &[u8]| bytes.len() < 10 && bytes.iter().all(|&byte| byte > 127);
    let flaw_at = |bytes| if ends_in_a_varint(bytes) { Flaw::CutShort(1) } else { Flaw::Garbled };
    let at_key = *rest;
    let (tag, wire_type) = decode_key(rest).map_err(|_| flaw_at(at_key))?;
    let at_value = *rest;
    let length = match wire_type {
        WireType::Varint => decode_varint(rest).map(|_| 0).map_err(|_| flaw_at(at_value))?,
        WireType::LengthDelimited => decode_varint(rest).map_err(|_| flaw_at(at_value))?,
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::StartGroup | WireType::EndGroup => return Err(Flaw::Garbled),
    };
    let missing = length.saturating_sub(rest.len() as u64);
    if missing > 0 {
        return Err(Flaw::CutShort(missing));
    }
    let (payload, after) = rest.split_at(length as usize);
    *rest = after;
    Ok((tag, payload))
}

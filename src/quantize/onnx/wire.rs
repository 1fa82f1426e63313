//! Protobuf messages as lists of fields, so that an edit keeps every field that it does not know.

use bytes::{Buf, Bytes};
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

/// A field's number in `onnx.proto`.
pub type Tag = u32;

#[derive(Clone, Debug, Default)]
pub struct Message(Vec<(Tag, Field)>);

#[derive(Clone, Debug)]
pub enum Field {
    Varint(u64),
    Bytes(Bytes),
    Fixed(WireType, Bytes),
    Message(Message),
}

impl Message {
    /// Splits bytes that the read stage has accepted. It stops at anything that ONNX cannot hold.
    pub fn decode(mut bytes: Bytes) -> Self {
        let field = || {
            let (tag, wire) = decode_key(&mut bytes).ok()?;
            let length = match wire {
                WireType::Varint => {
                    return Some((tag, Field::Varint(decode_varint(&mut bytes).ok()?)));
                }
                WireType::LengthDelimited => decode_varint(&mut bytes).ok()?.try_into().ok()?,
                WireType::ThirtyTwoBit => 4,
                WireType::SixtyFourBit => 8,
                WireType::StartGroup | WireType::EndGroup => return None,
            };
            let body = (length <= bytes.remaining()).then(|| bytes.split_to(length))?;
            let is_sized = wire == WireType::LengthDelimited;
            Some((tag, if is_sized { Field::Bytes(body) } else { Field::Fixed(wire, body) }))
        };
        Self(std::iter::from_fn(field).collect())
    }

    pub fn encode(&self) -> Bytes {
        let mut bytes = Vec::new();
        for (tag, field) in &self.0 {
            let (wire, number, body) = match field {
                Field::Varint(value) => (WireType::Varint, Some(*value), Bytes::new()),
                Field::Fixed(wire, body) => (*wire, None, body.clone()),
                Field::Bytes(_) | Field::Message(_) => {
                    let body = field.bytes();
                    (WireType::LengthDelimited, Some(body.len() as u64), body)
                }
            };
            encode_key(*tag, wire, &mut bytes);
            number.into_iter().for_each(|number| encode_varint(number, &mut bytes));
            bytes.extend_from_slice(&body);
        }
        bytes.into()
    }

    pub fn with(self, tag: Tag, field: impl Into<Field>) -> Self {
        self.with_all(tag, [field])
    }

    /// Appends to a repeated field, or sets a single one that is absent.
    pub fn with_all(mut self, tag: Tag, fields: impl IntoIterator<Item: Into<Field>>) -> Self {
        self.0.extend(fields.into_iter().map(|field| (tag, field.into())));
        self.0.sort_by_key(|(tag, _)| *tag);
        self
    }

    pub fn without(mut self, tag: Tag) -> Self {
        self.0.retain(|(own, _)| *own != tag);
        self
    }

    pub fn replacing(self, tag: Tag, fields: impl IntoIterator<Item: Into<Field>>) -> Self {
        self.without(tag).with_all(tag, fields)
    }

    /// Replaces each message of a repeated field with any number of others.
    pub fn mapping<I>(self, tag: Tag, change: impl FnMut(Self) -> I) -> Self
    where
        I: IntoIterator<Item = Self>,
    {
        let changed: Vec<_> = self.messages(tag).flat_map(change).collect();
        self.replacing(tag, changed)
    }

    pub fn messages(&self, tag: Tag) -> impl Iterator<Item = Self> {
        self.fields(tag).map(|field| match field {
            Field::Message(message) => message.clone(),
            _ => Self::decode(field.bytes()),
        })
    }

    /// A single message. Protobuf merges one that is written in several parts.
    pub fn message(&self, tag: Tag) -> Self {
        Self(self.messages(tag).flat_map(|part| part.0).collect())
    }

    pub fn texts(&self, tag: Tag) -> impl Iterator<Item = String> {
        self.fields(tag).map(|field| String::from_utf8_lossy(&field.bytes()).into_owned())
    }

    pub fn text(&self, tag: Tag) -> String {
        self.texts(tag).last().unwrap_or_default()
    }

    pub fn int(&self, tag: Tag) -> Option<i64> {
        match self.fields(tag).last()? {
            Field::Varint(value) => Some(*value as i64),
            _ => None,
        }
    }

    fn fields(&self, tag: Tag) -> impl Iterator<Item = &Field> {
        self.0.iter().filter(move |(own, _)| *own == tag).map(|(_, field)| field)
    }
}

impl Field {
    fn bytes(&self) -> Bytes {
        match self {
            Self::Varint(_) => Bytes::new(),
            Self::Bytes(bytes) | Self::Fixed(_, bytes) => bytes.clone(),
            Self::Message(message) => message.encode(),
        }
    }
}

impl From<i64> for Field {
    fn from(value: i64) -> Self {
        Self::Varint(value as u64)
    }
}

impl From<&str> for Field {
    fn from(text: &str) -> Self {
        Self::Bytes(Bytes::copy_from_slice(text.as_bytes()))
    }
}

impl From<Bytes> for Field {
    fn from(bytes: Bytes) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<Message> for Field {
    fn from(message: Message) -> Self {
        Self::Message(message)
    }
}

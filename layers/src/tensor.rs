//! Tensors as a file stores them, and as numbers in memory.

use serde::{Deserialize, Serialize};
use std::sync::Arc;

use bytes::Bytes;
use half::{bf16, f16};
use ndarray::{ArcArray, IxDyn};

/// An ONNX element type. All floats compute as `f32`; all others as `i64`, wrapped to their width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Dtype {
    Bool,
    U2,
    I4,
    U4,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Dtype {
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The room that one element takes in a file.
    pub fn bits(self) -> usize {
        match self {
            Self::U2 => 2,
            Self::I4 | Self::U4 => 4,
            Self::Bool | Self::I8 | Self::U8 => 8,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 16,
            Self::I32 | Self::U32 | Self::F32 => 32,
            Self::I64 | Self::U64 | Self::F64 => 64,
        }
    }

    /// What a cast to this type leaves of an integer: its low bits, or its truth.
    #[inline]
    pub fn wrap(self, value: i64) -> i64 {
        let spare = 64 - self.bits();
        match self {
            Self::Bool => i64::from(value != 0),
            _ if self.is_float() => value,
            _ if self.is_signed_integer() => (value << spare) >> spare,
            _ => (((value as u64) << spare) >> spare) as i64,
        }
    }
}

/// A constant in ONNX's raw layout: row-major, little-endian, narrow types packed low bits first.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    /// Its name in the model, or empty. For reports and rewriting, never for recognition.
    pub name: Arc<str>,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Bytes,
    /// Where a file holds exactly these bytes. Varint fields and folded constants have no place.
    pub place: Option<Place>,
}

impl Stored {
    pub fn element_count(&self) -> usize {
        self.shape.iter().product()
    }

    /// How many bytes it takes, whether or not they have been read.
    pub fn byte_count(&self) -> usize {
        (self.element_count() as u64 * self.dtype.bits() as u64).div_ceil(8) as usize
    }

    pub fn decode(&self) -> Tensor {
        match self.numbers() {
            Numbers::Floats(floats) => Tensor::floats(&self.shape, floats),
            Numbers::Ints(ints) => Tensor::ints(&self.shape, ints, self.dtype),
        }
    }

    pub(crate) fn numbers(&self) -> Numbers {
        use Numbers::{Floats, Ints};
        let wrap = |value| self.dtype.wrap(value);
        match (self.dtype, self.dtype.bits()) {
            (Dtype::F16, _) => Floats(self.words(|word| f16::from_le_bytes(word).to_f32())),
            (Dtype::Bf16, _) => Floats(self.words(|word| bf16::from_le_bytes(word).to_f32())),
            (Dtype::F32, _) => Floats(self.words(f32::from_le_bytes)),
            (Dtype::F64, _) => Floats(self.words(|word| f64::from_le_bytes(word) as f32)),
            (_, 64) => Ints(self.words(i64::from_le_bytes)),
            (_, 32) => Ints(self.words(|word| wrap(i32::from_le_bytes(word).into()))),
            (_, 16) => Ints(self.words(|word| wrap(i16::from_le_bytes(word).into()))),
            (_, 8) => Ints(self.words(|[byte]| wrap(byte.into()))),
            (_, bits) => {
                let code = |index: usize| {
                    wrap((self.bytes[index / (8 / bits)] >> (index % (8 / bits) * bits)).into())
                };
                Ints((0..self.element_count()).map(code).collect())
            }
        }
    }

    fn words<const N: usize, T>(&self, decode: impl Fn([u8; N]) -> T) -> Vec<T> {
        self.bytes.as_chunks().0.iter().map(|&word| decode(word)).collect()
    }
}

/// Elements in row-major order.
pub(crate) enum Numbers {
    Floats(Vec<f32>),
    Ints(Vec<i64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// Which of the model's files it is in. The ONNX file itself is the first.
    pub file: usize,
    pub offset: usize,
}

pub type Array<T> = ArcArray<T, IxDyn>;

/// Numbers in memory, with any strides. Cloning is cheap.
#[derive(Clone, Debug, PartialEq)]
pub enum Tensor {
    Float(Array<f32>),
    /// Integers or booleans of the given type.
    Int(Array<i64>, Dtype),
}

impl Tensor {
    /// Takes the values in row-major order, and panics unless they fill the shape.
    pub fn floats(shape: &[usize], values: Vec<f32>) -> Self {
        Self::Float(Array::from_shape_vec(shape, values).expect("one value per element"))
    }

    /// Takes the values in row-major order, and panics unless they fill the shape.
    pub fn ints(shape: &[usize], values: Vec<i64>, dtype: Dtype) -> Self {
        Self::Int(Array::from_shape_vec(shape, values).expect("one value per element"), dtype)
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Float(array) => array.shape(),
            Self::Int(array, _) => array.shape(),
        }
    }

    pub fn element_count(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn dtype(&self) -> Dtype {
        match self {
            Self::Float(_) => Dtype::F32,
            Self::Int(_, dtype) => *dtype,
        }
    }

    /// Encodes the numbers as a constant with no name and no place.
    pub fn to_stored(&self) -> Stored {
        let bytes: Vec<u8> = match self {
            Self::Float(array) => array.iter().flat_map(|value| value.to_le_bytes()).collect(),
            Self::Int(array, dtype) => packed(array.iter().copied(), dtype.bits()),
        };
        let (dtype, shape) = (self.dtype(), self.shape().to_vec());
        Stored { name: "".into(), dtype, shape, bytes: bytes.into(), place: None }
    }
}

/// The low `bits` of each value, in ONNX's raw layout.
pub fn packed(values: impl Iterator<Item = i64>, bits: usize) -> Vec<u8> {
    if bits >= 8 {
        return values.flat_map(|value| value.to_le_bytes().into_iter().take(bits / 8)).collect();
    }
    let codes: Vec<u8> = values.map(|value| value as u8 & ((1 << bits) - 1)).collect();
    let byte = |codes: &[u8]| codes.iter().rev().fold(0, |byte, code| (byte << bits) | code);
    codes.chunks(8 / bits).map(byte).collect()
}

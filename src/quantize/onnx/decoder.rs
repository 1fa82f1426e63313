//! Spells packed tensors, and the nodes that decode them, in standard ONNX.
//!
//! A `Mul` follows every `DequantizeLinear`. Without it ONNX Runtime would fuse that node and
//! its `MatMul` into a kernel that rounds activations, and so gives other answers than a plan.

use half::f16;
use ndarray::Array2;
use oneplan_layers::tensor::packed;

use super::schema::*;
use super::wire::Message;
use crate::quantize::encoding::{Codes, Encoding, Packed};
use crate::quantize::targets::Target;

pub struct Decoder<'a> {
    pub nodes: Vec<Message>,
    pub tensors: Vec<Message>,
    names: &'a mut Names,
}

impl<'a> Decoder<'a> {
    pub fn new(names: &'a mut Names) -> Self {
        Self { nodes: Vec::new(), tensors: Vec::new(), names }
    }

    /// Defines the target's name anew, unless the tensor is unchanged.
    pub fn add(&mut self, target: &Target, packed: &Packed) -> bool {
        let (name, shape) = (&*target.stored.name, &target.stored.shape);
        match packed {
            Packed::F32 => return false,
            Packed::F16 => self.halves(name, shape, target.floats()),
            Packed::Codes(codes) if shape.len() == 2 => self.dequantized(name, target, codes),
            Packed::Codes(codes) => {
                let matrix = self.names.fresh(name, "matrix");
                self.dequantized(&matrix, target, codes);
                let sizes = shape.iter().flat_map(|&size| (size as i64).to_le_bytes()).collect();
                let sizes = self.tensor(name, "shape", INT64, &[shape.len()], sizes);
                self.nodes.push(node("Reshape", &[&matrix, &sizes], name));
            }
        }
        true
    }

    fn halves(&mut self, name: &str, shape: &[usize], values: impl IntoIterator<Item = f32>) {
        let bytes = values.into_iter().flat_map(|value| f16::from_f32(value).to_le_bytes());
        let halves = self.tensor(name, "f16", FLOAT16, shape, bytes.collect());
        self.nodes
            .push(node("Cast", &[&halves], name).with(NODE_ATTRIBUTE, int_attribute("to", FLOAT)));
    }

    fn dequantized(&mut self, name: &str, target: &Target, codes: &Codes) {
        let (data_type, bits) =
            if codes.encoding == Encoding::Int8 { (INT8, 8) } else { (INT4, 4) };
        let values = target.as_stored(codes.values.view());
        let bytes = packed(values.iter().map(|&code| code.into()), bits);
        let stored = self.tensor(name, "codes", data_type, values.shape(), bytes);
        let unit = self.floats(name, "unit", &[], &[codes.unit]);
        // A block of zeros decodes to zeros at any scale, so it may have the positive scale that tools expect.
        let scales: Array2<f32> = target
            .as_stored(codes.scales.view())
            .mapv(|scale| if scale == 0.0 { 1.0 } else { scale / codes.unit });
        let depth = target.depth_axis as i64;
        let (scale, attributes) = match codes.encoding {
            Encoding::Int4 { block } => {
                let scale = self.names.fresh(name, "scale");
                self.halves(&scale, scales.shape(), scales.iter().copied());
                (scale, vec![("axis", depth), ("block_size", block as i64)])
            }
            _ => (self.floats(name, "scale", &[scales.len()], &scales), vec![("axis", 1 - depth)]),
        };
        let zero = codes.zeros.as_ref().map(|zeros| {
            self.tensor(name, "zero", INT8, &[zeros.len()], bytemuck::pod_collect_to_vec(zeros))
        });
        let part = self.names.fresh(name, "part");
        let attributes = attributes.into_iter().map(|(name, value)| int_attribute(name, value));
        let dequantize = node("DequantizeLinear", &[&stored, &scale], &part)
            .with_all(NODE_INPUT, zero.as_deref());
        self.nodes.push(dequantize.with_all(NODE_ATTRIBUTE, attributes));
        self.nodes.push(node("Mul", &[&part, &unit], name));
    }

    fn floats<'v>(
        &mut self,
        stem: &str,
        purpose: &str,
        shape: &[usize],
        values: impl IntoIterator<Item = &'v f32>,
    ) -> String {
        let bytes = values.into_iter().flat_map(|value| value.to_le_bytes());
        self.tensor(stem, purpose, FLOAT, shape, bytes.collect())
    }

    fn tensor(
        &mut self,
        stem: &str,
        purpose: &str,
        data_type: i64,
        shape: &[usize],
        bytes: Vec<u8>,
    ) -> String {
        let name = self.names.fresh(stem, purpose);
        self.tensors.push(tensor(&name, data_type, shape, bytes.into()));
        name
    }
}

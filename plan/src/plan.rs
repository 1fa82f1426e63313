//! The types that a `.plan.json` file spells out.

use serde::{Deserialize, Serialize};

use crate::lists::{DispatchList, UploadList};
use crate::pipeline::Pipeline;

/// The newest format version. Each only adds to the one before, so all of them play alike.
pub const FORMAT: u32 = 2;
/// How close to the ONNX model an answer is, unless the user trades that for speed.
pub const TOLERANCE: f32 = 2e-4;
/// The buffer that each call writes: [`HEADER_WORDS`] words, then every input, dense.
pub const CALL_BUFFER: usize = 0;
/// The buffer that each call reads back: every output as dense `f32`.
pub const RESULT_BUFFER: usize = 1;
/// The header holds the size of each dimension, and in its last word a bit per changed input.
pub const HEADER_WORDS: usize = 16;
/// The words that a dispatch can pass to its kernel.
pub const MOST_ARGUMENTS: usize = 64;

/// Everything that a runtime needs to play one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Plan {
    /// The format version.
    pub format: u32,
    /// The options that the plan was compiled with. Runtimes ignore them.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub options: serde_json::Map<String, serde_json::Value>,
    /// The files that the plan needs. The first is the ONNX model.
    pub files: Vec<File>,
    /// Sizes that a call chooses. The first is the batch, along which a call may be split.
    pub dims: Vec<Dim>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// How text fills each input, for a model that scores text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<Vec<Role>>,
    /// What turns text into ids, for a model that takes a tokenizer's. Players ignore it.
    /// Without this field it is the `tokenizer.json` that lies beside the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokenizer: Option<Tokenizer>,
    /// The model's layers, which the CPU player computes. GPU players never fetch it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layers: Option<File>,
    /// What lies around the model's own arithmetic. GPU players ignore it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<Pipeline>,
    /// An output is right within `tolerance * max(1, |expected|)`.
    pub tolerance: f32,
    pub kernels: Vec<Kernel>,
    /// Fills the buffers that all variants share.
    pub load: Load,
    /// The sizes in bytes of the buffers that each session keeps between its calls. They start as
    /// zeros, and every kernel may read and write them in group 1. The batch is then at most 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub state: Vec<u32>,
    /// Ways to answer a call, best first. See [`Variant::batch`] for the choice.
    pub variants: Vec<Variant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct File {
    /// Relative to the plan, with `/` between its parts and no `..`.
    /// A `.wgsl` or `.tokenizer.json` file is measured and hashed without its carriage returns.
    pub path: String,
    pub size: u64,
    pub sha256: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Tokenizer {
    /// The plan's own copy of the model's `tokenizer.json`, if the model came with one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<File>,
}

/// A size from 1 to `max` that a call chooses through the shapes of its inputs.
/// The batch can only be the first axis of a shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Dim {
    pub name: String,
    pub max: u32,
}

/// One axis of an input or output: a fixed length, or `[factor, dim]` for a multiple of a dimension.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Extent {
    Fixed(u32),
    Scaled(u32, usize),
}

/// A tensor that a call supplies. Without a leading batch axis, the whole batch shares it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Input {
    pub name: String,
    pub shape: Vec<Extent>,
    /// The least and greatest valid value. Zero is always valid.
    pub range: [i32; 2],
    #[serde(rename = "type", default, skip_serializing_if = "Element::is_integer")]
    pub element: Element,
}

/// What each word of an input holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Element {
    /// An integer, or a boolean as 0 or 1.
    #[default]
    I32,
    F32,
}

impl Element {
    fn is_integer(&self) -> bool {
        *self == Self::I32
    }
}

/// A tensor of `f32`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Output {
    pub name: String,
    pub shape: Vec<Extent>,
}

/// What text puts into one input. The first output then holds a logit per option slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// `[.., length]`: each UTF-8 byte of the context plus 1, padded with 0.
    Context,
    /// `[.., length]`: 1 where the context has a byte.
    ContextMask,
    /// `[.., slots, length]`: each option, encoded like the context.
    Options,
    /// `[.., slots, length]`: 1 where an option has a byte.
    OptionsMask,
    /// `[.., slots]`: 1 where a slot holds an option.
    Slots,
}

/// A WGSL entry point. In group 0, binding 0 is the call header and binding 1 the dispatch's
/// arguments, both uniform. Storage buffers follow from binding 2, the read-only ones first.
/// Its loops must end, and it must write workgroup memory before reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Kernel {
    /// Its module, as an index into [`Plan::files`].
    pub file: usize,
    pub entry: String,
    /// How many of its storage buffers are read-only.
    pub reads: usize,
}

/// Work that is done once. Buffers are numbered in one sequence: the call buffer, the result
/// buffer, [`Load::buffers`], and then either [`Load::staging`] or a variant's own buffers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Load {
    /// The sizes in bytes of the buffers that last as long as the model.
    pub buffers: Vec<u32>,
    /// The sizes in bytes of the buffers that are freed after loading.
    pub staging: Vec<u32>,
    pub uploads: Vec<Upload>,
    /// These run in order after the uploads. Every dimension reads as 0.
    pub dispatches: Vec<Dispatch>,
}

/// Copies a byte range of a file into a buffer, padded with zeros to a multiple of 4.
/// JSON has it as `[file, from, length, buffer, to]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(from = "UploadList", into = "UploadList")]
pub struct Upload {
    pub file: usize,
    pub from: u64,
    pub length: u32,
    pub buffer: usize,
    /// A multiple of 4.
    pub to: u32,
}

/// One run of a kernel. JSON has it as `[kernel, buffers, arguments, workgroups, when?]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(from = "DispatchList", into = "DispatchList")]
pub struct Dispatch {
    /// An index into [`Plan::kernels`].
    pub kernel: usize,
    /// The buffers for bindings 2 and up.
    pub buffers: Vec<usize>,
    /// At most [`MOST_ARGUMENTS`] words for binding 1, which is padded with zeros.
    pub arguments: Vec<u32>,
    /// How many workgroups run along one to three axes.
    pub workgroups: Vec<Count>,
    /// A bit per input: the dispatch is skipped unless one of them has changed.
    pub when: Option<u32>,
}

/// A whole number that depends on the dimensions of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Count {
    Fixed(u32),
    /// `[dim]`: the size of a dimension.
    Dim([usize; 1]),
    /// `[left, operator, right]`.
    Formula(Box<(Count, Operator, Count)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Operator {
    #[serde(rename = "+")]
    Add,
    #[serde(rename = "*")]
    Multiply,
    #[serde(rename = "/")]
    DivideRoundingUp,
    #[serde(rename = "//")]
    DivideRoundingDown,
}

/// One way to answer a call. A runtime builds and probes it just before its first answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Variant {
    pub name: String,
    /// WebGPU features that the device must have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
    /// WebGPU limits that the device must reach, where they exceed compatibility mode's defaults.
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub limits: std::collections::BTreeMap<String, u32>,
    /// The largest batch that it holds, given the other dimensions; it may be 0. Of the variants
    /// that the device offers and whose probe passes, a call takes the first that holds its
    /// batch. If none does, the call is split into pieces that the roomiest one holds.
    pub batch: Count,
    /// The sizes in bytes of its call buffer, its result buffer and then its own buffers.
    pub buffers: Vec<u32>,
    pub dispatches: Vec<Dispatch>,
    /// Dispatches that follow those, several times over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<Repeat>,
    /// Among how many submits a call shares out its dispatches, evenly and in order, so that none
    /// outlasts a slow GPU's watchdog. Without it there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submits: Option<Count>,
    /// What its probe allows, where that is less than [`Plan::tolerance`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f32>,
    pub probe: Probe,
}

/// A loop that stays on the GPU, such as one turn for each token that a call generates.
/// Every turn has the same arguments, so its kernels keep their position in a buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Repeat {
    /// It may be 0.
    pub times: Count,
    pub dispatches: Vec<Dispatch>,
}

/// A known answer, which catches a GPU or driver that computes wrongly.
///
/// Each input element, in call-buffer order, steps `state = state * 1664525 + 1013904223`
/// (modulo 2^32, from `seed`). It is 0 if the top two bits of `state` are clear or its input's
/// greatest value `max` is 0, and `1 + (state >> 8) % max` otherwise. An input of `f32` gets
/// the same whole numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Probe {
    pub seed: u32,
    /// The size of each dimension.
    pub dims: Vec<u32>,
    /// The `max` of each input, in place of the end of its range.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub greatest: Vec<u32>,
    /// `[index, value]`: words that the result buffer must hold, within the tolerance.
    pub samples: Vec<(u32, f32)>,
}

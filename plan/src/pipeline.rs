//! What a task needs to know to turn text or images into a call, and its outputs into an answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::File;

/// The settings that lie beside a model on the hub, read once by the compiler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Pipeline {
    pub task: Task,
    /// What fills each of the plan's inputs.
    pub inputs: Vec<Content>,
    /// The most tokens in a text, where that is less than the plan's dimensions allow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub padding: Option<Padding>,
    /// Text that goes before a query, a document and so on, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prompts: BTreeMap<String, String>,
    /// The name of each class.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// The ids that end generation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub end_tokens: Vec<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chat_template: Option<File>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Normalization>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Embed,
    Classify,
    Rerank,
    Tag,
    Generate,
}

/// What a pipeline puts into one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Ids,
    /// 1 where there is a token.
    Mask,
    /// Which text of a pair each token is from.
    Segments,
    Positions,
    Pixels,
    /// Uniform numbers from 0 to 1, with which kernels sample.
    Noise,
    /// The settings of the sampler, such as its temperature.
    Settings,
}

/// What fills the shorter texts of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Padding {
    pub id: u32,
    pub side: Side,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Side {
    Left,
    Right,
}

/// A channel's value from 0 to 1 becomes `(value - mean) / deviation`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Normalization {
    pub mean: Vec<f32>,
    pub deviation: Vec<f32>,
}

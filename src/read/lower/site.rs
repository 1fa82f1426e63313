//! What the rule for an operator is given, and what it gives back.

use crate::error::Code;
use crate::graph::{Origin, ValueId};
use crate::read::proto;
use crate::{Refusal, Result};

pub type Attributes<'a> = Vec<(&'a str, &'a proto::Attribute)>;

/// A node with its names and attribute references resolved.
pub struct Site<'a> {
    pub node: &'a proto::Node,
    /// The imported version of the node's domain.
    pub version: Option<i64>,
    pub inputs: Vec<Option<ValueId>>,
    pub attributes: Attributes<'a>,
    pub origin: &'a Origin,
}

/// The leading outputs of a node, or `None` if its operator is unknown.
pub type Outputs = Result<Option<Vec<ValueId>>>;

/// A known operator is used in a way that oneplan does not read.
pub fn unsupported(difference: impl Into<String>) -> Refusal {
    Refusal::new(
        Code::UnsupportedOperator,
        difference,
        "export the model without this feature, or run it with ONNX Runtime",
    )
}

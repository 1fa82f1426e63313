//! Why a node could not be restated.

use oneplan_layers::size::DimId;

use crate::Refusal;
use crate::error::Code;

pub type Tidied<T> = Result<T, Trouble>;

#[derive(Debug)]
pub enum Trouble {
    Refused(Box<Refusal>),
    /// The node makes sense if two dynamic dimensions are one, so tidying starts over with that.
    SameDims(DimId, DimId),
    /// The node looks up an input that earlier ones took for a mask, so tidying starts over.
    IdsTakenForFlags,
}

pub const USE_KNOWN_LAYERS: &str = "express this step with the layers in docs/supported.md, \
    or run this model with ONNX Runtime";

impl Trouble {
    pub fn new(code: Code, difference: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Refused(Box::new(Refusal::new(code, difference, remedy)))
    }

    /// The node is valid ONNX, but nothing that a layer does.
    pub fn unsupported(what_it_does: &str) -> Self {
        Self::new(
            Code::UnsupportedLayer,
            format!("it {what_it_does}, which no pattern does"),
            USE_KNOWN_LAYERS,
        )
    }

    pub fn mixes_axes() -> Self {
        Self::unsupported("regroups elements across unrelated axes")
    }

    pub fn needs_fixed_size(why: &str) -> Self {
        let remedy = "export the model with a fixed size for that axis";
        Self::new(
            Code::DynamicSize,
            format!("it {why}, so one plan cannot serve every size"),
            remedy,
        )
    }
}

/// The node breaks the rules of its own operator.
impl From<String> for Trouble {
    fn from(fault: String) -> Self {
        let remedy = "export the model again, and test it with onnx.checker and ONNX Runtime";
        Self::new(Code::InvalidNode, format!("it is not valid ONNX: {fault}"), remedy)
    }
}

impl From<&str> for Trouble {
    fn from(fault: &str) -> Self {
        fault.to_owned().into()
    }
}

//! The errors that every part of the reader raises.

use crate::Error;
use crate::error::Code;

/// The file decodes, but breaks a rule of ONNX.
pub fn malformed(fault: impl std::fmt::Display) -> Error {
    Error::unreadable(
        format!("the model is not valid ONNX: {fault}"),
        "export it again, and confirm the result with onnx.checker.check_model",
    )
}

/// The model is past one of the [`limits`](crate::graph::limits).
pub fn too_large(what: &str, limit: impl std::fmt::Display) -> Error {
    Error::refused(
        Code::TooLarge,
        format!("the model exceeds the limit of {limit} {what}"),
        "oneplan is for small transformers (see docs/limits.md); use ONNX Runtime for this one",
    )
}

//! Decodes a model file, or says what the file is instead.

use bytes::Bytes;
use oneplan_format::Error as PlanError;
use prost::Message;

use super::census::{Census, Flaw};
use super::faults::too_large;
use super::proto;
use crate::error::Quoted;
use crate::graph::limits;
use crate::{Error, Result};

/// The key of `ir_version`, the field that every ONNX writer puts first.
const FIRST_BYTE: u8 = 0x08;
const FETCH_AGAIN: &str = "download or export the file again";

pub fn decode(name: &str, bytes: &Bytes) -> Result<proto::Model> {
    check_genuine(name, bytes)?;
    if bytes.len() as u64 > limits::FILE_BYTES {
        return Err(too_large("bytes in a file", limits::FILE_BYTES));
    }
    let flawed = |flaw| flawed(name, bytes, flaw);
    let census = Census::of(bytes, limits::STRUCTURE_BYTES).map_err(flawed)?;
    if census.nodes > limits::NODES {
        return Err(too_large("nodes", limits::NODES));
    }
    if census.structure_bytes > limits::STRUCTURE_BYTES {
        return Err(too_large("bytes of nodes and attributes", limits::STRUCTURE_BYTES));
    }
    let model = proto::Model::decode(bytes.clone()).map_err(|_| flawed(Flaw::Garbled))?;
    if model.graph.is_none() || model.opsets.is_empty() {
        // A cut between two fields leaves valid protobuf, and writers put the opsets last.
        return Err(flawed(Flaw::CutShort(1)));
    }
    Ok(model)
}

/// Recognises the files that commonly arrive in place of a model or its data.
pub fn check_genuine(name: &str, bytes: &[u8]) -> Result<()> {
    let (what, remedy) = match PlanError::impostor(name, bytes) {
        Some(PlanError::LfsPointer(_)) => {
            ("is a Git LFS pointer, not the file that it points to", "run `git lfs pull`")
        }
        Some(PlanError::HtmlPage(_)) => (
            "is an HTML page, probably a server's error or preview page",
            "download it from the raw file's address (on Hugging Face, /resolve/ and not /blob/)",
        ),
        _ if bytes.is_empty() => ("is empty", FETCH_AGAIN),
        _ if bytes.starts_with(b"PK\x03\x04") => (
            "is a ZIP archive, such as a PyTorch checkpoint",
            "unpack the archive, or export the checkpoint with torch.onnx.export",
        ),
        _ => return Ok(()),
    };
    Err(Error::unreadable(format!("{} {what}", Quoted(name)), remedy))
}

fn flawed(name: &str, bytes: &[u8], flaw: Flaw) -> Error {
    let (name, length) = (Quoted(name), bytes.len() as u64);
    match flaw {
        _ if bytes.first() != Some(&FIRST_BYTE) => Error::unreadable(
            format!("{name} is not an ONNX model"),
            "pass a .onnx file, such as torch.onnx.export writes",
        ),
        Flaw::CutShort(missing) => {
            let whole = length.saturating_add(missing);
            let cause = format!("{name} is truncated: it has {length} bytes of at least {whole}");
            Error::unreadable(cause, FETCH_AGAIN)
        }
        Flaw::Garbled => Error::unreadable(
            format!("{name} is damaged: its protobuf does not decode"),
            FETCH_AGAIN,
        ),
    }
}

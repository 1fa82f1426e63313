//! Restates one ONNX node, of any supported opset, in the operators of [`Op`](crate::graph::Op).

mod attention;
mod build;
mod compound;
mod invocation;
mod microsoft;
mod rounded;
mod sequence;
mod site;
mod standard;

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::Arc;

use invocation::Invocation;
pub use site::{Attributes, Site};
use site::{Outputs, unsupported};

use super::draft::Draft;
use super::faults::malformed;
use super::files::Files;
use super::obstacle::Obstacle;
use super::proto;
use crate::error::{Code, Quoted};
use crate::graph::ValueId;
use crate::{Error, Result};

const STANDARD: &str = "";
const MICROSOFT: &str = "com.microsoft";

/// Before 7, broadcasting had other rules. The last is the newest whose changes were checked.
const STANDARD_OPSETS: RangeInclusive<i64> = 7..=29;
const MICROSOFT_OPSETS: RangeInclusive<i64> = 1..=1;

/// A domain's usual spelling.
pub fn domain(name: &str) -> &str {
    if name == "ai.onnx" { STANDARD } else { name }
}

pub fn is_built_in(domain: &str) -> bool {
    matches!(domain, STANDARD | MICROSOFT)
}

/// Gives a value for each of the node's outputs. Those that are unsupported are obstacles.
pub fn node(site: Site, draft: &RefCell<Draft>, files: &RefCell<Files>) -> Result<Vec<ValueId>> {
    let (mut outputs, obstacle) = match lowered(&site, draft, files) {
        Ok(Some(outputs)) if outputs.len() >= site.node.outputs.len() => return Ok(outputs),
        Ok(Some(outputs)) => {
            let refusal = unsupported(format!("only its first {} can be used", count(&outputs)));
            (outputs, Obstacle::Detail(Arc::new(refusal)))
        }
        Ok(None) => (Vec::new(), Obstacle::Operator(full_name(site.node).into())),
        Err(Error::Refused(refusal)) => (Vec::new(), Obstacle::Detail(refusal.into())),
        Err(error) => return Err(error),
    };
    let rest = site.node.outputs.len() - outputs.len();
    outputs.extend(draft.borrow_mut().node(Err(obstacle), site.inputs, rest, site.origin));
    Ok(outputs)
}

fn lowered(site: &Site, draft: &RefCell<Draft>, files: &RefCell<Files>) -> Outputs {
    let (opsets, lower): (_, fn(&Invocation) -> Outputs) = match domain(&site.node.domain) {
        STANDARD => (STANDARD_OPSETS, standard::lower),
        MICROSOFT => (MICROSOFT_OPSETS, microsoft::lower),
        _ => return Ok(None),
    };
    let version = site.version.ok_or_else(|| {
        malformed(format!("it imports no opset for the domain {}", Quoted(&site.node.domain)))
    })?;
    if !opsets.contains(&version) {
        let (first, last) = opsets.into_inner();
        return Err(Error::refused(
            Code::UnsupportedOperator,
            format!("it has opset {version}, and oneplan reads opsets {first} to {last}"),
            "export with opset_version=17, or convert the file with onnx.version_converter",
        ));
    }
    let invocation = Invocation::new(site, version, draft, files);
    let outputs = lower(&invocation)?;
    if outputs.is_some() {
        invocation.check_all_used()?;
    }
    Ok(outputs)
}

fn full_name(node: &proto::Node) -> String {
    match domain(&node.domain) {
        STANDARD => node.op.clone(),
        domain => format!("{domain}.{}", node.op),
    }
}

fn count(outputs: &[ValueId]) -> String {
    if outputs.len() == 1 { "output".to_owned() } else { format!("{} outputs", outputs.len()) }
}

//! Checks that generated WGSL will compile on every WebGPU.

use naga::valid::{Capabilities, FunctionInfo, ValidationFlags, Validator};
use naga::{Block, Expression, Function, Statement, TypeInner};

use crate::error::{Error, Result};

/// WebGPU's default limits on one workgroup.
const MOST_THREADS: usize = 256;
const MOST_SHARED_BYTES: u32 = 16_384;

/// Gives the size of each entry point's workgroup.
pub fn validate(code: &str) -> Result<Vec<usize>> {
    let module =
        naga::front::wgsl::parse_str(code).map_err(|error| fault(error.emit_to_string(code)))?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::empty());
    let info = validator.validate(&module).map_err(|error| fault(error.emit_to_string(code)))?;

    let sizes = module.entry_points.iter().map(|entry| entry.workgroup_size);
    let threads = Vec::from_iter(sizes.map(|size| size.iter().product::<u32>() as usize));
    let variables = module.global_variables.iter().map(|(_, variable)| variable);
    let mut shared = variables.filter(|variable| variable.space == naga::AddressSpace::WorkGroup);
    if threads.iter().any(|&threads| threads > MOST_THREADS)
        || shared
            .any(|memory| module.types[memory.ty].inner.size(module.to_ctx()) > MOST_SHARED_BYTES)
    {
        return Err(fault("a workgroup exceeds WebGPU's default limits".into()));
    }

    let helpers = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let entries = module.entry_points.iter().enumerate();
    let mut all =
        helpers.chain(entries.map(|(at, entry)| (&entry.function, info.get_entry_point(at))));
    if all.any(|(function, info)| stores_by_variable(&module, function, info, &function.body)) {
        return Err(fault("it stores to part of a vector or matrix by a variable".into()));
    }
    Ok(threads)
}

/// Such a store is valid WGSL, but FXC, which wgpu may use on Direct3D 12, rejects it (X3500).
fn stores_by_variable(
    module: &naga::Module,
    function: &Function,
    info: &FunctionInfo,
    block: &Block,
) -> bool {
    let within = |block| stores_by_variable(module, function, info, block);
    let is_array =
        |pointer: naga::Handle<Expression>| match *info[pointer].ty.inner_with(&module.types) {
            TypeInner::Pointer { base, .. } => {
                matches!(module.types[base].inner, TypeInner::Array { .. })
            }
            _ => false,
        };
    block.iter().any(|statement| match statement {
        Statement::Store { pointer, .. } => {
            matches!(function.expressions[*pointer], Expression::Access { base, .. } if !is_array(base))
        }
        Statement::Block(block) => within(block),
        Statement::If { accept, reject, .. } => within(accept) || within(reject),
        Statement::Loop { body, continuing, .. } => within(body) || within(continuing),
        Statement::Switch { cases, .. } => cases.iter().any(|case| within(&case.body)),
        _ => false,
    })
}

fn fault(cause: String) -> Error {
    Error::bug(format!("the WGSL that it generated is not valid: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_array_is_stored_to_by_a_variable() {
        let storing = |kind: &str, zero: &str| {
            validate(&format!(
                "@compute @workgroup_size(1) fn main() {{
                    var v: {kind};
                    for (var i = 0; i < 4; i++) {{ v[i] = {zero}; }}
                }}"
            ))
        };
        assert!(storing("array<vec4f, 4>", "vec4f()").is_ok());
        for (kind, zero) in [("vec4f", "0"), ("mat4x4f", "vec4f()")] {
            assert!(storing(kind, zero).is_err_and(|error| error.to_string().contains("variable")));
        }
    }
}

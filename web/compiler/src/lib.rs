//! The compiler as a WebAssembly module, which `web/src/compiler.ts` drives.
//!
//! The two sides exchange a list of byte buffers. The host pushes a JSON request and then the
//! files that it names; [`compile`] replaces them with a JSON reply and the files that that names.

use std::cell::RefCell;
use std::io;

use bytes::Bytes;
use oneplan::layers::Model;
use oneplan::{Error, Options, Result};
use serde::Deserialize;
use serde_json::{Value, json};

thread_local! {
    static BUFFERS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Deserialize)]
struct Request {
    /// The ONNX file, and then any files of external data.
    files: Vec<String>,
    options: Options,
}

/// Appends a buffer, and returns where the host should write its contents.
#[unsafe(no_mangle)]
pub extern "C" fn push(length: usize) -> *mut u8 {
    BUFFERS.with_borrow_mut(|buffers| {
        let mut buffer = vec![0; length];
        let address = buffer.as_mut_ptr();
        buffers.push(buffer);
        address
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn address(index: usize) -> *const u8 {
    BUFFERS.with_borrow(|buffers| buffers[index].as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn length(index: usize) -> usize {
    BUFFERS.with_borrow(|buffers| buffers[index].len())
}

#[unsafe(no_mangle)]
pub extern "C" fn compile() {
    let given: Vec<_> = BUFFERS.take().into_iter().map(Bytes::from).collect();
    let (reply, files) = answer(&given[0], &given[1..]).unwrap_or_else(|error| {
        let refused = matches!(error, Error::Refused(_));
        (json!({ "error": error.to_string(), "refused": refused }), Vec::new())
    });
    let files = files.into_iter().map(Vec::from);
    BUFFERS.set([reply.to_string().into_bytes()].into_iter().chain(files).collect());
}

fn answer(request: &[u8], contents: &[Bytes]) -> Result<(Value, Vec<Bytes>)> {
    let Request { files, options } = serde_json::from_slice(request).map_err(|error| {
        Error::unreadable(format!("bad options: {error}"), "see the type CompileOptions")
    })?;
    let sidecar = |name: &str| match files.iter().position(|file| file == name) {
        Some(index) => Ok(contents[index].clone()),
        None => Err(io::ErrorKind::NotFound.into()),
    };
    let graph = oneplan::read::read(&files[0], contents[0].clone(), &sidecar)?;
    let compiled = oneplan::compile(&graph, &options)?;
    let (names, generated): (Vec<_>, _) = compiled.generated().into_iter().unzip();
    let layers = layers(&compiled.model);
    Ok((json!({ "files": names, "layers": layers, "notes": graph.notes }), generated))
}

fn layers(model: &Model) -> Vec<Value> {
    let layers = model.layers.iter().map(|layer| {
        json!({
            "pattern": layer.pattern,
            "reads": layer.kind.operands(),
            "rows": layer.rows.spelled(|dim| model.dims[dim].name.clone()),
            "width": layer.width,
            "nodes": layer.nodes.len(),
        })
    });
    layers.collect()
}

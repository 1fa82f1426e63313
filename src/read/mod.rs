//! The read stage: ONNX bytes to a [`Graph`]. Opset differences end here.
//!
//! `container` checks the file and decodes it into `proto` messages, `body` sorts each list of
//! nodes, `inline` walks them through function calls, and `lower` restates each operator in a
//! `draft`, of which the part that the outputs need becomes the graph.

mod body;
mod census;
mod constants;
mod container;
mod disk;
mod draft;
mod faults;
mod files;
mod inline;
mod inputs;
mod lower;
mod obstacle;
mod proto;
mod stand_ins;

use std::io;
use std::path::Path;

use bytes::Bytes;
use oneplan_layers::tensor::Stored;

pub use self::disk::{Confinement, load};
pub use self::files::Sidecar;
use crate::Result;
use crate::graph::Graph;

/// Reads a model from memory. `name` is its file name, without a folder. `sidecar` is only ever
/// asked for relative paths without `..`.
pub fn read(name: &str, bytes: Bytes, sidecar: Sidecar) -> Result<Graph> {
    let model = container::decode(name, &bytes)?;
    inline::graph(&model, files::Files::new(name, bytes, sidecar))
}

/// Reads a model, and any external data beside it, from disk.
pub fn read_file(path: &Path) -> Result<Graph> {
    let bytes = load(path).map_err(|error| files::unloadable(path, &error))?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let folder = Confinement::new(&path.with_file_name(""), path);
    read(&name, bytes, &|sidecar| folder.load(sidecar))
}

/// Reads one encoded `TensorProto` of the file that `graph` came from, wherever its data lies.
/// Places in external files are not those of `graph`.
pub fn tensor(encoded: &Bytes, graph: &Graph) -> Result<Stored> {
    let sidecar = |path: &str| {
        let file = graph.files.iter().find(|file| file.path == path);
        file.map(|file| file.bytes.clone()).ok_or(io::ErrorKind::NotFound.into())
    };
    let model = &graph.files[0];
    constants::stored(encoded, &mut files::Files::new(&model.path, model.bytes.clone(), &sidecar))
}

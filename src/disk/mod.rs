//! Compiling from files to files. Only the model is published, and nothing of the user's is lost.

mod publish;
mod staging;
pub mod tokenizer;

use std::path::Path;

pub use publish::{Existing, is_input, refuse_to_overwrite};
pub use staging::{interruption, write_files};

use crate::{Compiled, Options, Result, compile, read};

/// Reads and compiles an ONNX file, and pins the tokenizer that lies with it.
pub fn compile_file(model: impl AsRef<Path>, options: &Options) -> Result<Compiled> {
    compile(&read::read_file(model.as_ref())?, options)?.with_tokenizer_of(model.as_ref())
}

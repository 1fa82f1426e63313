//! Rewrites a model as a smaller, standard ONNX file that keeps its decisions.
//!
//! `targets` finds the tensors behind the recognised layers, `mix` picks an `encoding` for each,
//! `calibrate` runs the `samples` to `round` them with `feedback`, and `onnx` writes the file.
//! The `report` comes from reading that file back.

mod calibrate;
mod encoding;
mod feedback;
mod mix;
mod onnx;
mod random;
mod report;
mod round;
mod samples;
mod stream;
mod targets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::{fmt, io};

use bytes::Bytes;
use ndarray::{Array2, ArrayView2};
use oneplan_compute::Evaluator;
use oneplan_compute::numeric::Arithmetic;
use oneplan_format::{Call, Plan};
use oneplan_layers::Model;
use rayon::prelude::*;

use self::calibrate::Calibration;
use self::encoding::Packed;
use self::mix::Menu;
use self::onnx::Document;
pub use self::onnx::is_quantized_from;
pub use self::report::{Agreement, Difference, Report, Sample};
pub use self::samples::Source;
use self::samples::{Batch, Samples};
use crate::graph::Graph;
use crate::product::matmul;
use crate::{Error, Result, read, recognise};

/// A last bit can tip a weight to another code, and the file must not depend on the machine.
const ARITHMETIC: Arithmetic = Arithmetic::Reproducible;

/// The narrowest type that weights may get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    Int8,
    Int4,
}

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    pub format: Format,
    /// The most bytes that the file may take. Tensors get wider types where they help most.
    pub max_size: Option<usize>,
    /// Typical inputs. Without any, random ones are generated.
    pub calibration: &'a [Call],
    /// The inputs to measure on. Without any, a part of `calibration` is held out.
    pub cases: &'a [Call],
}

pub struct Quantized {
    /// A complete ONNX file, with no external data.
    pub bytes: Bytes,
    pub report: Report,
}

/// Hears the name of a stage, how many of its steps are done, and how many it has.
pub type Progress<'a> = &'a dyn Fn(&'static str, usize, usize);

impl Options<'_> {
    pub fn new(format: Format) -> Self {
        Self { format, max_size: None, calibration: &[], cases: &[] }
    }
}

/// Quantizes a model, given the plan that it compiles to, which the calls must suit.
/// The same arguments give the same bytes on any machine.
pub fn quantize(
    graph: &Graph,
    plan: &Plan,
    options: &Options,
    progress: Progress,
) -> Result<Quantized> {
    for call in options.calibration.iter().chain(options.cases) {
        let remedy = "make the calls with the plan of this model";
        plan.check(call).map_err(|error| Error::unreadable(error.to_string(), remedy))?;
    }
    let bounds = plan.dims.iter().map(|dim| (dim.name.clone(), dim.max as usize)).collect();
    let original = recognise::recognise(graph, &bounds)?;
    let document = Document::new(graph, options.format)?.tied(&targets::copies(&original));
    let unpacked = document.encode([]);
    let model = layers_of(unpacked.clone(), &bounds)?;
    let targets = targets::find(&model, &document.initializers())?;
    let menu = Menu::new(&document, unpacked.len(), &targets, options)?;

    let samples = Samples::new(plan, &model);
    let (cases, held_out) = samples.split(options);
    let calibration = Calibration {
        model: &model,
        targets: &targets,
        samples: &samples,
        cases: &cases,
        progress,
    };
    let encodings = menu.choose(&calibration.losses(&menu.choices));
    let packed = calibration.pack(&encodings);
    let bytes = document.encode(targets.iter().zip(&packed));

    let batches = samples.batches(&held_out.calls);
    let expected =
        answers(&original, &batches, &|done| progress("measuring", done, 2 * batches.len()));
    let found = answers(&layers_of(bytes.clone(), &bounds)?, &batches, &|done| {
        progress("measuring", batches.len() + done, 2 * batches.len());
    });
    let mut weights = BTreeMap::new();
    for (target, encoding) in targets.iter().zip(encodings) {
        *weights.entry(encoding.to_string()).or_default() += target.stored.element_count();
    }
    let used_cases = options.max_size.is_some()
        || packed.iter().any(|packed| matches!(packed, Packed::Codes(_)));
    let report = Report {
        original_bytes: graph.files.iter().map(|file| file.bytes.len()).sum(),
        bytes: bytes.len(),
        weights,
        calibrated_on: used_cases.then(|| Sample::from(&cases)),
        measured_on: Sample::from(&held_out),
        outputs: Difference::all(&original, &batches, &expected, &found),
    };
    Ok(Quantized { bytes, report })
}

fn layers_of(file: Bytes, bounds: &BTreeMap<String, usize>) -> Result<Model> {
    let graph = read::read("quantized.onnx", file, &|_| Err(io::ErrorKind::NotFound.into()))?;
    recognise::recognise(&graph, bounds)
}

fn answers(model: &Model, batches: &[Batch], progress: &dyn Fn(usize)) -> Vec<Vec<Vec<f32>>> {
    let evaluator = Evaluator::new(model, ARITHMETIC).keeping_weights();
    let mut answers = Vec::new();
    for wave in batches.chunks(8 * rayon::current_num_threads()) {
        progress(answers.len());
        answers.par_extend(wave.par_iter().map(|batch| evaluator.run(&batch.dims, &batch.inputs)));
    }
    answers
}

fn product(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Array2<f32> {
    matmul(a, b, ARITHMETIC)
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::F16 => "f16",
            Self::Int8 => "int8",
            Self::Int4 => "int4",
        })
    }
}

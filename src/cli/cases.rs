//! Reads a stream of cases, a window at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;
use oneplan::cases::{Case, Request};
use oneplan_format::{Call, Plan, Question, Tensor, batch_factor};
use rayon::prelude::*;

use crate::progress;
use crate::tokenizer::Tokenizer;

const MOST_LINE_BYTES: u64 = 256 << 20;
/// A window closes early past this many bytes of text, so that memory stays bounded.
const WINDOW_BYTES: usize = 4 << 20;

/// A case that is ready to run.
pub struct Ready {
    pub line: usize,
    pub call: Call,
    pub question: Option<Question>,
    /// How often the call holds the case. Text fills every row where a file fixes its batch.
    pub copies: usize,
    pub expected: Vec<(String, Tensor<f32>)>,
}

impl Ready {
    /// The part of the call's outputs that answers the case.
    pub fn own(&self, plan: &Plan, mut outputs: Vec<Tensor<f32>>) -> Vec<Tensor<f32>> {
        for (output, tensor) in plan.outputs.iter().zip(&mut outputs) {
            if batch_factor(&output.shape).is_some_and(|factor| factor % self.copies == 0) {
                tensor.shape[0] /= self.copies;
                tensor.data.truncate(tensor.data.len() / self.copies);
            }
        }
        outputs
    }
}

pub struct Reader<'a> {
    name: String,
    input: BufReader<Box<dyn Read>>,
    /// A file never keeps us waiting. A pipe may, until its writer has seen our answers.
    is_file: bool,
    lines: usize,
    failure: Option<anyhow::Error>,
    encoder: Encoder<'a>,
    pub progress: ProgressBar,
}

struct Encoder<'a> {
    plan: &'a Plan,
    tokenizer: Tokenizer,
    truncate: bool,
}

impl<'a> Reader<'a> {
    /// Reads a file, or standard input for `None` or `-`. The tokenizer is sought beside `model`.
    pub fn open(path: Option<&Path>, plan: &'a Plan, model: &Path, truncate: bool) -> Result<Self> {
        let (name, input, size): (_, Box<dyn Read>, _) = match path.filter(|&path| path != "-") {
            Some(path) => {
                let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
                let size =
                    file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
                (format!("{path:?}"), Box::new(file), size)
            }
            None => ("standard input".into(), Box::new(io::stdin()), None),
        };
        let progress = match size {
            Some(size) => progress::bar(size, "running"),
            None if io::stdin().is_terminal() => ProgressBar::hidden(),
            None => progress::spinner("running"),
        };
        let input = BufReader::with_capacity(WINDOW_BYTES, input);
        let encoder = Encoder { plan, tokenizer: Tokenizer::of(model), truncate };
        Ok(Self {
            name,
            input,
            is_file: size.is_some(),
            lines: 0,
            failure: None,
            encoder,
            progress,
        })
    }

    /// Up to `most` cases, without waiting for more than the first. It is empty at the end.
    /// A bad line is an error once the cases before it have been returned.
    pub fn window(&mut self, most: usize) -> Result<Vec<Ready>> {
        let mut window = Vec::new();
        if self.failure.is_none() {
            let lines = self.lines(most).with_context(|| format!("cannot read {}", self.name))?;
            let encoder = &self.encoder;
            let cases = lines.par_iter().map(|(line, bytes)| (*line, encoder.ready(*line, bytes)));
            for (line, case) in cases.collect::<Vec<_>>() {
                match case {
                    Ok(case) => window.push(case),
                    Err(why) => {
                        self.failure = Some(anyhow!(why).context(self.place(line)));
                        break;
                    }
                }
            }
        }
        self.failure.take_if(|_| window.is_empty()).map_or(Ok(window), Err)
    }

    pub fn place(&self, line: usize) -> String {
        format!("line {line} of {}", self.name)
    }

    fn lines(&mut self, most: usize) -> io::Result<Vec<(usize, Vec<u8>)>> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < most && bytes < WINDOW_BYTES {
            if !lines.is_empty() && !self.is_file && !self.input.buffer().contains(&b'\n') {
                break;
            }
            let mut line = Vec::new();
            match (&mut self.input).take(MOST_LINE_BYTES).read_until(b'\n', &mut line)? {
                0 => break,
                read => (self.lines, bytes) = (self.lines + 1, bytes + read),
            }
            // Files that were joined with `cat` have a byte-order mark on later lines too.
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if !text.trim_ascii().is_empty() {
                lines.push((self.lines, text.to_vec()));
            }
        }
        self.progress.inc(bytes as u64);
        self.progress.set_message(format!("line {}", self.lines));
        Ok(lines)
    }
}

impl Encoder<'_> {
    fn ready(&self, line: usize, bytes: &[u8]) -> Result<Ready, String> {
        if bytes.len() as u64 >= MOST_LINE_BYTES {
            return Err(format!("it has over {MOST_LINE_BYTES} bytes; split its batch"));
        }
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8; save the file as UTF-8")?;
        let mut case = Case::parse(text)?;
        if let Request::Question(question) = &mut case.request {
            question.truncate = self.truncate;
        }
        let call = match &case.request {
            Request::Text(text, pair) => {
                self.tokenizer.encode(self.plan, text, pair.as_deref(), self.truncate)?
            }
            _ => case.call(self.plan)?,
        };
        let mut factors = self.plan.inputs.iter().filter_map(|input| batch_factor(&input.shape));
        let is_text = !matches!(case.request, Request::Tensors(_));
        let copies = factors.next().filter(|_| is_text).unwrap_or(1);
        let question = if let Request::Question(asked) = case.request { Some(asked) } else { None };
        Ok(Ready { line, call, question, copies, expected: case.expected })
    }
}

/// All the calls of a file of cases.
pub fn read_calls(path: &Path, plan: &Plan, model: &Path) -> Result<Vec<Call>> {
    let mut reader = Reader::open(Some(path), plan, model, false)?;
    reader.progress = ProgressBar::hidden();
    let mut calls = Vec::new();
    while let window @ [_, ..] = &*reader.window(usize::MAX)? {
        calls.extend(window.iter().map(|case| case.call.clone()));
    }
    anyhow::ensure!(!calls.is_empty(), "{path:?} holds no cases");
    Ok(calls)
}

/// How many cases a GPU takes at once: enough to fill large batches, with results that fit memory.
pub fn gpu_window(plan: &Plan, software: bool) -> usize {
    let mut dims: Vec<_> = plan.dims.iter().map(|dim| dim.max).collect();
    dims[0] = 1;
    ((64 << 20) / plan.result_words(&dims)).clamp(1, if software { 64 } else { 4096 })
}

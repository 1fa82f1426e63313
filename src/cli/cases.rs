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

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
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
    tokenizer: &'a Tokenizer,
    truncate: bool,
}

impl<'a> Reader<'a> {
    /// Reads a file, or standard input for `None` or `-`.
    pub fn open(
        path: Option<&Path>,
        plan: &'a Plan,
        tokenizer: &'a Tokenizer,
        truncate: bool,
    ) -> Result<Self> {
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
        let encoder = Encoder { plan, tokenizer, truncate };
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
            if line.starts_with(BYTE_ORDER_MARK) {
                line.drain(..BYTE_ORDER_MARK.len());
            }
            if !line.trim_ascii().is_empty() {
                lines.push((self.lines, line));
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
        let Case { mut request, expected } = Case::parse(text)?;
        let question = match &mut request {
            Request::Question(question) => {
                question.truncate = self.truncate;
                Some(question.clone())
            }
            _ => None,
        };
        let mut factors = self.plan.inputs.iter().filter_map(|input| batch_factor(&input.shape));
        let copies =
            factors.next().filter(|_| !matches!(request, Request::Tensors(_))).unwrap_or(1);
        let call = match request {
            Request::Text(text, pair) => {
                self.tokenizer.encode(self.plan, &text, pair.as_deref(), self.truncate)?
            }
            _ => request.into_call(self.plan)?,
        };
        Ok(Ready { line, call, question, copies, expected })
    }
}

/// All the calls of a file of cases.
pub fn read_calls(path: &Path, plan: &Plan, tokenizer: &Tokenizer) -> Result<Vec<Call>> {
    let mut reader = Reader::open(Some(path), plan, tokenizer, false)?;
    reader.progress = ProgressBar::hidden();
    let mut calls = Vec::new();
    while let window @ [_, ..] = &*reader.window(usize::MAX)? {
        calls.extend(window.iter().map(|case| case.call.clone()));
    }
    anyhow::ensure!(!calls.is_empty(), "{path:?} holds no cases");
    Ok(calls)
}

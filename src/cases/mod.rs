//! The case format: one JSON line of tensors or text, and perhaps the outputs that it expects.

mod compare;
mod generate;
mod landmarks;
mod nested;
mod trials;

pub use compare::Worst;
pub use generate::{Generator, Padding};
use oneplan_format::{Call, Plan, Question, Tensor};
use serde::Deserialize;
use serde_json::value::RawValue;
pub use trials::Trials;

use self::nested::Named;
use crate::error::Quoted;

#[derive(Clone, Debug)]
pub struct Case {
    pub request: Request,
    /// Outputs by name. A case need not list them all.
    pub expected: Vec<(String, Tensor<f32>)>,
}

#[derive(Clone, Debug)]
pub enum Request {
    Tensors(Vec<(String, Tensor<i32>)>),
    Question(Question),
    /// A text, or a pair of texts, for the model's tokenizer.
    Text(String, Option<String>),
}

#[derive(Deserialize)]
struct Line<'a> {
    inputs: Option<Named<i32>>,
    context: Option<String>,
    options: Option<Vec<Option<String>>>,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    text_pair: Option<String>,
    outputs: Option<Named<f32>>,
}

impl Case {
    pub fn parse(line: &str) -> Result<Self, String> {
        if !line.trim_start().starts_with('{') {
            return Err(format!("a case is one JSON object a line, not {}", Quoted(line.trim())));
        }
        let line: Line = serde_json::from_str(line.trim_end()).map_err(|error| {
            // The caller knows the line's real number.
            let fault = error.to_string().replace("at line 1 column", "at column");
            if error.is_data() { fault } else { format!("it is not one JSON object: {fault}") }
        })?;
        let request = match (line.inputs, line.context, line.options, line.text) {
            (Some(Named(inputs)), ..) => Request::Tensors(inputs),
            (_, Some(context), Some(options), _) => {
                Request::Question(Question { context, options, truncate: false })
            }
            (.., Some(text)) => text_request(text.get(), line.text_pair)?,
            _ => return Err(r#"a case needs "inputs", "context" and "options", or "text""#.into()),
        };
        Ok(Self { request, expected: line.outputs.map_or(Vec::new(), |named| named.0) })
    }
}

impl Request {
    /// The call for tensors or for options.
    pub fn into_call(self, plan: &Plan) -> Result<Call, String> {
        let call = match self {
            Self::Tensors(tensors) => plan.bind_owned(tensors),
            Self::Question(question) => plan.encode(&question),
            Self::Text(..) => return Err(r#"a case with "text" needs a tokenizer"#.into()),
        };
        call.map_err(|error| error.to_string())
    }
}

fn text_request(json: &str, pair: Option<String>) -> Result<Request, String> {
    match (serde_json::from_str(json), pair) {
        (Ok(text), pair) => Ok(Request::Text(text, pair)),
        (_, None) if json.starts_with('[') => serde_json::from_str(json)
            .map(|(first, second): (String, String)| Request::Text(first, Some(second)))
            .map_err(|_| r#"a list in "text" is a pair of strings; give each text a line"#.into()),
        _ => Err(r#""text" must be a string or a pair of strings"#.into()),
    }
}

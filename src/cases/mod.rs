//! The case format: one JSON line of tensors or text, and perhaps the outputs that it expects.

mod compare;
mod generate;

pub use compare::Worst;
pub use generate::{Generator, Padding};
use oneplan_format::{Call, Plan, Question, Tensor};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::Quoted;

#[derive(Clone, Debug)]
pub struct Case {
    pub request: Request,
    /// Outputs by name. A case need not list them all.
    pub expected: Vec<(String, Tensor<f32>)>,
}

#[derive(Clone, Debug)]
pub enum Request {
    Tensors(Vec<(String, Tensor<i64>)>),
    Question(Question),
    /// A text, or a pair of texts, for the model's tokenizer.
    Text(String, Option<String>),
}

#[derive(Deserialize)]
struct Line {
    inputs: Option<Map<String, Value>>,
    context: Option<String>,
    options: Option<Vec<Option<String>>>,
    text: Option<Value>,
    text_pair: Option<String>,
    outputs: Option<Map<String, Value>>,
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
            (Some(inputs), ..) => Request::Tensors(tensors(inputs, "a whole number", integer)?),
            (_, Some(context), Some(options), _) => {
                Request::Question(Question { context, options, truncate: false })
            }
            (.., Some(text)) => text_request(text, line.text_pair)?,
            _ => return Err(r#"a case needs "inputs", "context" and "options", or "text""#.into()),
        };
        let float = |value: &Value| value.as_f64().map(|number| number as f32);
        let expected = tensors(line.outputs.unwrap_or_default(), "a number", float)?;
        Ok(Self { request, expected })
    }

    /// The call for a case of tensors or of options.
    pub fn call(&self, plan: &Plan) -> Result<Call, String> {
        let call = match &self.request {
            Request::Tensors(tensors) => plan.bind(tensors),
            Request::Question(question) => plan.encode(question),
            Request::Text(..) => return Err(r#"a case with "text" needs a tokenizer"#.into()),
        };
        call.map_err(|error| error.to_string())
    }
}

fn text_request(text: Value, pair: Option<String>) -> Result<Request, String> {
    match (text, pair) {
        (Value::String(text), pair) => Ok(Request::Text(text, pair)),
        (both, None) if both.is_array() => serde_json::from_value(both)
            .map(|(first, second): (String, String)| Request::Text(first, Some(second)))
            .map_err(|_| r#"a list in "text" is a pair of strings; give each text a line"#.into()),
        _ => Err(r#""text" must be a string or a pair of strings"#.into()),
    }
}

/// Tools that keep every number as a float write `3.0` for 3.
fn integer(value: &Value) -> Option<i64> {
    let whole =
        || value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i64);
    value.as_i64().or(value.as_bool().map(i64::from)).or_else(whole)
}

fn tensors<T>(
    named: Map<String, Value>,
    kind: &str,
    element: impl Fn(&Value) -> Option<T>,
) -> Result<Vec<(String, Tensor<T>)>, String> {
    let tensor = |(name, value): (String, Value)| {
        let (mut shape, mut level) = (Vec::new(), vec![&value]);
        while let Some(Value::Array(first)) = level.first() {
            let rows =
                level.iter().map(|row| row.as_array().filter(|row| row.len() == first.len()));
            let ragged = || format!("the rows of {} differ in length", Quoted(&name));
            shape.push(first.len());
            level = rows
                .collect::<Option<Vec<_>>>()
                .ok_or_else(ragged)?
                .into_iter()
                .flatten()
                .collect();
        }
        let wrong = |value: &Value| {
            format!("{} holds {}, which is not {kind}", Quoted(&name), Quoted(&value.to_string()))
        };
        let data = level.into_iter().map(|value| element(value).ok_or_else(|| wrong(value)));
        let data = data.collect::<Result<_, _>>()?;
        Ok((name, Tensor { shape, data }))
    };
    named.into_iter().map(tensor).collect()
}

//! Spells JSON compactly, yet with a line per item, so that a change reads well in a diff.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

const WIDTH: usize = 160;

/// Going through text keeps each `f32` in its shortest spelling.
pub fn spell(value: &impl Serialize) -> String {
    let text = serde_json::to_string(value).expect("its keys are strings");
    lines(&serde_json::from_str(&text).expect("serde_json reads what it writes")) + "\n"
}

fn lines(value: &Value) -> String {
    let compact = value.to_string();
    match value {
        _ if compact.len() <= WIDTH => compact,
        Value::Object(fields) => {
            let field =
                |(name, value): (&String, _)| format!("{}:{}", Value::from(&**name), lines(value));
            format!("{{\n{}\n}}", fields.iter().map(field).join(",\n"))
        }
        Value::Array(items) if !items[0].is_number() => {
            format!("[\n{}\n]", items.iter().map(lines).join(",\n"))
        }
        _ => compact,
    }
}

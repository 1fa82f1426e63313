//! Spells a plan compactly, yet with a line per item, so that a change reads well in a diff.

use itertools::Itertools;
use oneplan_format::Plan;
use serde_json::Value;

const WIDTH: usize = 160;

pub fn spell(plan: &Plan) -> String {
    lines(&plan.to_json()) + "\n"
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

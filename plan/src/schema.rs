//! The JSON Schema of the format.

use serde_json::{Value, json};

use crate::{FORMAT, Plan};

impl Plan {
    /// The schema that `plan.v2.schema.json` holds. [`Plan::validate`] checks more.
    pub fn schema() -> Value {
        let mut schema = schemars::schema_for!(Plan).to_value();
        schema["$id"] = json!(format!("urn:oneplan:plan:v{FORMAT}"));
        schema["properties"]["format"]["enum"] = json!(Vec::from_iter(1..=FORMAT));
        // A dispatch may leave out its last item, which the derived schema would require.
        schema["$defs"]["Dispatch"]["minItems"] = json!(4);
        schema
    }
}

//! What recognition makes of a sketched model.

use oneplan_layers::Model;

pub use crate::common::sketch::*;

/// The layers of a sketch, which must agree with the reference interpreter.
#[track_caller]
pub fn accepted(text: &str) -> Model {
    let graph = graph(text);
    let model = crate::recognise(&graph).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(crate::disagreement(&graph, &model, 3), None, "{text}");
    model
}

#[track_caller]
pub fn refusal(text: &str) -> String {
    match crate::recognise(&graph(text)) {
        Err(error @ oneplan::Error::Refused(_)) => error.to_string(),
        other => panic!("not refused: {:?}\n{text}", other.map(|model| model.layers)),
    }
}

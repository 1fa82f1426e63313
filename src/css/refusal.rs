//! Why a model that compiles for WebGPU makes no page.

use oneplan_layers::Layer;

use crate::error::{Code, Quoted};
use crate::{Error, Refusal};

const USE_WEBGPU: &str = "compile it for WebGPU, which is the default target";

pub fn of_layer(layer: &Layer, trouble: &str) -> Error {
    let difference = format!("a layer of the pattern {} {trouble}", Quoted(&layer.pattern));
    Error::from(Refusal {
        node: layer.nodes.first().cloned(),
        closest_pattern: Some(layer.pattern.clone()),
        ..Refusal::new(Code::UnsupportedTarget, difference, USE_WEBGPU)
    })
}

pub fn neither(difference: &str) -> Error {
    Error::refused(
        Code::UnsupportedTarget,
        format!("a page runs an option scorer or a causal language model, but {difference}"),
        USE_WEBGPU,
    )
}

impl From<oneplan_css::Error> for Error {
    fn from(error: oneplan_css::Error) -> Self {
        Self::refused(
            Code::TooLarge,
            error.to_string(),
            "lower its dimensions with --dim, or compile it for WebGPU",
        )
    }
}

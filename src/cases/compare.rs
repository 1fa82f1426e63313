//! Compares outputs with the expected ones.

use oneplan_format::{Plan, Tensor};

use crate::error::Quoted;

/// The element of some outputs that is furthest from what was expected.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Worst {
    /// `|found - expected| / max(1, |expected|)`, which the plan's tolerance bounds.
    pub error: f32,
    pub output: String,
    pub element: usize,
    pub expected: f32,
    pub found: f32,
}

impl Worst {
    /// Compares a plan's outputs with expected ones. A wrong name or shape is an error.
    pub fn of(
        plan: &Plan,
        outputs: &[Tensor<f32>],
        expected: &[(String, Tensor<f32>)],
    ) -> Result<Self, String> {
        let mut worst = Self::default();
        for (name, wanted) in expected {
            let index = plan.outputs.iter().position(|output| output.name == *name);
            let tensor = &outputs[index.ok_or(format!("there is no output {}", Quoted(name)))?];
            if tensor.shape != wanted.shape {
                let (name, found, wanted) = (Quoted(name), &tensor.shape, &wanted.shape);
                return Err(format!("output {name} has shape {found:?}, not {wanted:?}"));
            }
            for (element, (&expected, &found)) in wanted.data.iter().zip(&tensor.data).enumerate() {
                let error = Plan::error(expected, found);
                if error > worst.error {
                    worst = Self { error, output: name.clone(), element, expected, found };
                }
            }
        }
        Ok(worst)
    }
}

impl std::fmt::Display for Worst {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { error, output, element, expected, found } = self;
        if *error == 0.0 {
            return write!(f, "no difference");
        }
        let output = Quoted(output);
        write!(
            f,
            "element {element} of {output} is {found:?}, expected {expected:?} (error {error:.1e})"
        )
    }
}

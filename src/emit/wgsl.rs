//! Fills the templates in `kernels/`, and checks the result.

use include_dir::{Dir, include_dir};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::error::{Error, Result};
use crate::schedule::{BINDING_BYTES, Shape};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/emit/kernels");

/// WebGPU's default limits on one workgroup.
const MOST_THREADS: u32 = 256;
const MOST_SHARED_BYTES: u32 = 16_384;

pub struct Templates(Environment<'static>);

impl Templates {
    pub fn new() -> Self {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_loader(|name| {
            let file = TEMPLATES.get_file(format!("{name}.wgsl"));
            Ok(file.and_then(|file| file.contents_utf8()).map(str::to_owned))
        });
        environment.add_function("ceil", |a: usize, b: usize| a.div_ceil(b));
        environment.add_filter("literal", |value: f64| literal(value as f32));
        environment.add_global("lowest", literal(f32::MIN));
        environment.add_global("page_units", BINDING_BYTES / 16);

        Self(environment)
    }

    pub fn declarations(&self, pages: usize) -> String {
        let template = self.0.get_template("module");
        template.and_then(|t| t.render(context! { pages })).expect("it depends on no model")
    }

    pub fn kernel(&self, template: &str, shape: &Shape, when: Option<String>) -> Result<String> {
        let mut context = shape.clone();
        context["when"] = when.into();
        self.0
            .get_template(template)
            .and_then(|t| t.render(Serde(context)))
            .map_err(|error| fault(format!("{error:#}")))
    }
}

/// The shortest decimal for the greatest float lies just above it, which WGSL rejects.
fn literal(value: f32) -> String {
    format!("({value:?}f)").replace("3.4028235e38", "3.4028234e38")
}

/// Checks a module with naga, and against the limits that every device reaches.
pub fn validate(code: &str) -> Result<()> {
    let module =
        naga::front::wgsl::parse_str(code).map_err(|error| fault(error.emit_to_string(code)))?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::empty());
    validator.validate(&module).map_err(|error| fault(error.emit_to_string(code)))?;

    let threads = module.entry_points.iter().map(|entry| entry.workgroup_size.iter().product());
    let variables = module.global_variables.iter().map(|(_, variable)| variable);
    let pools = variables.filter(|variable| variable.space == naga::AddressSpace::WorkGroup);
    let bytes = pools.map(|pool| module.types[pool.ty].inner.size(module.to_ctx()));
    match threads.fold(0, u32::max) <= MOST_THREADS && bytes.fold(0, u32::max) <= MOST_SHARED_BYTES
    {
        true => Ok(()),
        false => Err(fault("a workgroup exceeds WebGPU's default limits".into())),
    }
}

fn fault(cause: String) -> Error {
    Error::refused(
        format!("the WGSL generated for it is not valid: {cause}"),
        "report this fault of oneplan's, with the model",
    )
}

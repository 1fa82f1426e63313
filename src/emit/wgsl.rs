//! Fills the templates in `kernels/`.

use include_dir::{Dir, include_dir};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};

use super::validate::fault;
use crate::error::Result;
use crate::schedule::{BINDING_BYTES, HALF_SCALE, KernelKey};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/emit/kernels");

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
        environment.add_global("half_scale", literal(HALF_SCALE));
        Self(environment)
    }

    pub fn declarations(&self, pages: usize) -> String {
        let template = self.0.get_template("module");
        template.and_then(|t| t.render(context! { pages })).expect("it depends on no model")
    }

    pub fn kernel(
        &self,
        template: &str,
        shape: &KernelKey,
        when: Option<String>,
    ) -> Result<String> {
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

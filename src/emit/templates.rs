//! Fills the templates in `kernels/`.
//!
//! A template is WGSL with `{{ substitutions }}` and directives, which are lines that start with
//! `#`. Lines that start with `##` are its own comments, and declare its parameters.

use std::collections::BTreeSet;

use include_dir::{Dir, include_dir};
use itertools::Itertools;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Map, Value};

use crate::error::{Error, Result};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/emit/kernels");

pub struct Templates(Environment<'static>);

impl Templates {
    pub fn new() -> Self {
        let mut environment = Environment::new();
        let syntax =
            SyntaxConfig::builder().line_statement_prefix("#").line_comment_prefix("##").build();
        environment.set_syntax(syntax.expect("the prefixes differ"));
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        // A macro's text is trimmed, since it may stand in the middle of an expression. A call has
        // no line of its own, so it is given one.
        let spaced = |text: &str| text.replace("#endcall\n", "#endcall\n\n");
        environment.set_loader(move |name| Ok(text_of(name).map(spaced)));
        environment
            .set_formatter(|output, _, value| Ok(output.write_str(value.to_string().trim())?));
        environment.add_function("ceil", |a: usize, b: usize| a.div_ceil(b));
        environment.add_filter("literal", |value: f64| literal(value as f32));
        Self(environment)
    }

    /// `parameters` must be just those that the template declares. Any template may use `common`.
    pub fn fill(
        &self,
        template: &str,
        parameters: &Map<String, Value>,
        common: &[(&str, &str)],
    ) -> Result<String> {
        let lines = text_of(template).unwrap_or_default().lines();
        let declared = lines.filter_map(|line| line.strip_prefix("## @param ")?.split(' ').next());
        let given = BTreeSet::from_iter(parameters.keys().map(String::as_str));
        if let Some(odd) = given.symmetric_difference(&declared.collect()).next() {
            return Err(Error::bug(format!("{template}.wgsl and its kernel differ on `{odd}`")));
        }
        let mut context = parameters.clone();
        context.extend(common.iter().map(|&(name, value)| (name.to_owned(), value.into())));
        let text = self.0.get_template(template).and_then(|it| it.render(Serde(context)));
        text.map_err(|error| Error::bug(format!("a kernel's template fails: {error:#}")))
    }
}

fn text_of(template: &str) -> Option<&'static str> {
    TEMPLATES.get_file(format!("{template}.wgsl"))?.contents_utf8()
}

/// The shortest decimal for the greatest float lies just above it, which WGSL rejects.
fn literal(value: f32) -> String {
    format!("{value:?}f").replace("3.4028235e38", "3.4028234e38")
}

/// Indents each line by the brackets that are open, and drops the gaps that directives leave.
pub fn indented(code: &str) -> String {
    let (mut lines, mut depth) = (Vec::<String>::new(), 0_usize);
    for (line, next) in code.lines().map(str::trim).chain([""]).tuple_windows() {
        let follows_opening = lines.last().is_none_or(|last| last.ends_with('{'));
        if line.is_empty() && (follows_opening || next.is_empty() || next.starts_with('}')) {
            continue;
        }
        depth = depth.saturating_sub(line.starts_with(['}', ')']).into());
        lines.push(format!("{}{line}", "    ".repeat(if line.is_empty() { 0 } else { depth })));
        depth += usize::from(line.ends_with(['{', '(']));
    }
    lines.join("\n") + "\n"
}

//! A node's inputs and attributes, with a record of which of them its lowering has read.

use std::cell::{Cell, RefCell};

use oneplan_layers::tensor::Stored;

use super::site::{Site, unsupported};
use crate::Result;
use crate::error::Quoted;
use crate::graph::ValueId;
use crate::read::constants;
use crate::read::draft::Draft;
use crate::read::files::Files;
use crate::read::proto::{Attribute, AttributeKind};

/// Its methods take `&self` so that an expansion can be written as one nested expression.
pub struct Invocation<'a, 'f> {
    pub site: &'a Site<'a>,
    pub version: i64,
    pub draft: &'a RefCell<Draft>,
    files: &'a RefCell<Files<'f>>,
    used_inputs: Vec<Cell<bool>>,
    used_attributes: Vec<Cell<bool>>,
}

impl<'a, 'f> Invocation<'a, 'f> {
    pub fn new(
        site: &'a Site<'a>,
        version: i64,
        draft: &'a RefCell<Draft>,
        files: &'a RefCell<Files<'f>>,
    ) -> Self {
        let used_inputs = site.inputs.iter().map(|input| input.is_none().into()).collect();
        let used_attributes = vec![Cell::new(false); site.attributes.len()];
        Self { site, version, draft, files, used_inputs, used_attributes }
    }

    /// Whatever a lowering has not read might change the answer.
    pub fn check_all_used(&self) -> Result<()> {
        let unused = |used: &[Cell<bool>]| used.iter().position(|used| !used.get());
        let what = match (unused(&self.used_inputs), unused(&self.used_attributes)) {
            (Some(input), _) => format!("input {input}"),
            (_, Some(attribute)) => {
                format!("attribute {}", Quoted(self.site.attributes[attribute].0))
            }
            (None, None) => return Ok(()),
        };
        let (op, version) = (self.op(), self.version);
        Err(unsupported(format!("{what} of {op} (opset {version}) is not supported")).into())
    }

    pub fn op(&self) -> &'a str {
        &self.site.node.op
    }

    pub fn optional(&self, position: usize) -> Option<ValueId> {
        self.used_inputs.get(position)?.set(true);
        self.site.inputs[position]
    }

    pub fn input(&self, position: usize) -> Result<ValueId> {
        self.optional(position).ok_or_else(|| self.missing(&format!("input {position}")))
    }

    /// The first `count` inputs, none of which may be left out.
    pub fn inputs(&self, count: usize) -> Result<Vec<ValueId>> {
        (0..count).map(|position| self.input(position)).collect()
    }

    /// The inputs of an operator that takes one or more.
    pub fn variadic(&self) -> Result<Vec<ValueId>> {
        self.inputs(self.site.inputs.len().max(1))
    }

    pub fn missing(&self, what: &str) -> crate::Error {
        unsupported(format!("{} lacks its {what}", self.op())).into()
    }

    fn attribute(&self, name: &str, kind: AttributeKind) -> Option<&'a Attribute> {
        // One of another kind, or a second of the same name, stays unused and is refused.
        let attributes = &self.site.attributes;
        let position =
            attributes.iter().position(|&(own, value)| own == name && value.kind == kind as i32)?;
        self.used_attributes[position].set(true);
        Some(attributes[position].1)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name, AttributeKind::Int).map(|attribute| attribute.int)
    }

    pub fn ints(&self, name: &str) -> Option<&'a [i64]> {
        self.attribute(name, AttributeKind::Ints).map(|attribute| &attribute.ints[..])
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        self.attribute(name, AttributeKind::Float).map(|attribute| attribute.float)
    }

    pub fn floats(&self, name: &str) -> Option<&'a [f32]> {
        self.attribute(name, AttributeKind::Floats).map(|attribute| &attribute.floats[..])
    }

    pub fn text(&self, name: &str) -> Option<String> {
        let attribute = self.attribute(name, AttributeKind::Text)?;
        Some(String::from_utf8_lossy(&attribute.text).into_owned())
    }

    pub fn tensor(&self, name: &str) -> Result<Option<Stored>> {
        let stored =
            |value: &Attribute| constants::stored(&value.tensor, &mut self.files.borrow_mut());
        self.attribute(name, AttributeKind::Tensor).map(stored).transpose()
    }

    pub fn axis(&self, default: i64) -> i64 {
        self.int("axis").unwrap_or(default)
    }

    /// An attribute that is 0 or 1. Runtimes disagree on what other values mean.
    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        self.choice(name, default.into(), &[0, 1]).map(|value| value == 1)
    }

    pub fn choice(&self, name: &str, default: i64, supported: &[i64]) -> Result<i64> {
        let value = self.int(name).unwrap_or(default);
        supported.contains(&value).then_some(value).ok_or_else(|| self.bad_value(name, value))
    }

    /// An attribute that is supported only at its default.
    pub fn expect(&self, name: &str, default: i64) -> Result<()> {
        self.choice(name, default, &[default]).map(drop)
    }

    /// An attribute that counts something, and so fits 31 bits on any machine.
    pub fn size(&self, name: &str) -> Result<Option<usize>> {
        let checked = |value: i64| match value {
            0..=0x7fff_ffff => Ok(value as usize),
            _ => Err(self.bad_value(name, value)),
        };
        self.int(name).map(checked).transpose()
    }

    pub fn positive(&self, name: &str) -> Result<usize> {
        match self.size(name)? {
            None => Err(self.missing(&format!("attribute {name}"))),
            Some(0) => Err(self.bad_value(name, 0)),
            Some(size) => Ok(size),
        }
    }

    pub fn bad_value(&self, name: &str, value: impl std::fmt::Display) -> crate::Error {
        unsupported(format!("{} with {name} = {value} is not supported", self.op())).into()
    }

    /// A list that was an attribute before opset `moved`, and has been an input since.
    pub fn list(&self, name: &str, position: usize, moved: i64) -> Option<ValueId> {
        if self.version < moved {
            self.ints(name).map(|values| self.vector(values))
        } else {
            self.optional(position)
        }
    }
}

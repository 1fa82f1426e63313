//! Walks the main graph in order, and through every call of a model-local function.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use prost::Message;

use super::draft::Draft;
use super::faults::{malformed, too_large};
use super::files::Files;
use super::lower::{self, Attributes, Site};
use super::obstacle::Obstacle;
use super::{body, constants, inputs, proto};
use crate::error::{Code, Quoted};
use crate::graph::{Graph, Origin, Output, ValueId, limits};
use crate::{Error, Refusal, Result};

/// A function's domain, name and overload.
type Key<'a> = (&'a str, &'a str, &'a str);
type Opsets<'a> = HashMap<&'a str, i64>;
/// The value of each name. `None` is a function's optional input that the call leaves out.
type Names<'a> = HashMap<&'a str, Option<ValueId>>;

pub fn graph(model: &proto::Model, files: Files) -> Result<Graph> {
    let main = model.graph.as_ref().ok_or_else(|| malformed("it has no graph"))?;
    let initializers = initializers(main)?;
    let defaulted: HashSet<_> = initializers.iter().map(|(name, _)| name.as_str()).collect();
    let supplied = main.inputs.iter().filter(|input| !defaulted.contains(input.name.as_str()));
    let given =
        supplied.clone().map(|input| &input.name).chain(initializers.iter().map(|(n, _)| n));
    let order = body::live_order(&main.nodes, given.map(String::as_str), output_names(main)?)?;

    let mut walk = Walk::new(model, files)?;
    let mut names = Names::new();
    for input in supplied {
        let (dtype, shape) = inputs::declared(input)?;
        names.insert(&input.name, Some(walk.draft.get_mut().input(&input.name, dtype, shape)));
    }
    // Only what a live node reads is decoded, so a dead tensor's type or file does not matter.
    let mut unread: HashMap<_, _> = initializers.iter().map(|(name, data)| (name, data)).collect();
    for index in order {
        let (node, origin) = (&main.nodes[index], body::origin(index, &main.nodes[index]));
        for (name, data) in node.inputs.iter().filter_map(|name| unread.remove_entry(name)) {
            let value = walk.initializer(name, data.as_ref());
            names.insert(name, Some(walk.deferred(value, &origin)?));
        }
        walk.node(node, None, &mut names, &origin)?;
    }
    let mut outputs = Vec::new();
    for proto::ValueInfo { name, .. } in &main.outputs {
        let value = match unread.get(name) {
            Some(data) => Some(walk.initializer(name, data.as_ref())?),
            None => names[name.as_str()],
        };
        let value = value.ok_or_else(|| malformed(format!("output {} is absent", Quoted(name))))?;
        outputs.push(Output { name: name.clone(), value });
    }
    let mut files = walk.files.into_inner();
    for encoded in unread.into_values().flatten() {
        // A dead tensor still accounts for its part of a file that live ones lie in.
        if files.holds(&constants::header(encoded)?) {
            _ = constants::stored(encoded, &mut files);
        }
    }
    walk.draft.into_inner().finish(outputs, files.finish())
}

/// Each initializer's name and encoding. A sparse one has no encoding.
fn initializers(main: &proto::Graph) -> Result<Vec<(String, Option<Bytes>)>> {
    let dense = |encoded: &Bytes| Ok((constants::header(encoded)?.name, Some(encoded.clone())));
    let sparse = main.sparse_initializers.iter().filter_map(|sparse| sparse.values.as_ref());
    let sparse = sparse.map(|values| Ok((values.name.clone(), None)));
    main.initializers.iter().map(dense).chain(sparse).collect()
}

fn output_names(main: &proto::Graph) -> Result<impl Iterator<Item = &str>> {
    let names = main.outputs.iter().map(|output| output.name.as_str());
    if let Some(name) = names.clone().duplicates().next() {
        return Err(malformed(format!("the output {} is listed twice", Quoted(name))));
    }
    if main.outputs.is_empty() {
        return Err(malformed("it has no outputs"));
    }
    Ok(names)
}

struct Walk<'a, 'f> {
    draft: RefCell<Draft>,
    files: RefCell<Files<'f>>,
    opsets: Opsets<'a>,
    functions: HashMap<Key<'a>, &'a proto::Function>,
    /// The functions being inlined, outermost first.
    calls: Vec<Key<'a>>,
    inlined_bytes: usize,
    inlined_nodes: usize,
}

/// What the nodes of a function see during one call.
struct Frame<'a> {
    opsets: Opsets<'a>,
    attributes: HashMap<&'a str, &'a proto::Attribute>,
}

impl<'a, 'f> Walk<'a, 'f> {
    fn new(model: &'a proto::Model, files: Files<'f>) -> Result<Self> {
        let mut functions = HashMap::new();
        for function in &model.functions {
            let key = (lower::domain(&function.domain), &*function.name, &*function.overload);
            if functions.insert(key, function).is_some() {
                return Err(malformed(format!("function {} is defined twice", Quoted(key.1))));
            }
        }
        // As in ONNX Runtime, a model cannot redefine the operators of a built-in domain.
        functions.retain(|&(domain, ..), _| !lower::is_built_in(domain));
        let (draft, files, opsets) = (RefCell::default(), files.into(), opsets(&model.opsets));
        Ok(Self {
            draft,
            files,
            opsets,
            functions,
            calls: vec![],
            inlined_bytes: 0,
            inlined_nodes: 0,
        })
    }

    fn initializer(&mut self, name: &str, encoded: Option<&Bytes>) -> Result<ValueId> {
        let encoded = encoded.ok_or_else(|| {
            let difference = format!("the initializer {} is sparse", Quoted(name));
            Refusal::new(
                Code::UnsupportedOperator,
                difference,
                "save the model with dense initializers",
            )
        })?;
        let stored = constants::stored(encoded, self.files.get_mut())?;
        Ok(self.draft.get_mut().constant(stored))
    }

    /// Turns a refusal into an obstacle, so that the summary of missing operators can precede it.
    fn deferred(&mut self, value: Result<ValueId>, origin: &Origin) -> Result<ValueId> {
        let Err(Error::Refused(refusal)) = value else { return value };
        let obstacle = Obstacle::Detail(Arc::from(refusal));
        Ok(self.draft.get_mut().node(Err(obstacle), Vec::new(), 1, origin)[0])
    }

    fn node(
        &mut self,
        node: &'a proto::Node,
        frame: Option<&Frame<'a>>,
        names: &mut Names<'a>,
        origin: &Origin,
    ) -> Result<()> {
        self.draft.get_mut().reserve(node.outputs.len())?;
        let input = |name: &String| if name.is_empty() { None } else { names[name.as_str()] };
        let inputs = node.inputs.iter().map(input).collect_vec();
        let attributes = self.attributes(node, frame)?;
        let key = (lower::domain(&node.domain), &*node.op, &*node.overload);
        let outputs = if let Some(function) = self.functions.get(&key) {
            self.call(key, function, inputs, attributes, origin)?
        } else {
            let own = frame.and_then(|frame| frame.opsets.get(key.0));
            let version = own.or(self.opsets.get(key.0)).copied();
            let site = Site { node, version, inputs, attributes, origin };
            lower::node(site, &self.draft, &self.files)?.into_iter().map(Some).collect()
        };
        if outputs.len() < node.outputs.len() {
            return Err(malformed(format!("{origin} takes more outputs than a function has")));
        }
        names.extend(node.outputs.iter().map(String::as_str).zip(outputs));
        Ok(())
    }

    /// A node's attributes, with references to those of the enclosing call resolved.
    fn attributes(
        &mut self,
        node: &'a proto::Node,
        frame: Option<&Frame<'a>>,
    ) -> Result<Attributes<'a>> {
        let mut attributes = Attributes::new();
        for attribute in &node.attributes {
            let name = attribute.name.as_str();
            if attribute.reference.is_empty() {
                attributes.push((name, attribute));
                continue;
            }
            let frame = frame.ok_or_else(|| {
                malformed(format!("attribute {} is a reference outside a function", Quoted(name)))
            })?;
            if let Some(&value) = frame.attributes.get(attribute.reference.as_str()) {
                self.charge(0, value.encoded_len())?;
                attributes.push((name, value));
            }
        }
        Ok(attributes)
    }

    fn call(
        &mut self,
        key: Key<'a>,
        function: &'a proto::Function,
        inputs: Vec<Option<ValueId>>,
        attributes: Attributes<'a>,
        origin: &Origin,
    ) -> Result<Vec<Option<ValueId>>> {
        let name = Quoted(&function.name);
        if self.calls.contains(&key) {
            return Err(malformed(format!("function {name} is recursive: it calls itself")));
        }
        if inputs.len() > function.inputs.len() {
            return Err(malformed(format!("{origin} gives function {name} too many inputs")));
        }
        if self.calls.len() == limits::FUNCTION_DEPTH {
            return Err(too_large("nested function calls", limits::FUNCTION_DEPTH));
        }
        self.charge(function.nodes.len(), function.encoded_len())?;

        let parameters = function.inputs.iter().map(String::as_str);
        let results = function.outputs.iter().map(String::as_str);
        let order = body::live_order(&function.nodes, parameters.clone(), results.clone())?;
        let mut names = parameters.zip(inputs.into_iter().chain(std::iter::repeat(None))).collect();
        let defaults = function.defaults.iter().map(|default| (default.name.as_str(), default));
        let attributes = defaults.chain(attributes).collect();
        let frame = Frame { opsets: opsets(&function.opsets), attributes };
        self.calls.push(key);
        for index in order {
            self.node(&function.nodes[index], Some(&frame), &mut names, origin)?;
        }
        self.calls.pop();
        Ok(results.map(|name| names[name]).collect())
    }

    /// Counts inlining work, which nested calls can make exponential in the size of the file.
    fn charge(&mut self, nodes: usize, bytes: usize) -> Result<()> {
        self.inlined_nodes += nodes;
        self.inlined_bytes += bytes;
        if self.inlined_nodes > limits::EXPANDED_NODES {
            return Err(too_large("nodes after expansion", limits::EXPANDED_NODES));
        }
        if self.inlined_bytes > limits::INLINED_BYTES {
            return Err(too_large("bytes of inlined functions", limits::INLINED_BYTES));
        }
        Ok(())
    }
}

fn opsets(imports: &[proto::Opset]) -> Opsets<'_> {
    imports.iter().map(|opset| (lower::domain(&opset.domain), opset.version)).collect()
}

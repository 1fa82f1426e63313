//! Removes what no output needs.

use super::{Graph, Value};

impl Graph {
    /// For each value, whether it is an input, is needed by an output, or comes from a node that is.
    pub fn live_values(&self) -> Vec<bool> {
        let mut live = vec![false; self.values.len()];
        self.inputs.iter().for_each(|input| live[input.value] = true);
        self.outputs.iter().for_each(|output| live[output.value] = true);
        for node in self.nodes.iter().rev() {
            if node.outputs.iter().any(|&id| live[id]) {
                node.inputs.iter().flatten().chain(&node.outputs).for_each(|&id| live[id] = true);
            }
        }
        live
    }

    /// Drops dead nodes and values, and renumbers the rest.
    pub fn prune(&mut self) {
        let live = self.live_values();
        let mut renumbered = Vec::new();
        for (value, &live) in std::mem::take(&mut self.values).into_iter().zip(&live) {
            renumbered.push(self.values.len());
            self.values.extend(live.then_some(value));
        }
        self.nodes.retain(|node| node.outputs.iter().any(|&id| live[id]));
        for (index, node) in self.nodes.iter_mut().enumerate() {
            let ids = node.inputs.iter_mut().flatten().chain(&mut node.outputs);
            ids.for_each(|id| *id = renumbered[*id]);
            node.outputs.iter().for_each(|&id| self.values[id] = Value::Result(index));
        }
        self.inputs.iter_mut().for_each(|input| input.value = renumbered[input.value]);
        self.outputs.iter_mut().for_each(|output| output.value = renumbered[output.value]);
    }
}

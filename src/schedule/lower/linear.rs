//! Matrix products, with whatever comes just before and after them.

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::weight::Weight;
use oneplan_layers::{Kind, LayerId};

use super::steps::{apply, trimmed};
use super::{Lowering, State};
use crate::schedule::job::Grid;
use crate::schedule::kernel::{self, Kernel, Matrix, Product, Slot, Step, Tensor, Tiled, quads};
use crate::schedule::tiles::{PanelTile, ProductTile, Tile};

/// Linear layers of one operand that are computed as one product, and what follows it.
struct Group {
    layers: Vec<LayerId>,
    x: LayerId,
    /// The matrix's rows and columns, in quads.
    depth: usize,
    quads: usize,
    then: Vec<Step>,
    /// The layer that the steps of a lone product end with.
    last: LayerId,
}

impl<'m> Lowering<'_, 'm> {
    pub fn linear(&mut self, id: LayerId, x: LayerId) {
        let rows = &self.model.layers[id].rows;
        let layers = self.siblings(id, x);
        let depth = quads(self.model.layers[x].width);
        let quads = layers.iter().map(|&id| quads(self.model.layers[id].width)).sum();
        let mut group = Group { layers, x, depth, quads, then: Vec::new(), last: id };
        if let Some((next, Kind::Activation { formula, .. })) = self.sequel(&group) {
            self.extend(&mut group, next, vec![apply(formula)]);
        }

        let usual = self.capacity.usual(rows);
        let second = self.sequel(&group).filter(|&(next, _)| self.is_linear(next));
        let paired = second.and_then(|(next, _)| {
            let out = kernel::quads(self.model.layers[next].width);
            Some((PanelTile::pair(usual, depth, quads, out)?, next))
        });
        match (paired, PanelTile::single(usual, depth, quads)) {
            (Some((tile, second)), _) => self.panel(group, rows, tile, Some(second)),
            (None, Some(tile)) => self.panel(group, rows, tile, None),
            (None, None) => self.tiled(group, rows),
        }
    }

    fn panel(&mut self, group: Group, rows: &Size, tile: PanelTile, second: Option<LayerId>) {
        let prepared = self.prepare(group.x, rows, group.layers.len(), tile.rows);
        let (first, bias) = (self.product(&group.layers, tile.first), self.bias(&group.layers));
        let slices = group.quads.div_ceil(tile.first.span);
        let (second, out) = match second.zip(tile.second) {
            Some((second, tile)) => {
                self.states[group.last] = State::Fused;
                (Some(self.product(&[second], tile)), self.partial_sums(second, slices))
            }
            None => (None, self.room_for_group(&group, rows)),
        };
        let then = trimmed(group.then, self.model.layers[group.last].width);
        let kernel = Kernel::Panel { rows: prepared, first, bias, then, second, out };
        self.push(&kernel, Grid::over_rows(slices, rows, tile.rows.rows));
    }

    fn tiled(&mut self, mut group: Group, rows: &Size) {
        let (source, norm) = self.absorb_norm(group.x, rows, group.layers.len());
        let tile =
            Tile::choose(self.capacity.usual_rows(), group.depth, group.quads, norm.is_some());
        // The other readers of a norm that this job saves may need other rows.
        let is_saving = norm.as_ref().is_some_and(|norm| norm.keep.is_some());
        let live =
            self.live(&[&group.layers[..], &[group.x][..is_saving.into()]].concat(), tile.rows);
        let norm = norm.map(|norm| (norm, self.model.layers[source].width));
        let x = self.stored(source, rows);
        if let Some((sum, &Kind::Add { a, b })) = self.sequel(&group) {
            let other = if a == group.last { b } else { a };
            // What this job saves is not there yet for its other workgroups to read.
            if other < group.layers[0] && !self.depends_on_unwritten(other, group.x, source) {
                let residual = self.terms(other, rows);
                self.extend(&mut group, sum, residual);
            }
        }
        let (matrix, bias) = (self.matrix(&group.layers), self.bias(&group.layers));
        let out = self.room_for_group(&group, rows);
        let (count, depth, quads) = (rows.into(), group.depth.into(), group.quads.into());
        let then = trimmed(group.then, self.model.layers[group.last].width);
        let kernel = Kernel::Tiled(Tiled {
            count,
            live,
            x,
            norm,
            matrix,
            depth,
            quads,
            tile,
            bias,
            then,
            out,
        });
        self.push(&kernel, Grid::over_rows(group.quads.div_ceil(tile.quads), rows, tile.rows));
    }

    /// Whether computing `id` would read the norm `x`, which a product absorbed unless it is `source`.
    fn depends_on_unwritten(&self, id: LayerId, x: LayerId, source: LayerId) -> bool {
        let operands = self.model.layers[id].kind.operands();
        let mut operands = operands.into_iter().filter(|_| self.is_open(id));
        (id == x && x != source) || operands.any(|id| self.depends_on_unwritten(id, x, source))
    }

    /// The linear layers that make the query, key and value of an attention from one operand.
    fn siblings(&mut self, id: LayerId, x: LayerId) -> Vec<LayerId> {
        let layers = &self.model.layers;
        let feeds_attention = |&sibling: &LayerId| {
            let is_attention = |reader: &Option<LayerId>| {
                reader.is_some_and(|reader| matches!(layers[reader].kind, Kind::Attention(_)))
            };
            self.is_linear(sibling)
                && layers[sibling].rows == layers[id].rows
                && self.readers[sibling].iter().all(is_attention)
        };
        let siblings =
            self.readers[x].iter().flatten().copied().filter(feeds_attention).collect_vec();
        let matrices = siblings.iter().map(|&id| self.parameters(id).0).collect_vec();
        match siblings.first() == Some(&id) && self.packer.can_join(&matrices) {
            true => siblings,
            false => vec![id],
        }
    }

    pub fn is_linear(&self, id: LayerId) -> bool {
        matches!(self.model.layers[id].kind, Kind::Linear { .. })
    }

    /// The only layer that reads a lone product's result so far.
    fn sequel(&self, group: &Group) -> Option<(LayerId, &'m Kind)> {
        let next = self.follower(group.last).filter(|_| group.layers.len() == 1)?;
        Some((next, &self.model.layers[next].kind))
    }

    fn extend(&mut self, group: &mut Group, next: LayerId, steps: Vec<Step>) {
        self.states[group.last] = State::Fused;
        group.last = next;
        group.then.extend(steps);
    }

    fn room_for_group(&mut self, group: &Group, rows: &Size) -> Tensor {
        if group.layers.len() == 1 {
            return self.room_for(group.last);
        }
        let (tensor, mut column) = (self.lowered.tensors.len(), 0);
        let (write, read) = self.tensor(rows, group.quads);
        for &id in &group.layers {
            self.states[id] =
                State::Stored(Tensor { at: Slot::Read { tensor, column }, ..read.clone() });
            column += quads(self.model.layers[id].width);
        }
        write
    }

    /// Makes room for a linear layer in `parts` partial sums, which its reader will add up.
    pub fn partial_sums(&mut self, id: LayerId, parts: usize) -> Tensor {
        let layer = &self.model.layers[id];
        let quads = quads(layer.width);
        let (write, tensor) = self.tensor(&layer.rows, parts * quads);
        self.states[id] = State::Unfinished(vec![
            Step::Add { tensor, parts, quads },
            Step::add_vector(self.bias(&[id])),
        ]);
        write
    }

    pub fn product(&mut self, layers: &[LayerId], tile: ProductTile) -> Product {
        let depth = quads(self.parameters(layers[0]).0.shape[0]);
        let quads = layers.iter().map(|&id| quads(self.model.layers[id].width)).sum::<usize>();
        let is_ragged = !tile.is_full || depth % tile.depth + quads % tile.span > 0;
        Product {
            matrix: self.matrix(layers),
            depth: depth.into(),
            quads: quads.into(),
            tile,
            is_ragged,
        }
    }

    fn matrix(&mut self, layers: &[LayerId]) -> Matrix {
        let matrices = layers.iter().map(|&id| self.parameters(id).0).collect_vec();
        self.packer.matrix((layers[0], "matrix"), &matrices)
    }

    fn bias(&mut self, layers: &[LayerId]) -> Matrix {
        let part = |&id: &LayerId| (self.parameters(id).1, self.model.layers[id].width);
        let parts = layers.iter().map(part).collect_vec();
        self.packer.vector((layers[0], "bias"), &parts)
    }

    fn parameters(&self, id: LayerId) -> (&'m Weight, Option<&'m Weight>) {
        match &self.model.layers[id].kind {
            Kind::Linear { matrix, bias, .. } => (matrix, bias.as_ref()),
            _ => unreachable!("only linear layers are grouped"),
        }
    }
}

//! The layers that look at a whole row: norms and dot products.

use oneplan_layers::size::Size;
use oneplan_layers::{Kind, LayerId};

use super::Lowering;
use super::steps::trimmed;
use crate::schedule::job::Grid;
use crate::schedule::kernel::{Kernel, Norm, Reduction, Rows, Sink, Step, quads};
use crate::schedule::tiles::RowTile;

impl Lowering<'_, '_> {
    /// Gives a layer a job of its own.
    pub fn write_layer(&mut self, id: LayerId, sink: Sink) {
        let layer = &self.model.layers[id];
        let rows = &layer.rows;
        let (last, then) = match layer.kind {
            Kind::Fill { x, ref kept, value } if self.is_private(x, rows) && self.is_open(x) => {
                (x, vec![Step::Fill { kept: self.condition(kept, rows), value }])
            }
            _ => (id, Vec::new()),
        };
        let (source, width, reduction) = match self.model.layers[last].kind {
            Kind::Norm { x, .. } => (
                self.operand(x, rows),
                layer.width,
                self.norm(last).map(|norm| Reduction::Norm(norm.into())),
            ),
            Kind::UnitLength { x, floor } => {
                (self.operand(x, rows), layer.width, Some(Reduction::UnitLength { floor }))
            }
            Kind::Dot { a, b, scale } => {
                let mut products = self.operand(b, rows);
                products.push(Step::Multiply { tensor: self.stored(a, rows) });
                (products, self.model.layers[a].width, Some(Reduction::Sum { scale }))
            }
            _ => (self.steps(last), layer.width, None),
        };
        let then = if then.is_empty() { then } else { trimmed(then, layer.width) };
        let tile = RowTile::alone(quads(width), self.capacity.usual(rows));
        // A row too long for workgroup memory waits for its sums in scratch.
        let keep =
            (reduction.is_some() && !tile.is_staged).then(|| self.tensor(rows, quads(width)).0);
        let source = trimmed(source, width);
        let prepared = Rows { count: rows.into(), width, tile, source, keep, reduction };
        self.push(
            &Kernel::Rows { rows: prepared, then, sink },
            Grid::over_rows(1, rows, tile.rows),
        );
    }

    pub fn write_steps(&mut self, source: Vec<Step>, rows: &Size, width: usize, sink: Sink) {
        let tile = RowTile::alone(quads(width), self.capacity.usual(rows));
        let prepared =
            Rows { count: rows.into(), width, tile, source, keep: None, reduction: None };
        let kernel = Kernel::Rows { rows: prepared, then: Vec::new(), sink };
        self.push(&kernel, Grid::over_rows(1, rows, tile.rows));
    }

    fn norm(&mut self, id: LayerId) -> Option<Norm> {
        let layer = &self.model.layers[id];
        let Kind::Norm { gain, shift, epsilon, .. } = &layer.kind else { return None };
        let gain = self.packer.vector((id, "gain"), &[(Some(gain), layer.width)]);
        let shift = self.packer.vector((id, "shift"), &[(shift.as_ref(), layer.width)]);
        Some(Norm { gain, shift, epsilon: *epsilon, keep: None })
    }

    /// Lets the product that stands for `readers` of `x` compute `x` too, if that is a norm.
    /// Returns the layer that the product then starts from.
    pub fn absorb_norm(
        &mut self,
        x: LayerId,
        rows: &Size,
        readers: usize,
    ) -> (LayerId, Option<Norm>) {
        let layer = &self.model.layers[x];
        match layer.kind {
            Kind::Norm { x: source, .. } if self.is_open(x) && layer.rows == *rows => {
                let keep = (self.readers[x].len() > readers).then(|| self.room_for(x));
                (source, self.norm(x).map(|norm| Norm { keep, ..norm }))
            }
            _ => (x, None),
        }
    }

    /// The rows of `x`, prepared by the product that stands for `readers` of its readers.
    pub fn prepare(&mut self, x: LayerId, rows: &Size, readers: usize, tile: RowTile) -> Rows {
        let (id, norm) = self.absorb_norm(x, rows, readers);
        let (width, own_rows) = (self.model.layers[id].width, &self.model.layers[id].rows);
        let source = match own_rows == rows {
            true => self.steps(id),
            false => vec![Step::add(self.stored(id, rows))],
        };
        // Most norms must save their source. Those that need not do so anyway, to share the kernel.
        let is_wanted = match &norm {
            Some(norm) => self.readers[id].len() > 1 || norm.keep.is_none(),
            None => self.readers[id].len() > readers,
        };
        let keep = (is_wanted && !self.is_stored(id)).then(|| self.room_for(id));
        let (source, reduction) =
            (trimmed(source, width), norm.map(|norm| Reduction::Norm(norm.into())));
        Rows { count: rows.into(), width, tile, source, keep, reduction }
    }
}

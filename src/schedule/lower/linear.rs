//! Jobs with a matrix product.

use itertools::Itertools;
use oneplan_layers::weight::Weight;
use oneplan_layers::{Kind, LayerId};

use super::state::Lowering;
use crate::schedule::fuse::{FusedNorm, PanelGroup, Products, TiledGroup};
use crate::schedule::job::{Grid, Job};
use crate::schedule::kernel::{
    Argument, Instruction, Kernel, Matrix, Panel, Product, Prologue, Reduction, Tensor, Tiled,
};
use crate::schedule::tiles::{ProductTile, quads};

impl<'m> Lowering<'m, '_> {
    pub fn panel(&mut self, group: &PanelGroup) -> Job {
        let PanelGroup { source, saves_source, products, second, tile } = group;
        let (x, rows) = (source.layer(), &self.model.layers[products.layers[0]].rows);
        let norm = products.norm.map(|FusedNorm { layer, is_saved }| self.norm(layer, is_saved));
        let prologue = Prologue {
            rows: rows.into(),
            width: self.model.layers[x].width,
            tile: tile.rows,
            source: self.program(source, rows),
            save: saves_source.then(|| self.room_for(x)),
            reduction: norm.map(|norm| Reduction::Norm(norm.into())),
        };
        let (product, bias) =
            (self.product(&products.layers, tile.first), self.bias(&products.layers));
        let epilogue = self.program(&products.epilogue, rows);
        let slices = self.columns(&products.layers).div_ceil(tile.first.span);
        let (second, out) = match second.zip(tile.second) {
            Some((id, tile)) => {
                (Some(self.product(&[id], tile)), self.room_for_split_k(id, slices))
            }
            None => (None, self.room_for_products(products)),
        };
        let kernel = Kernel::Panel(Panel { prologue, product, bias, epilogue, second, out });
        Job::new(&kernel, Grid::over_rows(slices, rows, tile.rows.rows))
    }

    pub fn tiled(&mut self, &TiledGroup { source, ref products, tile }: &TiledGroup) -> Job {
        let Products { norm, layers, epilogue } = products;
        let (rows, width) = (&self.model.layers[layers[0]].rows, self.model.layers[source].width);
        // The other readers of a norm that this job saves may need other rows.
        let saved = norm.filter(|norm| norm.is_saved).map(|norm| norm.layer);
        let columns = self.columns(layers);
        let kernel = Kernel::Tiled(Tiled {
            rows: rows.into(),
            live: self.live(&[layers, saved.as_slice()].concat(), tile.rows),
            x: self.read(source, rows),
            norm: norm.map(|norm| (self.norm(norm.layer, norm.is_saved), width)),
            matrix: self.matrix(layers),
            depth: quads(width).into(),
            quads: columns.into(),
            tile,
            bias: self.bias(layers),
            epilogue: self.program(epilogue, rows),
            out: self.room_for_products(products),
        });
        Job::new(&kernel, Grid::over_rows(columns.div_ceil(tile.quads), rows, tile.rows))
    }

    fn room_for_products(&mut self, Products { layers, epilogue, .. }: &Products) -> Tensor {
        if layers.len() == 1 {
            return self.room_for(epilogue.layer());
        }
        let (tensor, mut column) = (self.tensors.len(), 0);
        let (write, read) = self.tensor(&self.model.layers[layers[0]].rows, self.columns(layers));
        for &id in layers {
            self.stored
                .insert(id, Tensor { at: Argument::Read { tensor, column }, ..read.clone() });
            column += self.columns(&[id]);
        }
        write
    }

    /// Makes room for a linear layer in `parts` partial sums, which its reader will add up.
    pub fn room_for_split_k(&mut self, id: LayerId, parts: usize) -> Tensor {
        let quads = self.columns(&[id]);
        let (write, tensor) = self.tensor(&self.model.layers[id].rows, parts * quads);
        let bias = self.bias(&[id]);
        self.unfinished.insert(id, Instruction::SplitK { tensor, parts, quads, bias });
        write
    }

    pub fn product(&mut self, layers: &[LayerId], tile: ProductTile) -> Product {
        let (depth, quads) = (quads(self.parameters(layers[0]).0.shape[0]), self.columns(layers));
        let is_ragged = !tile.is_full || depth % tile.depth + quads % tile.span > 0;
        let matrix = self.matrix(layers);
        Product { matrix, depth: depth.into(), quads: quads.into(), tile, is_ragged }
    }

    /// The quads in a row of these layers, side by side.
    fn columns(&self, layers: &[LayerId]) -> usize {
        layers.iter().map(|&id| quads(self.model.layers[id].width)).sum()
    }

    fn matrix(&mut self, layers: &[LayerId]) -> Matrix {
        let matrices = layers.iter().map(|&id| self.parameters(id).0).collect_vec();
        self.packer.matrix((layers[0], 0), &matrices)
    }

    fn bias(&mut self, layers: &[LayerId]) -> Matrix {
        let part = |&id: &LayerId| (self.parameters(id).1, self.model.layers[id].width);
        let parts = layers.iter().map(part).collect_vec();
        self.packer.vector((layers[0], 1), &parts)
    }

    fn parameters(&self, id: LayerId) -> (&'m Weight, Option<&'m Weight>) {
        let Kind::Linear { matrix, bias, .. } = &self.model.layers[id].kind else {
            unreachable!("layer {id} is no product")
        };
        (matrix, bias.as_ref())
    }
}

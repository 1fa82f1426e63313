//! Jobs for attention.

use oneplan_layers::size::Size;
use oneplan_layers::{self as layers, Kind, LayerId};

use super::state::Lowering;
use crate::schedule::job::{Grid, Job};
use crate::schedule::kernel::{Attention, Condition, Hidden, Instruction, Kernel};
use crate::schedule::probe::Loop;
use crate::schedule::tiles::{AttentionTile, ProductTile, quads, splits_into_quads};

impl<'m> Lowering<'m, '_> {
    pub fn attention(
        &mut self,
        id: LayerId,
        tile: AttentionTile,
        projection: Option<(LayerId, ProductTile)>,
    ) -> Job {
        let (layer, attention) = (&self.model.layers[id], self.attention_at(id));
        let layers::Attention { ref queries, ref keys, ref mask, heads, scale, .. } = *attention;
        let (size, operands) = (layer.width / heads, self.operands(id));
        let [query, key, value] = [0, 1, 2].map(|place| match self.padded.get(&(id, place)) {
            Some(padded) => padded.clone(),
            None => self.read(operands[place].0, &operands[place].1),
        });
        let runs = layer.rows.divided_by(queries).expect("fusion has checked that runs are whole");
        let (visible, hidden) = self.mask(mask.as_ref(), &(&runs * keys));
        self.loops.push(Loop { run: keys.clone(), turn: tile.keys() });

        let (projection, out) = match projection {
            Some((linear, tile)) => {
                (Some(self.product(&[linear], tile)), self.room_for_split_k(linear, heads))
            }
            None if splits_into_quads(layer.width, heads) => (None, self.room_for(id)),
            None => {
                let (write, tensor) = self.tensor(&layer.rows, heads * quads(size));
                let from = 4 * quads(size);
                let unpadded = Instruction::Heads { tensor, heads, size, from, to: size };
                self.unfinished.insert(id, unpadded);
                (None, write)
            }
        };
        let kernel = Kernel::Attention(Attention {
            query,
            key,
            value,
            heads: heads.into(),
            runs: (&runs).into(),
            queries: queries.into(),
            live: self.live(&[id], tile.queries).filter(|_| tile.is_staged),
            keys: keys.into(),
            key_quads: quads(self.model.layers[attention.key].width / heads),
            value_quads: quads(size),
            scale,
            visible,
            is_causal: mask.as_ref().is_some_and(|mask| mask.causal),
            hidden,
            tile,
            projection,
            out,
        });
        Job::new(&kernel, Grid::new(heads, runs, queries.clone(), tile.queries))
    }

    pub fn pad_heads(&mut self, attention: LayerId, operand: usize) -> Job {
        let (x, rows) = self.operands(attention).swap_remove(operand);
        let (tensor, heads) = (self.read(x, &rows), self.attention_at(attention).heads);
        let size = self.model.layers[x].width / heads;
        let spread = Instruction::Heads { tensor, heads, size, from: size, to: 4 * quads(size) };
        let (job, padded) = self.write(spread, &rows, heads * quads(size));
        self.padded.insert((attention, operand), padded);
        job
    }

    fn attention_at(&self, id: LayerId) -> &'m layers::Attention {
        let Kind::Attention(attention) = &self.model.layers[id].kind else {
            unreachable!("layer {id} is no attention")
        };
        attention
    }

    fn mask(&self, mask: Option<&layers::Mask>, rows: &Size) -> (Condition, Hidden) {
        let Some(mask) = mask else { return (Condition::Always { holds: true }, Hidden::Excluded) };
        let hidden = match mask.hidden {
            layers::Hidden::Excluded => Hidden::Excluded,
            layers::Hidden::Replaced(score) => Hidden::Replaced(score),
            layers::Hidden::Shifted(score) => Hidden::Shifted(score),
        };
        (self.condition(&mask.visible, rows), hidden)
    }
}

//! Attention, with the projection that follows it.

use oneplan_layers::size::Size;
use oneplan_layers::{self as layers, LayerId};

use super::{Lowering, State, quotient};
use crate::error::Result;
use crate::schedule::job::Grid;
use crate::schedule::kernel::{Attention, Condition, Hidden, Kernel, Sink, Step, Tensor, quads};
use crate::schedule::probe::Loop;
use crate::schedule::tiles::AttentionTile;

impl Lowering<'_, '_> {
    pub fn attention(&mut self, id: LayerId, attention: &layers::Attention) -> Result<()> {
        let layers::Attention { ref queries, ref keys, heads, scale, .. } = *attention;
        let is_causal = attention.mask.as_ref().is_some_and(|mask| mask.causal);
        let layers = &self.model.layers;
        let (rows, size) = (&layers[id].rows, layers[id].width / heads);
        let runs = quotient(rows, queries)?;
        let key_rows = &runs * keys;
        let query = self.aligned(attention.query, rows, heads);
        let key = self.aligned(attention.key, &key_rows, heads);
        let value = self.aligned(attention.value, &key_rows, heads);
        let (visible, hidden) = self.mask(attention.mask.as_ref(), &key_rows);

        let (key_quads, value_quads) = (quads(layers[attention.key].width / heads), quads(size));
        let tile =
            AttentionTile::choose(self.capacity.usual(rows), heads, [key_quads, value_quads]);
        self.lowered.loops.push(Loop { run: keys.clone(), turn: tile.keys() });
        let live = self.live(&[id], tile.queries).filter(|_| tile.is_staged);
        let linear =
            self.follower(id).filter(|&next| self.is_linear(next) && is_aligned(heads, size));
        let fused = linear.and_then(|next| {
            Some((next, tile.projection(value_quads, quads(layers[next].width))?))
        });
        let (projection, out) = match fused {
            Some((linear, tile)) => {
                self.states[id] = State::Fused;
                (Some(self.product(&[linear], tile)), self.partial_sums(linear, heads))
            }
            None if is_aligned(heads, size) => (None, self.room_for(id)),
            None => {
                let (write, tensor) = self.tensor(rows, heads * value_quads);
                let joined =
                    Step::AddHeads { tensor, heads, size, from: 4 * value_quads, to: size };
                self.states[id] = State::Unfinished(vec![joined]);
                (None, write)
            }
        };

        let grid = Grid::new(heads, runs.clone(), queries.clone(), tile.queries);
        let (runs, queries, keys) = ((&runs).into(), queries.into(), keys.into());
        let attention = Attention {
            query,
            key,
            value,
            heads: heads.into(),
            runs,
            queries,
            live,
            keys,
            key_quads,
            value_quads,
            scale,
            visible,
            is_causal,
            hidden,
            tile,
            projection,
            out,
        };
        self.push(&Kernel::Attention(attention), grid);
        Ok(())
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

    /// A layer in scratch memory, with each head padded to whole quads.
    fn aligned(&mut self, id: LayerId, rows: &Size, heads: usize) -> Tensor {
        let (tensor, size) = (self.stored(id, rows), self.model.layers[id].width / heads);
        if is_aligned(heads, size) {
            return tensor;
        }
        let (write, read) = self.tensor(rows, heads * quads(size));
        let to = 4 * quads(size);
        let spread = Step::AddHeads { tensor, heads, size, from: size, to };
        self.write_steps(vec![spread], rows, heads * to, Sink::Scratch { tensor: write });
        read
    }
}

fn is_aligned(heads: usize, size: usize) -> bool {
    heads == 1 || size.is_multiple_of(4)
}

//! Attention, with the projection that follows it.

use oneplan_layers::{Attention, LayerId};

use super::fuser::{Fuser, State, quotient};
use super::group::Group;
use crate::Result;
use crate::schedule::tiles::{AttentionTile, quads, splits_into_quads};

impl Fuser<'_> {
    pub fn attention(&mut self, id: LayerId, attention: &Attention) -> Result<()> {
        let (layers, heads) = (&self.model.layers, attention.heads);
        quotient(self.rows(id), &attention.queries)?;
        for (operand, x) in self.operands(id).into_iter().enumerate() {
            self.store(x);
            if !splits_into_quads(layers[x].width, heads) {
                self.groups.push(Group::PadHeads { attention: id, operand });
            }
        }

        let head_quads = [attention.key, id].map(|x| quads(layers[x].width / heads));
        let tile = AttentionTile::choose(self.capacity.usual(self.rows(id)), heads, head_quads);
        let is_aligned = splits_into_quads(layers[id].width, heads);
        let linear = self.follower(id).filter(|&next| is_aligned && self.is_product(next));
        let projection = linear.and_then(|linear| {
            Some((linear, tile.projection(head_quads[1], quads(layers[linear].width))?))
        });
        self.states[id] = if is_aligned { State::Stored } else { State::Unfinished };
        if let Some((linear, _)) = projection {
            (self.states[id], self.states[linear]) = (State::Fused, State::Unfinished);
        }
        self.groups.push(Group::Attention { layer: id, tile, projection });
        Ok(())
    }
}
